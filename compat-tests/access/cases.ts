// For each API, a request and the rights that it takes. A request names things in every way that any version does.
import type { ClientCodec } from '../../scripts/cluster/wire-client.js';
import type { GuardedType } from '../../src/service/access.js';
import type { Operation } from '../../src/tenancy/acl.js';
import { BatchFlag } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { encodeBatch } from '../../wire/records.js';
import { AddOffsetsToTxn } from '../../wire/generated/add-offsets-to-txn.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import { AlterConfigs } from '../../wire/generated/alter-configs.js';
import { AlterPartitionReassignments } from '../../wire/generated/alter-partition-reassignments.js';
import { AlterReplicaLogDirs } from '../../wire/generated/alter-replica-log-dirs.js';
import { AlterUserScramCredentials } from '../../wire/generated/alter-user-scram-credentials.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { ConsumerGroupDescribe } from '../../wire/generated/consumer-group-describe.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import { CreateAcls } from '../../wire/generated/create-acls.js';
import { CreatePartitions } from '../../wire/generated/create-partitions.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DeleteAcls } from '../../wire/generated/delete-acls.js';
import { DeleteGroups } from '../../wire/generated/delete-groups.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { DescribeAcls } from '../../wire/generated/describe-acls.js';
import { DescribeClientQuotas } from '../../wire/generated/describe-client-quotas.js';
import { DescribeCluster } from '../../wire/generated/describe-cluster.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { DescribeGroups } from '../../wire/generated/describe-groups.js';
import { DescribeLogDirs } from '../../wire/generated/describe-log-dirs.js';
import { DescribeProducers } from '../../wire/generated/describe-producers.js';
import { DescribeTopicPartitions } from '../../wire/generated/describe-topic-partitions.js';
import { DescribeTransactions } from '../../wire/generated/describe-transactions.js';
import { DescribeUserScramCredentials } from '../../wire/generated/describe-user-scram-credentials.js';
import { ElectLeaders } from '../../wire/generated/elect-leaders.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { IncrementalAlterConfigs } from '../../wire/generated/incremental-alter-configs.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { JoinGroup } from '../../wire/generated/join-group.js';
import { LeaveGroup } from '../../wire/generated/leave-group.js';
import { ListConfigResources } from '../../wire/generated/list-config-resources.js';
import { ListGroups } from '../../wire/generated/list-groups.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { ListPartitionReassignments } from '../../wire/generated/list-partition-reassignments.js';
import { ListTransactions } from '../../wire/generated/list-transactions.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { OffsetForLeaderEpoch } from '../../wire/generated/offset-for-leader-epoch.js';
import { Produce } from '../../wire/generated/produce.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { TxnOffsetCommit } from '../../wire/generated/txn-offset-commit.js';
import { WriteTxnMarkers } from '../../wire/generated/write-txn-markers.js';
import { aclFor, EVERY_ACL } from '../support/acls.js';
import { JOIN_DEFAULTS } from '../support/member.js';

export interface Names {
  /** Has one record, and one more in an open transaction. */
  topic: string;
  /** No topic has it. */
  newTopic: string;
  /** A classic group with a member. */
  group: string;
  /** Has an offset and no members. */
  idleGroup: string;
  /** Has a member that uses the consumer protocol. */
  consumerGroup: string;
  transactionalId: string;
  /** Has a password and an ACL. */
  user: string;
}

export interface Ids {
  topicId: string;
  producerId: number;
  memberId: string;
}

export type Refs = Names & Ids & { dataDir: string };

/** `or` is another operation on the same resource that does as well. */
export type Need = readonly [Operation, GuardedType, name?: keyof Names, or?: Operation];

