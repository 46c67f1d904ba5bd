// One meaningful use of each API that is valid in all of its versions. A request names things in every way that any
// version does, and the codec writes the fields that the version has.
import { expect } from 'vitest';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import type { ApiIdentity } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { AlterPartitionReassignments } from '../../wire/generated/alter-partition-reassignments.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { ConsumerGroupDescribe } from '../../wire/generated/consumer-group-describe.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DeleteGroups } from '../../wire/generated/delete-groups.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { DescribeCluster } from '../../wire/generated/describe-cluster.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { DescribeGroups } from '../../wire/generated/describe-groups.js';
import { ElectLeaders } from '../../wire/generated/elect-leaders.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { JoinGroup } from '../../wire/generated/join-group.js';
import { LeaveGroup } from '../../wire/generated/leave-group.js';
import { ListGroups } from '../../wire/generated/list-groups.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { ListPartitionReassignments } from '../../wire/generated/list-partition-reassignments.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { OffsetForLeaderEpoch } from '../../wire/generated/offset-for-leader-epoch.js';
import { Produce } from '../../wire/generated/produce.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { ADMIN_EXERCISES } from './admin-exercises.js';
import { uniqueName } from './deployment.js';
import { describeGroup, Member } from './member.js';
import type { Probe } from './probe.js';
import { batchesIn, commitOffset, listOffset, SpecialTime, textsIn, type TopicPartition } from './requests.js';
import { SASL_EXERCISES } from './sasl-exercises.js';
import { TRANSACTION_EXERCISES } from './transaction-exercises.js';
import { batchOf, first } from './values.js';

/** A single node with a topic of one record, and a stable group of one member that has committed offset 1. */
interface Fixture {
  probe: Probe;
  client: WireClient;
  to: TopicPartition;
  topic: { name: string; topic: string; topicId: string };
  groupId: string;
  member: Member;
}

export async function prepareFixture(probe: Probe): Promise<Fixture> {
  const to = await probe.createTopic(uniqueName('versions'));
  await probe.append(to, batchOf(['first']));
  const groupId = uniqueName('versions-group');
  const member = await (await Member.connect(probe, groupId)).settleAlone();
  await member.commit(to, 1);
  const { topicId } = await probe.describeTopic(to.topic);
  return {
    probe,
    client: await probe.connect(),
    to,
    topic: { name: to.topic, topic: to.topic, topicId },
    groupId,
    member,
  };
}

const OK = { errorCode: ErrorCode.None };
const newMember = (probe: Probe) => Member.connect(probe, uniqueName('versions-group'));

function joinAlone({ client, topic }: Fixture, groupId: string, version = 1) {
  const joining = { memberId: 'only', rebalanceTimeoutMs: 60_000, topicPartitions: [] };
  return client.send(ConsumerGroupHeartbeat, version, { ...joining, groupId, subscribedTopicNames: [topic.name] });
}

export interface Exercise {
  api: ApiIdentity;
  run(this: void, version: number, fixture: Fixture): Promise<void>;
}

