import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { OffsetCommit, type OffsetCommitRequestInput } from '../../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../../wire/generated/offset-fetch.js';
import { keys } from '../../control/records.js';
import { offsetCommit } from '../../kafka/apis/offset-commit.js';
import { offsetFetch } from '../../kafka/apis/offset-fetch.js';
import { commitError, NO_MEMBER, TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';
import { TENANT_GROUPS_MAX } from './limits.js';
import { EMPTY_GROUP_GRACE_MS } from './sweep.js';

const SWEEP_INTERVAL_MS = 60_000;

async function commit(group: TestGroup, topics: OffsetCommitRequestInput['topics'], version = 9): Promise<number[]> {
  const pending = group.node.send(offsetCommit, OffsetCommit, { groupId: group.groupId, topics }, { version });
  return (await group.answer(pending)).topics.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode));
}

describe('committing', () => {
  it('without a generation works only while the group has no members', async () => {
    const group = new TestGroup(new TestNode());
    expect(await group.commit(NO_MEMBER, 10)).toBe(ErrorCode.None);
    expect(await group.describe()).toMatchObject({ groupState: 'Empty', protocolType: '' });
    const [member] = await group.form({});
    expect(await group.commit(NO_MEMBER, 0)).toBe(ErrorCode.UnknownMemberId);
    await group.leave(member);
    expect(await group.commit(NO_MEMBER, 3)).toBe(ErrorCode.None);
    expect(await group.committed()).toBe(3);
  });

  it('with a generation does not create the group', async () => {
    const group = new TestGroup(new TestNode());
    const claim = { memberId: 'gone', generationId: 4 };
    expect(await group.commit(claim, 1, 0, 8)).toBe(ErrorCode.IllegalGeneration);
    expect(await group.commit(claim, 1, 0, 9)).toBe(ErrorCode.GroupIdNotFound);
    expect((await group.describe()).groupState).toBe('Dead');
  });

  it('is refused to a member that was never part of the generation it names', async () => {
    const group = new TestGroup(new TestNode());
    const [{ generationId }] = await group.form({});
    const { memberId } = await group.join({}, 9);
    group.sendJoin({ memberId });
    expect(await group.commit({ memberId, generationId }, 1)).toBe(ErrorCode.IllegalGeneration);
  });

  it('refuses bad partitions one by one', async () => {
    const group = new TestGroup(new TestNode({ 'offset.metadata.max.bytes': 4 }));
    const partitions = [
      { partitionIndex: 0, committedOffset: 7, committedMetadata: 'fits' },
      { partitionIndex: 1, committedOffset: 7, committedMetadata: 'large' },
      { partitionIndex: 4 },
      { partitionIndex: -1 },
    ];
    const unknown = ErrorCode.UnknownTopicOrPartition;
    const topics = [
      { name: 'orders', partitions },
      { name: 'missing', partitions: [{}] },
    ];
    expect(await commit(group, topics)).toEqual([0, ErrorCode.OffsetMetadataTooLarge, unknown, unknown, unknown]);
    expect(await commit(group, [{ partitions: [{}] }], 10)).toEqual([ErrorCode.UnknownTopicId]);
    expect([await group.committed(0), await group.committed(1)]).toEqual([7, -1]);
  });

  it('refuses the whole of a commit that would not fit in a batch', async () => {
    const group = new TestGroup(new TestNode());
    const partitions = Array.from({ length: 2100 }, () => ({ committedMetadata: 'm'.repeat(4096) }));
    const errorCodes = await commit(group, [{ name: 'orders', partitions }]);
    expect(new Set(errorCodes)).toEqual(new Set([ErrorCode.InvalidCommitOffsetSize]));
    expect(await group.committed()).toBe(-1);
  });

  it('catches up with the store before calling a topic unknown', async () => {
    const group = new TestGroup(new TestNode());
    group.node.onSyncView = () => group.node.createTopic('fresh', 1);
    expect(await commit(group, [{ name: 'fresh', partitions: [{}] }])).toEqual([ErrorCode.None]);
  });

  it('creates no more groups than a tenant may have', async () => {
    const node = new TestNode();
    await node.clock.settle();
    for (let index = 0; index < TENANT_GROUPS_MAX; index++) new TestGroup(node, `${index}`).sendCommit(NO_MEMBER, 1);
    await node.clock.settle();
    expect(await new TestGroup(node).commit(NO_MEMBER, 1)).toBe(ErrorCode.PolicyViolation);
    expect(await new TestGroup(node, '0').commit(NO_MEMBER, 2)).toBe(ErrorCode.None);
    expect((await new TestGroup(node, 'own', { tenant: 'other' }).join()).errorCode).toBe(ErrorCode.None);
  });
});