export interface AccessCase {
  title: string;
  api: ClientCodec<never, unknown>;
  version: number;
  request: (refs: Refs) => never;
  /** No ACL gives what only operators may do. */
  needs: readonly Need[] | 'operator';
  /** For a listing, which has no error but leaves out what the caller may not see. */
  lists?: keyof Names;
  /** The error that shows that the request got past authorization, where it cannot succeed. */
  endsWith?: ErrorCode;
}

type Options = Partial<Pick<AccessCase, 'lists' | 'endsWith'>> & { title?: string; versions?: number[] };

function cases<Request>(
  api: ClientCodec<Request, unknown>,
  needs: AccessCase['needs'],
  request: (refs: Refs) => NoInfer<Request>,
  { title = '', versions = [api.versions.max], ...rest }: Options = {},
): AccessCase[] {
  return versions.map((version) => ({
    title: `${api.name} v${version} ${title}`.trim(),
    api,
    version,
    needs,
    request: request as AccessCase['request'],
    ...rest,
  }));
}

const onTopic = (operation: Operation): Need => [operation, 'Topic', 'topic'];
const onCluster = (operation: Operation): Need => [operation, 'Cluster'];
const MEMBERSHIP: Need = ['Read', 'Group', 'group'];
const COMMITTING: Need = ['Read', 'Group', 'idleGroup'];
const TRANSACTING: Need = ['Write', 'TransactionalId', 'transactionalId'];
const RECORD = { key: null, value: Buffer.from('added'), timestampMs: Date.now() };
const TIMEOUT = { timeoutMs: 30_000 };
const [TOPIC_CONFIGS, BROKER_CONFIGS, GROUP_CONFIGS] = [2, 4, 32];

const claim = ({ transactionalId, producerId }: Refs) => ({ transactionalId, producerId, producerEpoch: 0 });
const member = ({ group, memberId }: Refs) => ({ groupId: group, memberId, generationId: 1 });
const named = ({ topic, topicId }: Refs) => ({ name: topic, topic, topicId });
const commit = (refs: Refs) => ({
  groupId: refs.idleGroup,
  generationIdOrMemberEpoch: -1,
  topics: [{ ...named(refs), partitions: [{ partitionIndex: 0, committedOffset: 7 }] }],
});
const produce = (refs: Refs, transactionalId: string | null, options: Parameters<typeof encodeBatch>[1] = {}) => ({
  ...TIMEOUT,
  transactionalId,
  acks: -1,
  topicData: [{ ...named(refs), partitionData: [{ index: 0, records: encodeBatch([RECORD], options) }] }],
});
const alteration = (resourceType: number, resourceName: string, name: string) => ({
  resources: [{ resourceType, resourceName, configs: [{ name, value: '55555' }] }],
});
const description = (resourceType: number, resourceName: string) => ({
  resources: [{ resourceType, resourceName, configurationKeys: null }],
});
const creation = ({ newTopic: name }: Refs) => ({
  ...TIMEOUT,
  topics: [{ name, numPartitions: 1, replicationFactor: 1 }],
});

const RECORD_CASES = [
  cases(Produce, [onTopic('Write')], (refs) => produce(refs, null), { versions: [12, 13] }),
  cases(
    Produce,
    [TRANSACTING, onTopic('Write')],
    // The second partition has yet to be added, which takes the coordinator's word.
    (refs) => {
      const request = produce(refs, refs.transactionalId, {
        ...claim(refs),
        baseSequence: 0,
        flags: BatchFlag.Transactional,
      });
      request.topicData[0]!.partitionData[0]!.index = 1;
      return request;
    },
    { title: 'in a transaction', versions: [12] },
  ),
  cases(
    Fetch,
    [onTopic('Read')],
    (refs) => ({
      isolationLevel: 1,
      maxBytes: 9999,
      topics: [{ ...named(refs), partitions: [{ partition: 0, partitionMaxBytes: 9999 }] }],
    }),
    { versions: [12, 18] },
  ),
  cases(ListOffsets, [onTopic('Describe')], ({ topic: name }) => ({
    replicaId: -1,
    topics: [{ name, partitions: [{ partitionIndex: 0, timestamp: -1 }] }],
  })),
  cases(OffsetForLeaderEpoch, [onTopic('Describe')], ({ topic }) => ({
    topics: [{ topic, partitions: [{ partition: 0 }] }],
  })),
  cases(DeleteRecords, [onTopic('Delete')], ({ topic: name }) => ({
    ...TIMEOUT,
    topics: [{ name, partitions: [{ partitionIndex: 0, offset: 1 }] }],
  })),
  cases(DescribeProducers, [onTopic('Read')], ({ topic: name }) => ({ topics: [{ name, partitionIndexes: [0] }] })),
];

