import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { AlterPartitionReassignments } from '../../../wire/generated/alter-partition-reassignments.js';
import { ListPartitionReassignments } from '../../../wire/generated/list-partition-reassignments.js';
import { Metadata } from '../../../wire/generated/metadata.js';
import { ANONYMOUS } from '../../tenancy/principal.js';
import { alterPartitionReassignments } from './alter-partition-reassignments.js';
import { listPartitionReassignments } from './list-partition-reassignments.js';
import { metadata } from './metadata.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

/** Partition 0 of topic a is on nodes 0, 1 and 2. Node 3 shares a zone with node 0. */
async function start(options: { version?: number; principal?: typeof STRANGER } = {}) {
  const rig = new AdminRig(['a', 'b', 'c', 'a']);
  const node = rig.node(1);
  await node.create('a');
  const send = node.client(AlterPartitionReassignments, alterPartitionReassignments, options);
  const alter = async (replicas: number[] | null, { name = 'a', partitionIndex = 0, ...rest } = {}) => {
    const reply = await send({ topics: [{ name, partitions: [{ partitionIndex, replicas }] }], ...rest });
    expect(reply).toMatchObject({ errorCode: 0, responses: [{ name, partitions: [{ partitionIndex }] }] });
    return reply.responses[0]!.partitions[0]!;
  };
  const list = node.client(ListPartitionReassignments, listPartitionReassignments, { ...options, version: 0 });
  return { rig, node, send, alter, list, partition: node.view.topic('default', 'a')!.partitions[0]! };
}

