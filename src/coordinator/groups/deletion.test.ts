import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { DeleteGroups } from '../../../wire/generated/delete-groups.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../../wire/generated/offset-fetch.js';
import { deleteGroups } from '../../kafka/apis/delete-groups.js';
import { offsetCommit } from '../../kafka/apis/offset-commit.js';
import { offsetDelete } from '../../kafka/apis/offset-delete.js';
import { offsetFetch } from '../../kafka/apis/offset-fetch.js';
import type { Decision } from '../state-machine.js';
import { subscribing } from '../testing/embedded.js';
import { NO_MEMBER, TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';
import type { OffsetsMachine, OffsetsTopicRecord } from './offsets-machine.js';

async function remove(group: TestGroup, groupsNames = [group.groupId], tenant?: string): Promise<number[]> {
  const pending = group.node.send(deleteGroups, DeleteGroups, { groupsNames }, tenant ? { tenant } : {});
  return (await group.answer(pending)).results.map(({ errorCode }) => errorCode);
}

async function removeOffsets(group: TestGroup, name: string, indexes: number[]): Promise<number | number[]> {
  const topics = [{ name, partitions: indexes.map((partitionIndex) => ({ partitionIndex })) }];
  const reply = await group.answer(group.node.send(offsetDelete, OffsetDelete, { groupId: group.groupId, topics }));
  return reply.errorCode || reply.topics.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode));
}

describe('deleting a group', () => {
  it('works once it has no members, for its own tenant, and lasts', async () => {
    const group = new TestGroup(new TestNode());
    const [member] = await group.form({});
    await group.commit(member, 5);
    expect(await remove(group)).toEqual([ErrorCode.NonEmptyGroup]);
    await group.leave(member);
    expect(await remove(group, ['billing'], 'other')).toEqual([ErrorCode.GroupIdNotFound]);
    expect(await remove(group, ['billing', 'billing', 'missing'])).toEqual([0, ErrorCode.GroupIdNotFound]);
    await group.node.failOver();
    expect([(await group.describe()).groupState, await group.committed()]).toEqual(['Dead', -1]);
  });

  it.each(['group', 'offsets'])('takes the %s of more partitions than one batch can name', async (what) => {
    const group = new TestGroup(new TestNode(), 'g'.repeat(1024));
    const { node, groupId } = group;
    const indexes = Array.from({ length: 9000 }, (_, index) => index);
    node.createTopic('wide', indexes.length);
    for (const half of [indexes.slice(0, 4500), indexes.slice(4500)]) {
      const topics = [{ name: 'wide', partitions: half.map((partitionIndex) => ({ partitionIndex })) }];
      await group.answer(node.send(offsetCommit, OffsetCommit, { groupId, topics }, { version: 9 }));
    }
    const stored = async () =>
      (await group.answer(node.send(offsetFetch, OffsetFetch, { groupId, topics: null }, { version: 7 }))).topics;
    expect((await stored())[0]?.partitions).toHaveLength(9000);
    await (what === 'group' ? remove(group) : removeOffsets(group, 'wide', indexes));
    expect(await stored()).toEqual([]);
  });
});

describe('deleting offsets', () => {
  it('spares the topics that members read', async () => {
    const group = new TestGroup(new TestNode());
    group.node.createTopic('other', 1);
    expect(await removeOffsets(group, 'orders', [0])).toBe(ErrorCode.GroupIdNotFound);
    for (const index of [0, 1]) await group.commit(NO_MEMBER, 5, index);
    await group.form(subscribing(['other']));
    expect(await removeOffsets(group, 'other', [0])).toEqual([ErrorCode.GroupSubscribedToTopic]);
    expect(await removeOffsets(group, 'missing', [0])).toEqual([ErrorCode.UnknownTopicOrPartition]);
    expect(await removeOffsets(group, 'orders', [0, 2, 4])).toEqual([0, 0, ErrorCode.UnknownTopicOrPartition]);
    expect([await group.committed(0), await group.committed(1)]).toEqual([-1, 5]);
  });

  it.each([
    ['connect', ErrorCode.NonEmptyGroup],
    ['consumer', [ErrorCode.GroupSubscribedToTopic]],
  ])('is refused while %s members have subscriptions that cannot be read', async (protocolType, expected) => {
    const group = new TestGroup(new TestNode());
    await group.form({ protocolType });
    expect(await removeOffsets(group, 'orders', [0])).toEqual(expected);
  });
});