const TOPIC_CASES = [
  cases(Metadata, [onTopic('Describe')], ({ topic: name }) => ({ topics: [{ name }], allowAutoTopicCreation: false }), {
    title: 'by name',
  }),
  cases(Metadata, [onTopic('Describe')], ({ topicId }) => ({ topics: [{ name: null, topicId }] }), { title: 'by id' }),
  cases(Metadata, [onTopic('Describe')], () => ({ topics: null }), { title: 'of all', lists: 'topic' }),
  cases(
    Metadata,
    [
      ['Describe', 'Topic', 'newTopic'],
      ['Create', 'Topic', 'newTopic'],
    ],
    ({ newTopic: name }) => ({ topics: [{ name }], allowAutoTopicCreation: true }),
    { title: 'that creates' },
  ),
  cases(
    DescribeTopicPartitions,
    [onTopic('Describe')],
    ({ topic: name }) => ({ topics: [{ name }], responsePartitionLimit: 1 }),
    { title: 'by name' },
  ),
  cases(DescribeTopicPartitions, [onTopic('Describe')], () => ({ topics: [] }), { title: 'of all', lists: 'topic' }),
  // The newer versions also describe the topic's configs.
  cases(CreateTopics, [['Create', 'Topic', 'newTopic']], creation, { versions: [4] }),
  cases(CreateTopics, [onCluster('Create')], creation, { title: 'by a right on the cluster', versions: [4] }),
  cases(CreatePartitions, [onTopic('Alter')], ({ topic: name }) => ({
    ...TIMEOUT,
    topics: [{ name, count: 3, assignments: null }],
  })),
  cases(
    DeleteTopics,
    [onTopic('Delete')],
    ({ topic, topicId }) => ({ ...TIMEOUT, topicNames: [topic], topics: [{ topicId }] }),
    { versions: [5, 6] },
  ),
  cases(DeleteTopics, [onCluster('Delete')], ({ topic }) => ({ ...TIMEOUT, topicNames: [topic] }), {
    title: 'by a right on the cluster',
    versions: [5],
  }),
];

const CONFIG_CASES = [
  cases(DescribeConfigs, [['DescribeConfigs', 'Topic', 'topic']], ({ topic }) => description(TOPIC_CONFIGS, topic), {
    title: 'of a topic',
  }),
  cases(DescribeConfigs, [['DescribeConfigs', 'Group', 'group']], ({ group }) => description(GROUP_CONFIGS, group), {
    title: 'of a group',
  }),
  cases(DescribeConfigs, [onCluster('DescribeConfigs')], () => description(BROKER_CONFIGS, '0'), {
    title: 'of a broker',
  }),
  cases(ListConfigResources, [onCluster('DescribeConfigs')], () => ({ resourceTypes: [] })),
  ...[AlterConfigs, IncrementalAlterConfigs].flatMap((api: ClientCodec<ReturnType<typeof alteration>, unknown>) => [
    cases(api, [onTopic('AlterConfigs')], ({ topic }) => alteration(TOPIC_CONFIGS, topic, 'segment.ms'), {
      title: 'of a topic',
    }),
    cases(
      api,
      [['AlterConfigs', 'Group', 'group']],
      ({ group }) => alteration(GROUP_CONFIGS, group, 'consumer.session.timeout.ms'),
      { title: 'of a group' },
    ),
    cases(api, 'operator', () => ({ ...alteration(BROKER_CONFIGS, '', 'log.roll.ms'), validateOnly: true }), {
      title: 'of brokers',
    }),
  ]),
];