describe('AlterPartitionReassignments and ListPartitionReassignments', () => {
  it.each(versionsOf(AlterPartitionReassignments))('v%i starts a move, listed until it ends', async (version) => {
    const { rig, node, alter, list, partition } = await start({ version });
    expect(await alter([3, 1, 2])).toMatchObject({ errorCode: ErrorCode.None, errorMessage: null });
    expect(partition.assignment).toMatchObject({ nodeIds: [3, 1, 2], pinned: true });
    const move = { partitionIndex: 0, replicas: [3, 1, 2, 0], addingReplicas: [3], removingReplicas: [0] };
    const named = [
      { name: 'a', partitionIndexes: [0, 0, 9, -1] },
      { name: 'absent', partitionIndexes: [0] },
    ];
    for (const topics of [null, named])
      expect((await list({ topics })).topics).toEqual([{ name: 'a', partitions: [move] }]);
    expect((await list({ topics: [] })).topics).toEqual([]);
    const described = await node.client(Metadata, metadata)({ topics: [{ name: 'a' }] });
    expect(described.topics[0]?.partitions).toMatchObject([{ replicaNodes: [3, 1, 2, 0], isrNodes: [0, 1, 2] }]);
    await rig.elect(partition);
    expect((await list({})).topics).toEqual([]);
  });

  it('cancels a move, even in its joint epoch and when the reply is lost', async () => {
    const { rig, node, alter, partition } = await start();
    expect((await alter(null)).errorCode).toBe(ErrorCode.NoReassignmentInProgress);
    const { voters } = partition.assignment;
    const nextVoters = [3, 1, 2].map((nodeId) => ({ nodeId, replicaId: 1 }));
    await rig.elect(partition, { nodeIds: [3, 1, 2], voters, nextVoters, leader: { nodeId: 2, processId: 3 } });
    node.store.repliesToLose = 1;
    expect((await alter(null)).errorCode).toBe(ErrorCode.None);
    expect(partition.assignment).toMatchObject({ nodeIds: [2, 0, 1], voters, nextVoters: null, pinned: true });
  });

  it('does not reverse a move that ends just before its cancellation is written', async () => {
    const { rig, node, alter, partition } = await start();
    await alter([3, 1, 2]);
    node.store.lagging = true;
    rig.clock.defer(() => void rig.elect(partition));
    expect((await alter(null)).errorCode).toBe(ErrorCode.NoReassignmentInProgress);
    expect(partition.assignment.nodeIds).toEqual([3, 1, 2]);
  });

  it.each([
    [[], 'no replicas'],
    [[0, 1, 9], 'no such broker'],
    [[0, 1, 1], 'more than once'],
    [[0, 1, 3], 'in zone a'],
  ])('refuses %j', async (replicas, reason) => {
    const { alter, partition } = await start();
    expect(await alter(replicas)).toMatchObject({
      errorCode: ErrorCode.InvalidReplicaAssignment,
      errorMessage: expect.stringContaining(reason),
    });
    expect(partition.assignment.nodeIds).toEqual([0, 1, 2]);
  });

  it('lets a closed node keep a replica, but not gain one', async () => {
    const { rig, node, alter } = await start();
    rig.fullNodeIds.add(0).add(3);
    expect((await alter([3, 1, 2])).errorMessage).toContain('broker 3, which is past its first disk watermark');
    await node.services.nodes.drain(ANONYMOUS, 3);
    expect((await alter([3, 1, 2])).errorMessage).toContain('broker 3, which is being drained');
    expect((await alter([2, 1, 0])).errorCode).toBe(ErrorCode.None);
  });

  it('drops only dead nodes while an unclean election is open', async () => {
    const { rig, alter, partition } = await start();
    await rig.elect(partition, { leader: null, voters: [] });
    expect((await alter([3, 1, 2])).errorMessage).toContain('Broker 0 must keep its replica');
    rig.deadNodeIds.add(0);
    expect((await alter([3, 1, 2])).errorCode).toBe(ErrorCode.None);
  });

  it('changes the replication factor unless the request forbids it', async () => {
    const { send, alter } = await start();
    const topics = [{ name: 'a', partitions: [{ partitionIndex: 0, replicas: [1] }] }];
    expect(await send({ topics, allowReplicationFactorChange: false })).toMatchObject({
      allowReplicationFactorChange: false,
      responses: [{ partitions: [{ errorCode: ErrorCode.InvalidReplicationFactor }] }],
    });
    expect((await alter([1])).errorCode).toBe(ErrorCode.None);
  });

  it('refuses unknown and repeated partitions, and times out while the store is away', async () => {
    const { node, send, alter } = await start();
    for (const wrong of [{ name: 'absent' }, { partitionIndex: 1 }, { partitionIndex: -1 }])
      expect((await alter([0], wrong)).errorCode).toBe(ErrorCode.UnknownTopicOrPartition);
    const partitions = [{ replicas: [0] }, { replicas: [1] }];
    const invalid = { errorCode: ErrorCode.InvalidRequest };
    expect((await send({ topics: [{ name: 'a', partitions }] })).responses).toMatchObject([
      { partitions: [invalid, invalid] },
    ]);
    node.store.away = true;
    expect(
      (await send({ topics: [{ name: 'a', partitions: [{ replicas: [0] }] }], timeoutMs: 500 })).responses,
    ).toMatchObject([{ partitions: [{ errorCode: ErrorCode.RequestTimedOut }] }]);
  });

  it('takes two requests for one partition in turn', async () => {
    const { alter, partition } = await start();
    const answers = await Promise.all([alter([3, 1, 2]), alter([2, 1, 0])]);
    expect(answers.map(({ errorCode }) => errorCode)).toEqual([0, 0]);
    expect(partition.assignment.nodeIds).toEqual([2, 1, 0]);
  });

  it("neither moves nor lists another tenant's partition", async () => {
    const { rig, alter, list, partition } = await start({ principal: STRANGER });
    await rig.elect(partition, { nodeIds: [3, 1, 2] });
    expect((await alter(null)).errorCode).toBe(ErrorCode.UnknownTopicOrPartition);
    for (const topics of [null, [{ name: 'a', partitionIndexes: [0] }]])
      expect((await list({ topics })).topics).toEqual([]);
  });
});
