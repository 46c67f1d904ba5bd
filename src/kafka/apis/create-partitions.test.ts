import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { CreatePartitions } from '../../../wire/generated/create-partitions.js';
import { ANONYMOUS } from '../../tenancy/principal.js';
import { createPartitions } from './create-partitions.js';
import { AdminRig, STRANGER } from './testing/admin-rig.js';

const more = (name: string, count: number, ...lists: number[][]) => ({
  name,
  count,
  assignments: lists.length === 0 ? null : lists.map((brokerIds) => ({ brokerIds })),
});

describe('CreatePartitions', () => {
  it('gives added partitions logs of their own and leaders, and evens out the topic', async () => {
    const rig = new AdminRig();
    const node = rig.node();
    const grow = node.client(CreatePartitions, createPartitions);
    await node.create('a');
    await node.create('b', 2);
    await grow({ topics: [more('a', 9)], validateOnly: true });
    await grow({ topics: [more('a', 3), more('b', 3)] });
    rig.elects = false;
    await grow({ topics: [more('a', 4, [2, 1, 0])] });

    const { view } = rig.node(1);
    const partitions = view.topic('default', 'a')!.partitions;
    expect(partitions.map(({ logId }) => logId)).toEqual([0, 3, 4, 6]);
    expect(view.topic('default', 'b')!.partitions.map(({ logId }) => logId)).toEqual([1, 2, 5]);
    expect(new Set(partitions.slice(0, 3).map(({ assignment }) => assignment.leader?.nodeId))).toEqual(
      new Set([0, 1, 2]),
    );
    expect(partitions.map(({ assignment }) => assignment.pinned)).toEqual([undefined, undefined, undefined, true]);
  });

  it('lets one of two nodes that ask for the same count succeed', async () => {
    const rig = new AdminRig();
    await rig.node().create('a');
    const options = { timeoutMs: 1000, validateOnly: false };
    const asks = [0, 1].map((id) => rig.node(id).services.topics.grow(ANONYMOUS, [more('a', 2)], options));
    const codes = (await rig.finish(Promise.all(asks))).flat().map(({ refusal }) => refusal?.errorCode ?? 0);
    expect(new Set(codes)).toEqual(new Set([0, ErrorCode.InvalidPartitions]));
  });

  it.each([
    [[more('a', 2)], ErrorCode.InvalidPartitions],
    [[more('a', -1)], ErrorCode.InvalidPartitions],
    [[more('a', 2 ** 31 - 1)], ErrorCode.InvalidPartitions],
    [[more('a', 4, [0, 1, 2])], ErrorCode.InvalidReplicaAssignment],
    [[more('a', 3, [0, 1])], ErrorCode.InvalidReplicaAssignment],
    [[more('a', 3, [0, 1, 9])], ErrorCode.InvalidReplicaAssignment],
    [[more('a', 3), more('a', 4)], ErrorCode.InvalidRequest],
    [[more('theirs', 3)], ErrorCode.UnknownTopicOrPartition],
  ])('refuses %j', async (topics, errorCode) => {
    const node = new AdminRig().node();
    await node.create('a', 2);
    await node.create('theirs', 1, STRANGER);
    expect((await node.client(CreatePartitions, createPartitions)({ topics })).results).toMatchObject([{ errorCode }]);
    expect(node.view.topic('default', 'a')?.partitions).toHaveLength(2);
  });
});
