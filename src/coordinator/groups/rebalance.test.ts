import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { SyncGroup } from '../../../wire/generated/sync-group.js';
import { syncGroup } from '../../kafka/apis/sync-group.js';
import { valueOf } from '../testing/pending.js';
import { protocols, REBALANCE_MS, SESSION_MS, TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';
import { MEMBER_METADATA_BYTES_MAX } from './limits.js';

function newGroup(...options: ConstructorParameters<typeof TestNode>): TestGroup {
  return new TestGroup(new TestNode(...options));
}

describe('joining', () => {
  it("gives the leader everyone's metadata, and each member its share", async () => {
    const group = newGroup();
    await group.node.clock.settle();
    const joins = [group.sendJoin(), group.sendJoin()] as const;
    const [leader, follower] = [await group.answer(joins[0]), await group.answer(joins[1])];
    expect(leader).toMatchObject({ generationId: 1, leader: leader.memberId, protocolName: 'range' });
    expect(leader.members.map(({ memberId, metadata }) => [memberId, metadata.toString()])).toEqual([
      [leader.memberId, 'for range'],
      [follower.memberId, 'for range'],
    ]);
    expect(follower).toMatchObject({ generationId: 1, leader: leader.memberId, members: [] });

    const waiting = group.sendSync(follower);
    expect(await group.heartbeat(leader)).toBe(ErrorCode.None);
    expect(waiting.value).toBeUndefined();
    const own = await group.sync(leader, { [follower.memberId]: 'all of it', stranger: 'ignored' });
    expect(own).toMatchObject({ errorCode: ErrorCode.None, assignment: Buffer.alloc(0), protocolName: 'range' });
    expect(valueOf(waiting).assignment.toString()).toBe('all of it');
    expect((await group.sync(follower)).assignment.toString()).toBe('all of it');
  });

  it('delays the first rebalance while members keep arriving, up to the rebalance timeout', async () => {
    const group = newGroup({ 'group.initial.rebalance.delay.ms': 3000 });
    const first = group.sendJoin({ rebalanceTimeoutMs: 7000 });
    for (const waitMs of [2000, 3000, 1999]) {
      await group.node.clock.advance(waitMs);
      group.sendJoin();
    }
    await group.node.clock.settle();
    expect(first.value).toBeUndefined();
    await group.node.clock.advance(1);
    expect(first.value?.members).toHaveLength(4);
  });

  it('hands out an id first from version 4, and waits for it to be used until its session ends', async () => {
    const group = newGroup();
    const offer = await group.join({}, 4);
    expect(offer).toMatchObject({ errorCode: ErrorCode.MemberIdRequired, generationId: -1, protocolName: '' });
    const member = await group.join({ memberId: offer.memberId }, 4);
    expect(member).toMatchObject({ errorCode: ErrorCode.None, memberId: offer.memberId });
    await group.sync(member);

    const unused = await group.join({}, 9);
    expect(unused.protocolName).toBeNull();
    const rejoin = group.sendJoin({ memberId: member.memberId });
    await group.node.clock.advance(SESSION_MS - 1);
    expect(rejoin.value).toBeUndefined();
    await group.node.clock.advance(1);
    expect(rejoin.value?.generationId).toBe(2);
    expect((await group.join({ memberId: unused.memberId })).errorCode).toBe(ErrorCode.UnknownMemberId);
  });

  it('elects the protocol that most members prefer among those that all support', async () => {
    const group = newGroup();
    await group.form(
      { protocols: protocols('own', 'range', 'sticky') },
      { protocols: protocols('sticky', 'sticky', 'range') },
      { protocols: protocols('other', 'sticky', 'range') },
    );
    expect((await group.describe()).protocolData).toBe('sticky');
  });

  it.each([
    [{ protocols: protocols('sticky') }, 'InconsistentGroupProtocol'],
    [{ protocols: [] }, 'InconsistentGroupProtocol'],
    [{ protocolType: 'connect' }, 'InconsistentGroupProtocol'],
    [{ sessionTimeoutMs: 5999 }, 'InvalidSessionTimeout'],
    [{ sessionTimeoutMs: 1_800_001 }, 'InvalidSessionTimeout'],
    [{ memberId: 'stranger' }, 'UnknownMemberId'],
    [{ memberId: 'stranger', groupId: 'missing' }, 'UnknownMemberId'],
    [{ groupId: '' }, 'InvalidGroupId'],
    [{ groupId: 'g'.repeat(1025) }, 'InvalidGroupId'],
    [{ groupInstanceId: 'i'.repeat(1025) }, 'InvalidRequest'],
    [{ protocols: protocols(...Array<string>(33).fill('range')) }, 'InvalidRequest'],
    [{ protocols: [{ name: 'range', metadata: Buffer.alloc(MEMBER_METADATA_BYTES_MAX + 1) }] }, 'MessageTooLarge'],
  ] as const)('refuses request %# without disturbing the group', async (request, name) => {
    const group = newGroup();
    const [member] = await group.form({});
    expect((await group.join(request)).errorCode).toBe(ErrorCode[name]);
    expect(await group.heartbeat(member)).toBe(ErrorCode.None);
    expect(await group.node.metrics.render()).toContain(`refusals_total{tenant="default",reason="${name}"} 1`);
  });

  it('admits no more than group.max.size, or than fit in the records', async () => {
    const small = newGroup({ 'group.max.size': 2 });
    await small.form({}, {});
    expect((await small.join()).errorCode).toBe(ErrorCode.GroupMaxSizeReached);

    const heavy = newGroup();
    const request = { protocols: [{ name: 'range', metadata: Buffer.alloc(MEMBER_METADATA_BYTES_MAX) }] };
    await heavy.form(request, request, request, request, request);
    expect((await heavy.join(request)).errorCode).toBe(ErrorCode.GroupMaxSizeReached);
  });

  it('cuts a long client id short', async () => {
    const group = new TestGroup(new TestNode(), 'billing', { clientId: 'c'.repeat(32_767) });
    await group.form({});
    expect((await group.describe()).members[0]?.clientId).toBe('c'.repeat(255));
  });

  it('answers a join that a later one from the same member replaces', async () => {
    const group = newGroup();
    const [leader] = await group.form({}, {});
    const first = group.sendJoin({ memberId: leader.memberId });
    group.sendJoin({ memberId: leader.memberId });
    expect((await group.answer(first)).errorCode).toBe(ErrorCode.RebalanceInProgress);
  });
});

describe('rebalancing', () => {
  it('lets members commit until they rejoin, and fences the old generation after', async () => {
    const group = newGroup();
    const [old] = await group.form({});
    const newcomer = group.sendJoin();
    expect(await group.heartbeat(old)).toBe(ErrorCode.RebalanceInProgress);
    expect((await group.sync(old)).errorCode).toBe(ErrorCode.RebalanceInProgress);
    expect(await group.commit(old, 5)).toBe(ErrorCode.None);

    const renewed = await group.join({ memberId: old.memberId });
    expect(valueOf(newcomer).generationId).toBe(2);
    expect(await group.commit(renewed, 6)).toBe(ErrorCode.RebalanceInProgress);
    expect(await group.commit(old, 6)).toBe(ErrorCode.IllegalGeneration);
    expect(await group.heartbeat(old)).toBe(ErrorCode.IllegalGeneration);
    expect((await group.sync(old)).errorCode).toBe(ErrorCode.IllegalGeneration);
    expect(await group.committed()).toBe(5);
  });

  it('starts for a follower only if its metadata changed, as in a cooperative second round', async () => {
    const group = newGroup();
    const [leader, { memberId }] = await group.form({}, {});
    expect(await group.join({ memberId })).toMatchObject({ generationId: 1, members: [] });
    expect(await group.heartbeat(leader)).toBe(ErrorCode.None);

    group.sendJoin({ memberId, protocols: [{ name: 'range', metadata: Buffer.from('revoked 3') }] });
    const { members } = await group.join({ memberId: leader.memberId });
    expect(members[1]?.metadata.toString()).toBe('revoked 3');
  });

  it('sends waiting followers back when a member arrives before the assignment', async () => {
    const group = newGroup();
    const [leader, follower] = await group.form({}, {});
    group.sendJoin({ memberId: leader.memberId });
    const waiting = group.sendSync(await group.join({ memberId: follower.memberId }));
    group.sendJoin();
    expect((await group.answer(waiting)).errorCode).toBe(ErrorCode.RebalanceInProgress);
  });

  it('refuses a sync for another protocol, and assignments that do not fit', async () => {
    const group = newGroup();
    const { memberId, generationId } = await group.join();
    const request = { groupId: group.groupId, memberId, generationId, protocolName: 'sticky' };
    const mismatch = await group.answer(group.node.send(syncGroup, SyncGroup, request));
    expect(mismatch.errorCode).toBe(ErrorCode.InconsistentGroupProtocol);
    const huge = await group.sync({ memberId, generationId }, { [memberId]: 'x'.repeat(6 * 1024 * 1024) });
    expect(huge.errorCode).toBe(ErrorCode.MessageTooLarge);
    expect((await group.describe()).groupState).toBe('PreparingRebalance');
  });

  it('removes several members at once, and ends empty', async () => {
    const group = newGroup();
    const [first, second] = await group.form({}, {});
    expect(await group.leave(first, { memberId: 'stranger' }, second)).toEqual([0, ErrorCode.UnknownMemberId, 0]);
    expect(await group.describe()).toMatchObject({ groupState: 'Empty', protocolType: 'consumer', members: [] });
    expect((await group.join({ protocolType: 'connect' })).generationId).toBe(3);
  });

  it('writes in proportion to the members when 2,000 join and then restart one by one', async () => {
    const group = newGroup();
    const requests = Array.from({ length: 2000 }, (_, index) => ({ groupInstanceId: `pod ${index}` }));
    await group.form(...requests);
    const restarts = requests.map((request) => group.sendJoin(request));
    await group.node.clock.settle();
    expect(new Set(restarts.map(({ value }) => value?.generationId))).toEqual(new Set([1]));
    expect(group.node.log.endOffset).toBeLessThan(7 * requests.length);
  });
});

describe('timeouts', () => {
  it('remove a member that stops heartbeating, while commits keep another alive', async () => {
    const group = newGroup();
    const [silent, busy] = await group.form({}, {});
    await group.node.clock.advance(SESSION_MS - 1);
    expect(await group.commit(busy, 1)).toBe(ErrorCode.None);
    expect(await group.memberIds()).toHaveLength(2);
    await group.node.clock.advance(1);
    expect(await group.heartbeat(silent)).toBe(ErrorCode.UnknownMemberId);
    expect(await group.join({ memberId: busy.memberId })).toMatchObject({ generationId: 2, leader: busy.memberId });
    expect(await group.node.metrics.render()).toContain('members_expired_total{tenant="default",reason="session"} 1');
  });

  it('remove a member that heartbeats but never rejoins, and spare one that waits', async () => {
    const group = newGroup();
    const [leader, stuck] = await group.form({}, {});
    const waiting = group.sendJoin({ memberId: leader.memberId });
    await group.keepAlive(REBALANCE_MS - 1, stuck);
    expect(waiting.value).toBeUndefined();
    await group.node.clock.advance(1);
    expect(waiting.value?.members.map(({ memberId }) => memberId)).toEqual([leader.memberId]);
  });

  it('remove a leader that heartbeats but never assigns', async () => {
    const group = newGroup();
    const [first, second] = await group.form({}, {});
    const leader = group.sendJoin({ memberId: first.memberId });
    const waiting = group.sendSync(await group.join({ memberId: second.memberId }));
    await group.keepAlive(REBALANCE_MS, valueOf(leader));
    expect(waiting.value?.errorCode).toBe(ErrorCode.RebalanceInProgress);
    expect(await group.memberIds()).toEqual([second.memberId]);
  });

  it.each([0, 1, 999])('give a second to join and to assign, with a rebalance timeout of %i', async (timeoutMs) => {
    const group = newGroup();
    const hasty = { rebalanceTimeoutMs: timeoutMs };
    const [slow] = await group.form(hasty);
    group.sendJoin(hasty);
    await group.node.clock.advance(999);
    const leader = await group.join({ ...hasty, memberId: slow.memberId });
    expect(leader.members).toHaveLength(2);
    await group.node.clock.advance(999);
    expect(await group.heartbeat(leader)).toBe(ErrorCode.None);
    await group.node.clock.advance(1);
    expect(await group.heartbeat(leader)).toBe(ErrorCode.UnknownMemberId);
  });

  it('send a new member away after five minutes without a generation', async () => {
    const group = newGroup();
    const [stuck] = await group.form({ rebalanceTimeoutMs: 2 ** 31 - 1 });
    const waiting = group.sendJoin();
    await group.keepAlive(300_000, stuck);
    expect(waiting.value).toMatchObject({ errorCode: ErrorCode.UnknownMemberId, memberId: '' });
  });

  it('stand still while there is no quorum', async () => {
    const group = newGroup();
    const [member] = await group.form({});
    group.node.leadership.hasQuorum = false;
    await group.node.clock.advance(6 * SESSION_MS);
    expect(await group.heartbeat(member)).toBe(ErrorCode.CoordinatorNotAvailable);
    group.node.leadership.hasQuorum = true;
    await group.node.clock.advance(SESSION_MS - 1);
    expect(await group.memberIds()).toHaveLength(1);
    await group.node.clock.advance(1);
    expect(await group.memberIds()).toHaveLength(0);
  });
});

describe('static members', () => {
  const [A, B] = [{ groupInstanceId: 'a' }, { groupInstanceId: 'b' }];

  it('keep their share across a restart, and fence their last incarnation', async () => {
    const group = newGroup();
    const [leader, old] = await group.form(A, B);
    const renewed = { ...(await group.join(B)), ...B };
    expect(renewed).toMatchObject({ generationId: 1, leader: leader.memberId, skipAssignment: false });
    expect((await group.sync(renewed)).assignment.toString()).toBe('share 1');
    expect(await group.heartbeat(leader)).toBe(ErrorCode.None);

    expect(await group.heartbeat(old)).toBe(ErrorCode.FencedInstanceId);
    expect(await group.commit(old, 1)).toBe(ErrorCode.FencedInstanceId);
    expect((await group.sync(old)).errorCode).toBe(ErrorCode.FencedInstanceId);
    expect((await group.join({ ...B, memberId: old.memberId })).errorCode).toBe(ErrorCode.FencedInstanceId);
    expect(await group.leave(old)).toEqual([ErrorCode.FencedInstanceId]);
  });

  it('that lead are told to skip assignment from version 9, and before that not that they lead', async () => {
    const group = newGroup();
    await group.form(A, B);
    const modern = await group.join(A, 9);
    expect(modern).toMatchObject({ leader: modern.memberId, skipAssignment: true });
    expect(modern.members).toHaveLength(2);
    expect(await group.join(A, 5)).toMatchObject({ leader: modern.memberId, members: [], generationId: 1 });
  });

  it('cause a rebalance if their return changes the protocol, and are fenced while waiting', async () => {
    const group = newGroup();
    const both = protocols('range', 'sticky');
    const [leader] = await group.form({ ...A, protocols: both }, { ...B, protocols: both });
    const waiting = group.sendJoin({ ...B, protocols: protocols('sticky') });
    expect(await group.heartbeat(leader)).toBe(ErrorCode.RebalanceInProgress);
    group.sendJoin({ ...B, protocols: protocols('sticky') });
    expect((await group.answer(waiting)).errorCode).toBe(ErrorCode.FencedInstanceId);
  });

  it('stay through a rebalance that they miss, until removed by instance id', async () => {
    const group = newGroup();
    await group.form({ ...A, sessionTimeoutMs: 100_000 });
    const newcomer = group.sendJoin({ memberId: (await group.join({}, 9)).memberId });
    await group.node.clock.advance(REBALANCE_MS);
    expect(valueOf(newcomer).leader).toBe(valueOf(newcomer).memberId);
    expect(valueOf(newcomer).members.map(({ groupInstanceId }) => groupInstanceId)).toEqual(['a', null]);
    expect(await group.leave(A, B)).toEqual([ErrorCode.None, ErrorCode.UnknownMemberId]);
    expect(await group.memberIds()).toEqual([valueOf(newcomer).memberId]);
  });
});
