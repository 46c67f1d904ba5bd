import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { valueOf } from '../testing/pending.js';
import { type Action, ACTION_WEIGHTS, Scenario } from '../testing/scenario.js';
import { SESSION_MS, TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';
import { groupRecordCodec } from './record-codec.js';

describe('under the next coordinator', () => {
  it('a stable group carries on, with fresh sessions', async () => {
    const group = new TestGroup(new TestNode());
    const [leader, old] = await group.form({}, { groupInstanceId: 'b' });
    const renewed = await group.join({ groupInstanceId: 'b' });
    await group.commit(leader, 42);
    const before = await group.describe();
    await group.node.clock.advance(SESSION_MS - 1);
    await group.node.failOver();
    await group.node.clock.advance(SESSION_MS - 1);
    expect(await group.describe()).toEqual(before);
    expect(await group.heartbeat(leader)).toBe(ErrorCode.None);
    expect(await group.heartbeat(old)).toBe(ErrorCode.FencedInstanceId);
    expect((await group.sync(renewed)).assignment.toString()).toBe('share 1');
    expect(await group.committed()).toBe(42);
  });

  it('a member that left stays gone, and its rebalance resumes', async () => {
    const group = new TestGroup(new TestNode());
    const [leaver, first, second] = await group.form({}, {}, {});
    await group.leave(leaver);
    const waiting = group.sendJoin({ memberId: first.memberId });
    await group.node.failOver();
    expect(waiting.value?.errorCode).toBe(ErrorCode.NotCoordinator);
    expect(await group.commit(leaver, 1)).toBe(ErrorCode.UnknownMemberId);
    expect(await group.heartbeat(second)).toBe(ErrorCode.RebalanceInProgress);
    group.sendJoin({ memberId: first.memberId });
    expect((await group.join({ memberId: second.memberId })).generationId).toBe(2);
  });

  it.each([0, 1])('nobody has heard of a generation that had not committed (%i batches survive)', async (survivors) => {
    const group = new TestGroup(new TestNode());
    const [{ memberId }] = await group.form({});
    group.node.leadership.hold('commits');
    const waiting = group.sendJoin({ memberId });
    await group.node.clock.settle();
    await group.node.failOver(survivors);
    expect(waiting.value?.errorCode).toBe(ErrorCode.NotCoordinator);
    expect((await group.join({ memberId })).generationId).toBe(2);
  });

  it.each([
    [0, 'second try'],
    [1, 'first try'],
  ])('a generation keeps its members and gets one assignment (%i batches survive)', async (survivors, share) => {
    const group = new TestGroup(new TestNode());
    const [first, second] = await group.form({}, {});
    const leader = group.sendJoin({ memberId: first.memberId });
    const follower = await group.join({ memberId: second.memberId });
    const waiting = group.sendSync(follower);
    group.node.leadership.hold('commits');
    group.sendSync(valueOf(leader), { [follower.memberId]: 'first try' });
    await group.node.clock.settle();
    await group.node.failOver(survivors);
    expect(waiting.value?.errorCode).toBe(ErrorCode.NotCoordinator);
    expect(await group.heartbeat(first)).toBe(ErrorCode.IllegalGeneration);
    await group.sync(valueOf(leader), { [follower.memberId]: 'second try' });
    expect((await group.sync(follower)).assignment.toString()).toBe(share);
  });

  it('heartbeats pass during a long load', async () => {
    const group = new TestGroup(new TestNode({}, { loadWaitMs: 0 }));
    const [member] = await group.form({});
    group.node.leadership.end();
    const next = group.node.log.elect();
    next.hold('reads');
    group.node.service.leadershipListener.began(0, next);
    expect(await group.heartbeat(member)).toBe(ErrorCode.None);
    expect(await group.commit(member, 1)).toBe(ErrorCode.CoordinatorLoadInProgress);
  });
});

describe('the record format', () => {
  const key = { tenant: 't', groupId: 'g' };
  const record = { kind: 'assignment', key, memberId: 'm', value: Buffer.from('a') } as const;

  it('is fixed', () => {
    const stored = groupRecordCodec.encode(record);
    expect([stored.key.toString('hex'), stored.value?.toString('hex')]).toEqual(['010202740267026d', '010261']);
  });

  it.each([
    ['key', 0, /key has format version 9/],
    ['key', 1, /kind 9/],
    ['value', 0, /value has format version 9/],
  ] as const)('is never guessed: %s byte %i', (part, at, message) => {
    const stored = groupRecordCodec.encode(record);
    stored[part]?.writeInt8(9, at);
    expect(() => groupRecordCodec.decode(stored)).toThrow(message);
  });
});

describe('random requests and failovers', () => {
  it('keep acknowledged offsets, fence stale generations, and reload to the live state', async () => {
    const actions = Object.entries(ACTION_WEIGHTS).map(([name, weight]) => ({
      arbitrary: fc.constant(name as Action),
      weight,
    }));
    const steps = fc.array(fc.tuple(fc.oneof(...actions), fc.nat(3), fc.nat(2)), { minLength: 60, maxLength: 100 });
    const scenarios: Scenario[] = [];
    const property = fc.asyncProperty(steps, async (script) => {
      const scenario = new Scenario();
      scenarios.push(scenario);
      for (const step of script) await scenario.step(...step);
      await scenario.checkReload();
      scenario.checkNothingPending();
    });
    await fc.assert(property, { seed: 20_240_611, numRuns: 150 });

    // The runs must have reached the situations that the checks are about.
    for (const event of ['generations', 'acknowledgements', 'staleRefusals', 'stableReloads'] as const) {
      expect(scenarios.filter(({ seen }) => seen[event] > 0).length, event).toBeGreaterThan(30);
    }
    expect(scenarios.filter(({ group }) => group.node.log.removedCount > 0).length).toBeGreaterThan(30);
  });
});