const GROUP_CASES = [
  cases(FindCoordinator, [['Describe', 'Group', 'group']], ({ group }) => ({ key: group, coordinatorKeys: [group] }), {
    title: 'of a group',
    versions: [2, 6],
  }),
  cases(JoinGroup, [MEMBERSHIP], (refs) => ({ ...JOIN_DEFAULTS, ...member(refs) })),
  cases(SyncGroup, [MEMBERSHIP], member, { versions: [4] }),
  cases(Heartbeat, [MEMBERSHIP], member),
  cases(LeaveGroup, [MEMBERSHIP], ({ group, memberId }) => ({ groupId: group, members: [{ memberId }] })),
  cases(DescribeGroups, [['Describe', 'Group', 'group']], ({ group }) => ({ groups: [group] })),
  cases(ListGroups, [['Describe', 'Group', 'group']], () => ({}), { lists: 'group' }),
  cases(ListGroups, [onCluster('Describe')], () => ({}), { title: 'by a right on the cluster', lists: 'group' }),
  cases(DeleteGroups, [['Delete', 'Group', 'idleGroup']], ({ idleGroup }) => ({ groupsNames: [idleGroup] })),
  cases(OffsetCommit, [COMMITTING, onTopic('Read')], commit, { versions: [9, 10] }),
  cases(
    OffsetFetch,
    [['Describe', 'Group', 'idleGroup'], onTopic('Describe')],
    (refs) => ({ groups: [{ groupId: refs.idleGroup, topics: [{ ...named(refs), partitionIndexes: [0] }] }] }),
    { versions: [9, 10] },
  ),
  cases(
    OffsetFetch,
    [['Describe', 'Group', 'idleGroup'], onTopic('Describe')],
    ({ idleGroup }) => ({ groups: [{ groupId: idleGroup, topics: null }] }),
    { title: 'of all', versions: [9], lists: 'topic' },
  ),
  // It has no error for the group as a whole.
  cases(
    OffsetFetch,
    [['Describe', 'Group', 'idleGroup'], onTopic('Describe')],
    ({ idleGroup, topic: name }) => ({ groupId: idleGroup, topics: [{ name, partitionIndexes: [0] }] }),
    { versions: [1] },
  ),
  cases(OffsetDelete, [['Delete', 'Group', 'idleGroup'], onTopic('Read')], commit),
  cases(ConsumerGroupHeartbeat, [['Read', 'Group', 'idleGroup'], onTopic('Describe')], ({ idleGroup, topic }) => ({
    groupId: idleGroup,
    memberId: 'joiner',
    rebalanceTimeoutMs: 60_000,
    subscribedTopicNames: [topic],
    topicPartitions: [],
  })),
  cases(ConsumerGroupDescribe, [['Describe', 'Group', 'consumerGroup'], onTopic('Describe')], ({ consumerGroup }) => ({
    groupIds: [consumerGroup],
  })),
];