describe('fetching', () => {
  it('returns epoch and metadata, by id or for all topics, for several groups', async () => {
    const group = new TestGroup(new TestNode());
    const { node } = group;
    const topicId = node.ordersId;
    const committed = { partitionIndex: 2, committedOffset: 2 ** 40, committedLeaderEpoch: 6 };
    await commit(group, [{ topicId, partitions: [{ ...committed, committedMetadata: 'née' }] }], 10);
    await node.failOver();
    const groups = [
      { groupId: 'billing', topics: null },
      { groupId: 'missing', topics: [{ topicId, partitionIndexes: [2] }, { partitionIndexes: [0] }] },
    ];
    expect((await group.answer(node.send(offsetFetch, OffsetFetch, { groups }))).groups).toMatchObject([
      { errorCode: 0, topics: [{ topicId, partitions: [{ ...committed, metadata: 'née', errorCode: 0 }] }] },
      {
        errorCode: 0,
        topics: [
          { partitions: [{ committedOffset: -1, committedLeaderEpoch: -1, metadata: '', errorCode: 0 }] },
          { partitions: [{ errorCode: ErrorCode.UnknownTopicId }] },
        ],
      },
    ]);
  });

  it('never shows a commit that is then lost', async () => {
    const group = new TestGroup(new TestNode());
    const { node } = group;
    await group.commit(NO_MEMBER, 1);
    node.leadership.hold('commits');
    const lost = group.sendCommit(NO_MEMBER, 2);
    await node.clock.settle();
    const fetch = node.send(offsetFetch, OffsetFetch, { groupId: 'billing', topics: null }, { version: 7 });
    await node.clock.settle();
    await node.failOver();
    expect([commitError(lost.value), fetch.value?.errorCode]).toEqual(Array(2).fill(ErrorCode.NotCoordinator));
    expect(await group.committed()).toBe(1);
  });

  it('puts an error where each version expects it', async () => {
    const group = new TestGroup(new TestNode());
    group.node.leadership.hasQuorum = false;
    const request = { groupId: 'billing', topics: [{ name: 'orders', partitionIndexes: [1] }] };
    const fetch = (version: number) => group.answer(group.node.send(offsetFetch, OffsetFetch, request, { version }));
    const errorCode = ErrorCode.NotCoordinator;
    expect((await fetch(1)).topics).toMatchObject([{ partitions: [{ partitionIndex: 1, errorCode }] }]);
    expect(await fetch(2)).toMatchObject({ errorCode, topics: [] });
  });
});

describe('topics that come and go', () => {
  it('do not inherit offsets, which are dropped, and then their group', async () => {
    const group = new TestGroup(new TestNode());
    const { node } = group;
    node.createTopic('wide', 2500);
    const partitions = Array.from({ length: 2500 }, (_, partitionIndex) => ({ partitionIndex }));
    await commit(group, [{ name: 'wide', partitions }]);
    await group.commit(NO_MEMBER, 9);
    for (const name of ['orders', 'wide']) node.deleteTopic(name);
    node.createTopic('orders', 4);
    expect(await group.committed()).toBe(-1);
    await node.clock.advance(SWEEP_INTERVAL_MS);
    expect(await node.metrics.render()).toContain(
      'quorate_group_offsets_dropped_total{tenant="default",reason="topic_deleted"} 2501',
    );
    await node.failOver();
    expect((await group.describe()).groupState).toBe('Dead');
  });

  it('keep their offsets under a coordinator whose view has not heard of them', async () => {
    const group = new TestGroup(new TestNode());
    const { node } = group;
    await group.commit(NO_MEMBER, 9);
    const { record, revision } = node.view.topic('default', 'orders') ?? expect.unreachable();
    const key = keys.topic('default', 'orders');
    node.view.change([{ key, value: undefined, revision: revision - 1 }]);
    await node.failOver();
    await node.clock.advance(EMPTY_GROUP_GRACE_MS + SWEEP_INTERVAL_MS);
    const fetchAll = () =>
      group.answer(node.send(offsetFetch, OffsetFetch, { groupId: 'billing', topics: null }, { version: 7 }));
    expect((await fetchAll()).errorCode).toBe(ErrorCode.CoordinatorLoadInProgress);

    node.onSyncView = () => node.view.change([{ key, value: JSON.stringify(record), revision }]);
    expect((await fetchAll()).topics).toMatchObject([{ name: 'orders', partitions: [{ committedOffset: 9 }] }]);
  });
});

describe('an empty group', () => {
  it('is removed after a while, unless it has offsets', async () => {
    const node = new TestNode();
    const [bare, kept] = [new TestGroup(node, 'bare'), new TestGroup(node, 'kept')];
    for (const group of [bare, kept]) await group.leave(...(await group.form({})));
    await kept.commit(NO_MEMBER, 1);
    await node.clock.advance(EMPTY_GROUP_GRACE_MS - 1);
    expect((await bare.describe()).groupState).toBe('Empty');
    await node.clock.advance(1);
    await node.failOver();
    expect([(await bare.describe()).groupState, (await kept.describe()).groupState]).toEqual(['Dead', 'Empty']);
  });
});
