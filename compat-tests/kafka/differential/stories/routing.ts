// Stories for three nodes: what a node says about partitions and groups that belong to another.
import { waitFor } from '../../../../scripts/cluster/index.js';
import { AddOffsetsToTxn } from '../../../../wire/generated/add-offsets-to-txn.js';
import { AlterPartitionReassignments } from '../../../../wire/generated/alter-partition-reassignments.js';
import { ConsumerGroupDescribe } from '../../../../wire/generated/consumer-group-describe.js';
import { ConsumerGroupHeartbeat } from '../../../../wire/generated/consumer-group-heartbeat.js';
import { CreateTopics } from '../../../../wire/generated/create-topics.js';
import { DeleteGroups } from '../../../../wire/generated/delete-groups.js';
import { DeleteRecords } from '../../../../wire/generated/delete-records.js';
import { DescribeCluster } from '../../../../wire/generated/describe-cluster.js';
import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { DescribeProducers } from '../../../../wire/generated/describe-producers.js';
import { DescribeTransactions } from '../../../../wire/generated/describe-transactions.js';
import { ElectLeaders } from '../../../../wire/generated/elect-leaders.js';
import { EndTxn } from '../../../../wire/generated/end-txn.js';
import { Fetch } from '../../../../wire/generated/fetch.js';
import { FindCoordinator } from '../../../../wire/generated/find-coordinator.js';
import { Heartbeat } from '../../../../wire/generated/heartbeat.js';
import { InitProducerId } from '../../../../wire/generated/init-producer-id.js';
import { JoinGroup } from '../../../../wire/generated/join-group.js';
import { LeaveGroup } from '../../../../wire/generated/leave-group.js';
import { ListOffsets } from '../../../../wire/generated/list-offsets.js';
import { Metadata } from '../../../../wire/generated/metadata.js';
import { OffsetCommit } from '../../../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import { OffsetForLeaderEpoch } from '../../../../wire/generated/offset-for-leader-epoch.js';
import { Produce } from '../../../../wire/generated/produce.js';
import { SyncGroup } from '../../../../wire/generated/sync-group.js';
import { succeeded } from '../../../support/probe.js';
import { first } from '../../../support/values.js';
import { type Session, story, type Topic } from '../session.js';
import { protocols } from './classic-member.js';
import { asking, committing } from './offsets.js';
import { batch, reading, writing } from './records.js';

/** One partition, led by node 0 and followed by node 1. */
async function placedTopic(s: Session): Promise<Topic> {
  const name = s.name('t');
  const topics = [{ name, numPartitions: -1, replicationFactor: -1, assignments: [{ brokerIds: [0, 1] }] }];
  const { topicId } = succeeded(first((await s.setUp(CreateTopics, { topics })).topics));
  await s.untilServed(name);
  for (const nodeId of s.addresses.keys()) {
    await waitFor(`node ${nodeId} to see both replicas in sync`, async () => {
      const reply = await s.setUp(Metadata, { topics: [{ name }], allowAutoTopicCreation: false }, nodeId);
      return reply.topics[0]?.partitions[0]?.isrNodes.length === 2;
    });
  }
  return { name, topic: name, topicId };
}

async function besideCoordinator(s: Session, keyType: number, key: string) {
  const { nodeId } = succeeded(
    first((await s.setUp(FindCoordinator, { keyType, coordinatorKeys: [key] })).coordinators),
  );
  return { nodeId: (nodeId + 1) % s.addresses.length };
}