const TRANSACTION_CASES = [
  cases(
    FindCoordinator,
    [['Describe', 'TransactionalId', 'transactionalId']],
    ({ transactionalId }) => ({ keyType: 1, coordinatorKeys: [transactionalId] }),
    { title: 'of a transaction' },
  ),
  cases(InitProducerId, [TRANSACTING], (refs) => ({ ...claim(refs), transactionTimeoutMs: 60_000 }), {
    title: 'with a transactional id',
  }),
  cases(InitProducerId, [onCluster('IdempotentWrite')], (refs) => ({ ...claim(refs), transactionalId: null }), {
    title: 'without one',
  }),
  cases(AddPartitionsToTxn, [TRANSACTING, onTopic('Write')], ({ transactionalId, producerId, topic: name }) => ({
    v3AndBelowTransactionalId: transactionalId,
    v3AndBelowProducerId: producerId,
    v3AndBelowTopics: [{ name, partitions: [1] }],
  })),
  cases(AddOffsetsToTxn, [TRANSACTING, COMMITTING], (refs) => ({ ...claim(refs), groupId: refs.idleGroup })),
  cases(TxnOffsetCommit, [TRANSACTING, COMMITTING, onTopic('Read')], (refs) => ({ ...claim(refs), ...commit(refs) }), {
    versions: [5, 6],
  }),
  cases(EndTxn, [TRANSACTING], (refs) => ({ ...claim(refs), committed: true })),
  cases(DescribeTransactions, [['Describe', 'TransactionalId', 'transactionalId']], ({ transactionalId }) => ({
    transactionalIds: [transactionalId],
  })),
  cases(
    ListTransactions,
    [['Describe', 'TransactionalId', 'transactionalId']],
    ({ producerId }) => ({ producerIdFilters: [producerId] }),
    { lists: 'transactionalId' },
  ),
  cases(WriteTxnMarkers, [['Alter', 'Cluster', undefined, 'ClusterAction']], (refs) => ({
    markers: [{ ...claim(refs), transactionResult: false, topics: [{ name: refs.topic, partitionIndexes: [0] }] }],
  })),
];

const CLUSTER_CASES = [
  cases(ApiVersions, [], () => ({}), { versions: [0] }),
  cases(DescribeCluster, [], () => ({})),
  cases(DescribeLogDirs, [onCluster('Describe')], () => ({ topics: null })),
  cases(AlterReplicaLogDirs, 'operator', ({ dataDir: path, topic: name }) => ({
    dirs: [{ path, topics: [{ name, partitions: [0] }] }],
  })),
  cases(ListPartitionReassignments, [onCluster('Describe')], () => ({ topics: null })),
  cases(AlterPartitionReassignments, 'operator', ({ topic: name }) => ({
    ...TIMEOUT,
    topics: [{ name, partitions: [{ partitionIndex: 0, replicas: [0] }] }],
  })),
  cases(ElectLeaders, 'operator', ({ topic }) => ({ topicPartitions: [{ topic, partitions: [0] }] }), {
    endsWith: ErrorCode.ElectionNotNeeded,
  }),
  cases(DescribeClientQuotas, [onCluster('DescribeConfigs')], () => ({})),
  cases(AlterClientQuotas, 'operator', () => ({
    entries: [{ entity: [{ entityType: 'user', entityName: 'default' }], ops: [{ key: 'groups', value: 1 }] }],
    validateOnly: true,
  })),
  cases(DescribeAcls, [onCluster('Describe')], () => EVERY_ACL),
  cases(CreateAcls, [onCluster('Alter')], ({ user, topic }) => ({ creations: [aclFor(user, 'All', 'Topic', topic)] })),
  cases(DeleteAcls, [onCluster('Alter')], ({ user }) => ({
    filters: [{ ...EVERY_ACL, principalFilter: `User:${user}` }],
  })),
  cases(DescribeUserScramCredentials, [onCluster('Describe')], ({ user: name }) => ({ users: [{ name }] }), {
    title: 'by name',
  }),
  cases(DescribeUserScramCredentials, [onCluster('Describe')], () => ({ users: null }), { title: 'of all' }),
  cases(AlterUserScramCredentials, [onCluster('Alter')], ({ user: name }) => ({ deletions: [{ name, mechanism: 1 }] })),
];

export const ACCESS_CASES: readonly AccessCase[] = [
  RECORD_CASES,
  TOPIC_CASES,
  CONFIG_CASES,
  GROUP_CASES,
  TRANSACTION_CASES,
  CLUSTER_CASES,
].flat(2);