describe('offsets in an open transaction', () => {
  const CLAIM = { memberId: '', groupInstanceId: null, generationId: -1 };

  /** Each producer sends offset 9 for two partitions, to a coordinator that is then replaced. Returns what commits them. */
  async function open(
    { node, groupId }: TestGroup,
    producerCount: number,
    metadata = '',
  ): Promise<() => Promise<void>> {
    const key = { tenant: 'default', groupId };
    const value = { offset: 9, leaderEpoch: -1, metadata, committedAtMs: 0, topicRevision: 0 };
    const offsets = [0, 1].map((partitionIndex) => ({
      kind: 'offset' as const,
      key,
      topicId: node.ordersId,
      partitionIndex,
      value,
    }));
    const forEach = async (
      operation: (machine: OffsetsMachine, producerId: number) => Decision<OffsetsTopicRecord, ErrorCode>,
    ) => {
      for (let producerId = 0; producerId < producerCount; producerId++) {
        const reply = node.service.router.runtime.write(
          0,
          (machine) => operation(machine, producerId),
          (code) => code,
        );
        await node.clock.settle();
        expect(await reply).toBe(ErrorCode.None);
      }
      await node.failOver();
    };
    await forEach((machine, producerId) => machine.commitInTransaction(key, CLAIM, { producerId, serial: 1 }, offsets));
    return () =>
      forEach((machine, producerId) =>
        machine.endTransaction({ producerId, producerEpoch: 0, coordinatorEpoch: 0, serial: 1, isCommit: true }, 0),
      );
  }

  it.each([false, true])('go with their group (it has committed before: %s)', async (hasCommitted) => {
    const group = new TestGroup(new TestNode());
    if (hasCommitted) await group.commit(NO_MEMBER, 5);
    const commit = await open(group, 2);
    expect(await remove(group)).toEqual([ErrorCode.None]);
    await commit();
    expect([(await group.describe()).groupState, await group.committed()]).toEqual(['Dead', -1]);
  });

  it('go with the partitions that are deleted, although the rest fills more than a batch', async () => {
    const group = new TestGroup(new TestNode());
    const commit = await open(group, 300, 'm'.repeat(30_000));
    expect(await removeOffsets(group, 'orders', [0])).toEqual([ErrorCode.None]);
    await commit();
    expect(await group.committed(0)).toBe(-1);
    expect(await group.committed(1)).toBe(9);
  });

  it('stay if the deletion is refused', async () => {
    const group = new TestGroup(new TestNode());
    await group.form(subscribing(['orders']));
    const commit = await open(group, 1);
    expect(await remove(group)).toEqual([ErrorCode.NonEmptyGroup]);
    expect(await removeOffsets(group, 'orders', [0])).toEqual([ErrorCode.GroupSubscribedToTopic]);
    await commit();
    expect(await group.committed()).toBe(9);
  });
});

describe('offsets', () => {
  const RETENTION_MS = 120_000;
  const newGroup = () =>
    new TestGroup(new TestNode({ 'offsets.retention.minutes': 2, 'offsets.retention.check.interval.ms': 1000 }));

  it('outlast retention while their topic is read, and then count from the last member, under any coordinator', async () => {
    const group = newGroup();
    const { node } = group;
    const [member] = await group.form(subscribing(['orders']));
    await group.commit(member, 5);
    await group.keepAlive(3 * RETENTION_MS, member);
    await group.leave(member);
    for (let count = 0; count < 7; count++) {
      await node.clock.advance(17_000);
      await node.failOver();
    }
    expect(await group.committed()).toBe(5);
    await node.clock.advance(2000);
    expect(await group.committed()).toBe(-1);
    expect(await node.metrics.render()).toContain('offsets_dropped_total{tenant="default",reason="expired"} 1');
    await node.clock.advance(1000);
    expect((await group.describe()).groupState).toBe('Dead');
  });

  it.each([
    { name: 'a group without members', joins: [], expected: -1 },
    { name: 'a group that reads other topics', joins: [subscribing(['other'])], expected: -1 },
    { name: 'a group of unknown interests', joins: [{ protocolType: 'connect' }], expected: 5 },
  ])('of $name are $expected once their commit is too old', async ({ joins, expected }) => {
    const group = newGroup();
    await group.commit(NO_MEMBER, 5);
    const members = await group.form(...joins);
    await group.keepAlive(RETENTION_MS - 1000, ...members);
    await group.node.failOver();
    await group.commit(members[0] ?? NO_MEMBER, 6, 1);
    expect(await group.committed()).toBe(5);
    await group.keepAlive(2000, ...members);
    expect([await group.committed(0), await group.committed(1)]).toEqual([expected, 6]);
  });
});