export const ROUTING_STORIES = [
  story('Only the leader serves a partition', [Produce, Fetch, ListOffsets], async (s) => {
    if (s.versionOf(Produce) < 3) return;
    const topic = await placedTopic(s);
    const { name } = topic;
    await s.send('at the leader', Produce, writing(topic, batch()));
    for (const [label, nodeId] of [
      ['at a follower', 1],
      ['at a stranger', 2],
    ] as const) {
      await s.send(label, Produce, writing(topic, batch()), { nodeId });
      await s.send(label, Fetch, reading(topic, { fetchOffset: 1 }), { nodeId });
      await s.send(
        label,
        ListOffsets,
        { replicaId: -1, topics: [{ name, partitions: [{ timestamp: -1 }] }] },
        { nodeId },
      );
      await s.send(
        label,
        OffsetForLeaderEpoch,
        { replicaId: -1, topics: [{ ...topic, partitions: [{}] }] },
        { nodeId },
      );
      await s.send(label, DeleteRecords, { topics: [{ name, partitions: [{}] }] }, { nodeId });
      await s.send(label, DescribeProducers, { topics: [{ name, partitionIndexes: [0] }] }, { nodeId });
    }
  }),

  story('Only the coordinator serves a group', [OffsetFetch, JoinGroup], async (s) => {
    const [groupId, topic] = [s.name('g'), await placedTopic(s)];
    const [label, at] = ['at another node', await besideCoordinator(s, 0, groupId)];
    const member = { groupId, memberId: 'stranger', generationId: 1 };
    const joining = { groupId, sessionTimeoutMs: 60_000, protocolType: 'consumer', protocols: protocols('range') };
    await s.send(label, JoinGroup, joining, at);
    await s.send(label, SyncGroup, { ...member, protocolType: 'consumer', protocolName: 'range' }, at);
    await s.send(label, Heartbeat, member, at);
    await s.send(label, LeaveGroup, { groupId, members: [member] }, at);
    await s.send(label, OffsetCommit, committing(groupId, topic, {}), at);
    await s.send(label, OffsetFetch, asking(groupId, topic), at);
    await s.send(label, OffsetDelete, { groupId, topics: [{ name: topic.name, partitions: [{}] }] }, at);
    await s.send(label, DescribeGroups, { groups: [groupId] }, at);
    await s.send(label, DeleteGroups, { groupsNames: [groupId] }, at);
    await s.send(label, ConsumerGroupHeartbeat, { ...member, memberEpoch: 1 }, at);
    await s.send(label, ConsumerGroupDescribe, { groupIds: [groupId] }, at);
  }),

  story('Only the coordinator serves a transaction', [InitProducerId, EndTxn], async (s) => {
    const transactionalId = s.name('x');
    const [label, at] = ['at another node', await besideCoordinator(s, 1, transactionalId)];
    await s.send(label, InitProducerId, { transactionalId, transactionTimeoutMs: 60_000 }, at);
    await s.send(label, AddOffsetsToTxn, { transactionalId, groupId: s.name('g') }, at);
    await s.send(label, EndTxn, { transactionalId }, at);
    await s.send(label, DescribeTransactions, { transactionalIds: [transactionalId] }, at);
  }),

  story('A new leader fences the epoch of the old one', [], async (s) => {
    const topic = await placedTopic(s);
    const { name } = topic;
    await s.send('three nodes', DescribeCluster, {});
    await s.send('before the move', Produce, writing(topic, batch(2)));
    await s.send('swap', AlterPartitionReassignments, { topics: [{ name, partitions: [{ replicas: [1, 0] }] }] });
    const untilPartition = (
      label: string,
      isSettled: (found: { leaderId: number; replicaNodes: number[]; isrNodes: number[] }) => boolean,
      nodeId = 0,
    ) =>
      s.until(label, Metadata, { topics: [{ name }] }, ({ topics }) => isSettled(first(first(topics).partitions)), {
        nodeId,
      });
    await untilPartition('swapped', ({ replicaNodes, isrNodes }) => replicaNodes[0] === 1 && isrNodes.length === 2);
    await s.send('preferred', ElectLeaders, { topicPartitions: [{ topic: name, partitions: [0] }] });
    for (const nodeId of [0, 1])
      await untilPartition('elected', ({ leaderId, isrNodes }) => leaderId === 1 && isrNodes.length === 2, nodeId);
    const at = { nodeId: 1 };
    await s.until(
      'after the move',
      Produce,
      writing(topic, batch()),
      ({ responses }) => !first(first(responses).partitionResponses).errorCode,
      at,
    );
    await s.send('at the old leader', Produce, writing(topic, batch()));
    await s.send('the old epoch', Fetch, reading(topic, { currentLeaderEpoch: 0 }), at);
    await s.send(
      'the old epoch',
      ListOffsets,
      { replicaId: -1, topics: [{ name, partitions: [{ currentLeaderEpoch: 0 }] }] },
      at,
    );
    await s.send('where the old epoch ended', OffsetForLeaderEpoch, { topics: [{ ...topic, partitions: [{}] }] }, at);
    await s.send('both epochs', Fetch, reading(topic, {}), at);
  }),
];