export const EXERCISES: Exercise[] = [
  ...ADMIN_EXERCISES,
  ...TRANSACTION_EXERCISES,
  ...SASL_EXERCISES,
  {
    api: ApiVersions,
    async run(version, { client }) {
      const reply = await client.send(ApiVersions, version, { clientSoftwareName: 'test', clientSoftwareVersion: '1' });
      expect(reply).toMatchObject({ ...OK, apiKeys: (await client.send(ApiVersions, 0, {})).apiKeys });
    },
  },
  {
    api: Metadata,
    async run(version, { client, to }) {
      expect(await client.send(Metadata, version, { topics: [{ name: to.topic }] })).toMatchObject({
        brokers: [{ nodeId: 0, host: '127.0.0.1' }],
        topics: [{ ...OK, name: to.topic, partitions: [{ ...OK, leaderId: 0, replicaNodes: [0], isrNodes: [0] }] }],
      });
    },
  },
  {
    api: Produce,
    async run(version, { probe, client, to, topic }) {
      const baseOffset = await probe.endOffset(to);
      const topicData = [{ ...topic, partitionData: [{ index: 0, records: batchOf(['more']) }] }];
      expect(await client.send(Produce, version, { acks: -1, timeoutMs: 30_000, topicData })).toMatchObject({
        responses: [{ ...namedIn(topic, 'name', version >= 13), partitionResponses: [{ ...OK, baseOffset }] }],
      });
    },
  },
  {
    api: Fetch,
    async run(version, { client, topic }) {
      const topics = [{ ...topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 1000 }] }];
      const reply = await client.send(Fetch, version, { topics });
      expect(reply.responses).toMatchObject([
        { ...namedIn(topic, 'topic', version >= 13), partitions: [{ ...OK, highWatermark: 1, lastStableOffset: 1 }] },
      ]);
      expect(await textsIn(batchesIn(first(first(reply.responses).partitions)))).toEqual(['first']);
    },
  },
  {
    api: ListOffsets,
    async run(version, { client, to }) {
      expect(await listOffset(client, to, SpecialTime.Latest, version)).toMatchObject({ ...OK, offset: 1 });
    },
  },
  {
    api: OffsetForLeaderEpoch,
    async run(version, { probe, client, to, topic }) {
      const leaderEpoch = (await probe.leader(to)).epoch;
      const reply = await client.send(OffsetForLeaderEpoch, version, {
        topics: [{ ...topic, partitions: [{ partition: 0, leaderEpoch }] }],
      });
      expect(reply.topics).toMatchObject([{ partitions: [{ ...OK, leaderEpoch, endOffset: 1 }] }]);
    },
  },
  {
    api: InitProducerId,
    async run(version, { probe, client }) {
      const reply = await client.send(InitProducerId, version, { transactionTimeoutMs: 60_000 });
      expect(reply).toMatchObject({ ...OK, producerEpoch: 0 });
      expect([-1, (await probe.newProducer()).producerId]).not.toContain(reply.producerId);
    },
  },
  {
    api: FindCoordinator,
    async run(version, { client, groupId }) {
      const reply = await client.send(FindCoordinator, version, { key: groupId, coordinatorKeys: [groupId] });
      expect(version < 4 ? reply : first(reply.coordinators)).toMatchObject({ ...OK, nodeId: 0, host: '127.0.0.1' });
    },
  },
  {
    api: JoinGroup,
    async run(version, { probe }) {
      const member = await newMember(probe);
      const reply = await member.join(version);
      expect(reply).toMatchObject({
        ...OK,
        generationId: 1,
        protocolName: 'plain',
        leader: member.memberId,
        members: [{ metadata: Buffer.from('subscription') }],
      });
    },
  },
  {
    api: SyncGroup,
    async run(version, { probe }) {
      const member = await newMember(probe);
      await member.join();
      expect(await member.sync([[member, 'mine']], version)).toMatchObject({ ...OK, assignment: Buffer.from('mine') });
    },
  },
  {
    api: Heartbeat,
    async run(version, { member }) {
      expect(await member.heartbeat(version)).toBe(ErrorCode.None);
    },
  },
  {
    api: LeaveGroup,
    async run(version, { probe }) {
      const member = await (await newMember(probe)).settleAlone();
      expect(await member.leave(version)).toBe(ErrorCode.None);
      expect(await member.heartbeat()).toBe(ErrorCode.UnknownMemberId);
    },
  },
  {
    api: OffsetCommit,
    async run(version, { probe, client, to, topic, groupId, member }) {
      const topics = [{ ...topic, partitions: [{ partitionIndex: 0, committedOffset: 100 + version }] }];
      const reply = await client.send(OffsetCommit, version, {
        groupId,
        memberId: member.memberId,
        generationIdOrMemberEpoch: member.generationId,
        topics,
      });
      expect(reply.topics).toMatchObject([{ ...namedIn(topic, 'name', version >= 10), partitions: [OK] }]);
      expect(await probe.committedOffset(groupId, to)).toBe(100 + version);
    },
  },
  {
    api: OffsetFetch,
    async run(version, { client, topic, groupId }) {
      const query = { groupId, topics: [{ ...topic, partitionIndexes: [0] }] };
      const reply = await client.send(OffsetFetch, version, { ...query, groups: [query] });
      expect(version < 8 ? reply : first(reply.groups)).toMatchObject({
        ...OK,
        topics: [{ ...namedIn(topic, 'name', version >= 10), partitions: [{ ...OK, committedOffset: 1 }] }],
      });
    },
  },
  {
    api: DescribeGroups,
    async run(version, { probe, groupId, member }) {
      expect(await describeGroup(probe, groupId, version)).toMatchObject({
        ...OK,
        groupState: 'Stable',
        protocolType: 'test',
        protocolData: 'plain',
        members: [
          {
            memberId: member.memberId,
            clientId: 'wire-client',
            clientHost: '/127.0.0.1',
            memberAssignment: Buffer.from('everything'),
          },
        ],
      });
    },
  },
  {
    api: ConsumerGroupHeartbeat,
    async run(version, fixture) {
      const assignment = { topicPartitions: [{ topicId: fixture.topic.topicId, partitions: [0] }] };
      expect(await joinAlone(fixture, uniqueName('versions-group'), version)).toMatchObject({ ...OK, assignment });
    },
  },
  {
    api: ConsumerGroupDescribe,
    async run(version, fixture) {
      const groupId = uniqueName('versions-group');
      await joinAlone(fixture, groupId);
      const { groups } = await fixture.client.send(ConsumerGroupDescribe, version, { groupIds: [groupId] });
      const members = [{ memberId: 'only', subscribedTopicNames: [fixture.topic.name] }];
      expect(groups).toMatchObject([{ ...OK, groupState: 'Stable', assignorName: 'uniform', members }]);
    },
  },
  {
    api: DeleteGroups,
    async run(version, { probe, client, to, groupId }) {
      const idle = uniqueName('versions-group');
      await commitOffset(client, idle, to, 1);
      expect((await client.send(DeleteGroups, version, { groupsNames: [idle, groupId] })).results).toMatchObject([
        { groupId: idle, ...OK },
        { groupId, errorCode: ErrorCode.NonEmptyGroup },
      ]);
      expect(await probe.committedOffset(idle, to)).toBe(-1);
    },
  },
  {
    api: OffsetDelete,
    async run(version, { probe, client, to, topic }) {
      const groupId = uniqueName('versions-group');
      await commitOffset(client, groupId, to, 1);
      const reply = await client.send(OffsetDelete, version, { groupId, topics: [{ ...topic, partitions: [{}] }] });
      expect(reply).toMatchObject({ ...OK, topics: [{ name: topic.name, partitions: [OK] }] });
      expect(await probe.committedOffset(groupId, to)).toBe(-1);
    },
  },
  {
    api: ListGroups,
    async run(version, { client, groupId }) {
      const { groups } = await client.send(ListGroups, version, {});
      expect(groups).toContainEqual({
        groupId,
        protocolType: 'test',
        groupState: version >= 4 ? 'Stable' : '',
        groupType: version >= 5 ? 'classic' : '',
      });
    },
  },
  {
    api: CreateTopics,
    async run(version, { probe, client }) {
      const name = uniqueName('created');
      const reply = await client.send(CreateTopics, version, {
        topics: [{ name, numPartitions: 2, replicationFactor: 1 }],
      });
      expect(reply.topics).toMatchObject([{ ...OK, name, numPartitions: version >= 5 ? 2 : -1 }]);
      expect(await probe.partitionsOf(name)).toHaveLength(2);
    },
  },
  {
    api: DeleteTopics,
    async run(version, { probe, client }) {
      const { topic: name } = await probe.createTopic(uniqueName('deleted'));
      const reply = await client.send(DeleteTopics, version, {
        topics: [{ name }],
        topicNames: [name],
        timeoutMs: 30_000,
      });
      expect(reply.responses).toMatchObject([{ ...OK, name }]);
      expect((await probe.metadata([name])).topics).toMatchObject([{ errorCode: ErrorCode.UnknownTopicOrPartition }]);
    },
  },
  {
    api: DescribeConfigs,
    async run(version, { client, to }) {
      const resources = [{ resourceType: 2, resourceName: to.topic, configurationKeys: ['cleanup.policy'] }];
      const { results } = await client.send(DescribeConfigs, version, { resources });
      expect(results).toMatchObject([
        { ...OK, resourceName: to.topic, configs: [{ name: 'cleanup.policy', value: 'delete' }] },
      ]);
    },
  },
  {
    api: ElectLeaders,
    async run(version, { client, to: { topic } }) {
      const reply = await client.send(ElectLeaders, version, { topicPartitions: [{ topic, partitions: [0] }] });
      expect(reply.replicaElectionResults).toMatchObject([
        { topic, partitionResult: [{ partitionId: 0, errorCode: ErrorCode.ElectionNotNeeded }] },
      ]);
    },
  },
  {
    api: AlterPartitionReassignments,
    async run(version, { client, to: { topic: name } }) {
      const topics = [{ name, partitions: [{ partitionIndex: 0, replicas: [0] }] }];
      const reply = await client.send(AlterPartitionReassignments, version, { topics });
      expect(reply).toMatchObject({ ...OK, responses: [{ name, partitions: [{ ...OK, partitionIndex: 0 }] }] });
    },
  },
  {
    api: ListPartitionReassignments,
    async run(version, { client }) {
      expect(await client.send(ListPartitionReassignments, version, {})).toMatchObject({ ...OK, topics: [] });
    },
  },
  {
    api: DescribeCluster,
    async run(version, { probe, client }) {
      const { clusterId, brokers } = await probe.metadata();
      expect(await client.send(DescribeCluster, version, {})).toMatchObject({
        ...OK,
        clusterId,
        controllerId: 0,
        brokers: [{ brokerId: 0, port: first(brokers).port }],
      });
    },
  },
];

/** How a reply must name the topic: by id in versions that have one, and by name before. */
function namedIn({ name, topicId }: Fixture['topic'], nameField: 'name' | 'topic', byId: boolean) {
  return byId ? { topicId } : { [nameField]: name };
}
