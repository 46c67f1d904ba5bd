import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../../wire/errors.js';
import { ListGroups } from '../../../../wire/generated/list-groups.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import type { Settings } from '../../../config/settings.js';
import { keys } from '../../../control/records.js';
import { listGroups } from '../../../kafka/apis/list-groups.js';
import { offsetFetch } from '../../../kafka/apis/offset-fetch.js';
import { valueOf } from '../../testing/pending.js';
import { converge, describeConsumers, TestConsumer } from '../../testing/test-consumer.js';
import { NO_MEMBER, REBALANCE_MS, TestGroup } from '../../testing/test-group.js';
import { TestNode } from '../../testing/test-node.js';
import { GATHER_MATCHES_MS } from './interests.js';

const SESSION_MS = 45_000;
const BARE = { rebalanceTimeoutMs: -1, subscribedTopicNames: null, topicPartitions: null };

function setUp(settings: Partial<Settings> = {}) {
  const node = new TestNode(settings);
  const group = new TestGroup(node);
  return { node, group, a: new TestConsumer(group, 'a'), b: new TestConsumer(group, 'b') };
}

describe('a rebalance', () => {
  it('hands a partition over only once its owner has given it up, with quick heartbeats meanwhile', async () => {
    const { group, a, b } = setUp();
    expect(await a.beat()).toMatchObject({ memberEpoch: 2, heartbeatIntervalMs: 1000 });
    expect(await a.beat(BARE)).toMatchObject({ memberEpoch: 2, assignment: null });
    expect(await b.beat()).toMatchObject({
      memberEpoch: 3,
      heartbeatIntervalMs: 25,
      assignment: { topicPartitions: [] },
    });
    await a.beat(BARE);
    await a.beat(BARE);
    await b.beat();
    expect([a.epoch, a.indexes, b.indexes]).toEqual([2, [0, 1], []]);
    const holding = (partitions: number[]) => ({ topicPartitions: [{ partitions }] });
    expect(await describeConsumers(group)).toMatchObject({
      groupState: 'Reconciling',
      members: [{ assignment: holding([0, 1, 2, 3]), targetAssignment: holding([0, 1]) }, {}],
    });
    await a.beat();
    expect(await b.beat(BARE)).toMatchObject({ heartbeatIntervalMs: 1000 });
    expect([a.epoch, b.indexes]).toEqual([3, [2, 3]]);
    expect(await group.node.metrics.render()).toContain('quorate_group_rebalances_total{tenant="default"} 2');
  });

  it.each(['session', 'rebalance'])(
    'removes a member by its %s timeout, also under a new coordinator',
    async (timeout) => {
      const { node, a, b } = setUp();
      await converge(a);
      await b.beat();
      if (timeout === 'rebalance') await a.beat();
      await node.failOver();
      await node.clock.advance((timeout === 'session' ? SESSION_MS : REBALANCE_MS) - 1);
      expect([(await b.beat()).errorCode, b.indexes]).toEqual([0, []]);
      await node.clock.advance(1);
      expect(await converge(b)).toEqual([[0, 1, 2, 3]]);
      expect((await a.beat()).errorCode).toBe(ErrorCode.UnknownMemberId);
      expect(await node.metrics.render()).toContain(`members_expired_total{tenant="default",reason="${timeout}"} 1`);
    },
  );

  it('is counted by what began it', async () => {
    const { node, group, a, b } = setUp();
    await converge(a, b);
    a.settings = { subscribedTopicNames: ['orders', 'later'] };
    await converge(a, b);
    node.createTopic('later', 1);
    await converge(a, b);
    await b.beat({ memberEpoch: -1 });
    await node.clock.advance(SESSION_MS);
    const { runtime, telemetry } = node.service.router;
    const standings = runtime.machines().flatMap(({ groups }) => groups.standings());
    const { key } = standings.find((each) => each.key.groupId === group.groupId)!;
    expect(Object.fromEntries(telemetry.causesOf(key))).toEqual({
      member_joined: 2,
      subscription_changed: 1,
      topics_changed: 1,
      member_left: 1,
      member_expired: 1,
    });
  });

  it('forgives a missed reply and fences any other epoch, until the member joins again', async () => {
    const { group, a, b } = setUp();
    await converge(a, b);
    await b.beat({ memberEpoch: -1 });
    await group.answer(a.send());
    expect(await a.beat()).toMatchObject({ errorCode: 0, memberEpoch: 4 });
    expect(a.indexes).toEqual([0, 1, 2, 3]);
    for (const memberEpoch of [2, 5])
      expect((await a.beat({ memberEpoch })).errorCode).toBe(ErrorCode.FencedMemberEpoch);
    expect(await a.beat({ memberEpoch: 0, topicPartitions: [] })).toMatchObject({ errorCode: 0, memberEpoch: 4 });
  });

  it('of 1,000 members and 10,000 partitions is computed in slices and shared between joins', async () => {
    const { node, group } = setUp();
    node.createTopic('wide', 10_000);
    const members = Array.from(
      { length: 1000 },
      (_, index) => new TestConsumer(group, `m${index}`, { subscribedTopicNames: ['wide'] }),
    );
    const beatAll = async () => {
      const sent = members.map((member) => ({ member, reply: member.send() }));
      await node.clock.settle();
      for (const { member, reply } of sent) member.obey(valueOf(reply));
    };
    await beatAll();
    expect((await describeConsumers(group)).groupState).toBe('Assigning');
    await node.clock.advance(250);
    await beatAll();
    expect(new Set(members.map(({ indexes }) => indexes.length))).toEqual(new Set([10]));
    expect((await describeConsumers(group)).groupState).toBe('Stable');
  });
});

describe('topics', () => {
  it.each([
    { by: 'name', settings: { subscribedTopicNames: ['late'] } },
    { by: 'pattern', settings: { subscribedTopicNames: [], subscribedTopicRegex: '(?i)LAT[[:alpha:]]' } },
  ])('subscribed to by $by are assigned when they come, and revoked when they go', async ({ settings }) => {
    const { node, a } = setUp();
    a.settings = settings;
    node.createTopic('late', 3, 'other');
    node.createTopic('later', 3);
    expect(await converge(a)).toEqual([[]]);
    await node.failOver();
    for (const partitions of [[0], [0, 1]]) {
      const topicId = node.createTopic('late', partitions.length);
      await a.beat();
      await node.clock.advance(GATHER_MATCHES_MS);
      await converge(a);
      expect(a.owned).toEqual([{ topicId, partitions }]);
    }
    node.deleteTopic('late');
    expect(await converge(a)).toEqual([[]]);
  });

  it('that come to match in a burst are assigned in one rebalance', async () => {
    const { node, a } = setUp();
    a.settings = { subscribedTopicNames: [], subscribedTopicRegex: 'late.*' };
    const { memberEpoch } = await a.beat();
    for (const name of ['late', 'later']) {
      node.createTopic(name, 1);
      expect(await converge(a)).toEqual([[]]);
      await node.clock.advance(GATHER_MATCHES_MS / 2);
    }
    expect(await converge(a)).toEqual([[0, 0]]);
    expect(a.epoch).toBe(memberEpoch + 1);
  });

  it('that are named come before those that match, which no new subscription or coordinator takes away', async () => {
    const { node, a } = setUp();
    node.createTopic('late', 1);
    a.settings = { subscribedTopicNames: ['orders'], subscribedTopicRegex: 'late' };
    expect(await converge(a)).toEqual([[0, 1, 2, 3]]);
    await node.clock.advance(GATHER_MATCHES_MS);
    await converge(a);
    expect(a.indexes).toHaveLength(5);
    a.settings = { ...a.settings, subscribedTopicNames: ['orders', 'absent'] };
    await converge(a);
    expect(a.indexes).toHaveLength(5);
    await node.failOver();
    await converge(a);
    expect(a.indexes).toHaveLength(5);
  });

  it('stay assigned under a coordinator whose view has not heard of them', async () => {
    const { node, a } = setUp();
    await converge(a);
    const revision = node.view.revision - 1;
    node.view.change([{ key: keys.topic('default', 'orders'), value: undefined, revision }]);
    await node.failOver();
    expect(await converge(a)).toEqual([[0, 1, 2, 3]]);
  });
});

describe('a static member', () => {
  it('comes back to its partitions without a rebalance, and only once it has left', async () => {
    const { node, group, a, b } = setUp();
    a.settings = { instanceId: 'pod', serverAssignor: 'range' };
    const [share] = await converge(a, b);
    const successor = new TestConsumer(group, 'z', a.settings);
    expect((await successor.beat()).errorCode).toBe(ErrorCode.UnreleasedInstanceId);
    expect(await a.beat({ memberEpoch: -2 })).toMatchObject({ errorCode: 0, memberEpoch: -2 });
    await node.failOver();
    await converge(b, successor);
    expect([successor.indexes, successor.epoch, b.epoch]).toEqual([share, 3, 3]);
    expect((await a.beat({ memberEpoch: 3 })).errorCode).toBe(ErrorCode.FencedInstanceId);
    expect(await group.leave({ groupInstanceId: 'pod' }, { groupInstanceId: 'none' })).toEqual([
      0,
      ErrorCode.UnknownMemberId,
    ]);
    expect(await converge(b)).toEqual([[0, 1, 2, 3]]);
  });
});

describe('offsets', () => {
  it('are committed in an older epoch only for partitions that were held then', async () => {
    const { group, a, b } = setUp();
    await converge(a, b);
    const old = a.claim;
    await b.beat({ memberEpoch: -1 });
    await converge(a);
    await group.node.failOver();
    expect([await group.commit(old, 1, 0), await group.commit(old, 1, 3)]).toEqual([0, ErrorCode.StaleMemberEpoch]);
    expect(await group.commit(a.claim, 1, 3)).toBe(0);
    expect(await group.commit({ ...old, generationId: 9 }, 1)).toBe(ErrorCode.StaleMemberEpoch);
    expect(await group.commit(a.claim, 1, 0, 8)).toBe(ErrorCode.UnsupportedVersion);
    for (const claim of [NO_MEMBER, { ...old, memberId: 'b' }])
      expect(await group.commit(claim, 1)).toBe(ErrorCode.UnknownMemberId);
  });

  it.each([
    [null, -1, ErrorCode.None],
    ['a', 2, ErrorCode.None],
    ['a', 1, ErrorCode.StaleMemberEpoch],
    ['b', 2, ErrorCode.UnknownMemberId],
  ])('fetched by %s in epoch %i give error %i', async (memberId, memberEpoch, errorCode) => {
    const { node, group, a } = setUp();
    await a.beat();
    const pending = node.send(offsetFetch, OffsetFetch, { groups: [{ groupId: 'billing', memberId, memberEpoch }] });
    expect((await group.answer(pending)).groups).toMatchObject([{ errorCode }]);
  });

  it('of a matched topic expire only after the last member has gone, and the group with them', async () => {
    const { node, group, a } = setUp({ 'offsets.retention.minutes': 1, 'offsets.retention.check.interval.ms': 1000 });
    a.settings = { subscribedTopicNames: [], subscribedTopicRegex: 'ord.*' };
    await a.beat();
    await group.commit(a.claim, 5);
    for (const memberEpoch of [2, 2, -1]) {
      await node.clock.advance(40_000);
      await a.beat({ memberEpoch });
    }
    await node.clock.advance(59_000);
    await node.failOver();
    expect(await group.committed()).toBe(5);
    await node.clock.advance(2000);
    await node.failOver();
    expect([await group.committed(), (await describeConsumers(group)).errorCode]).toEqual([
      -1,
      ErrorCode.GroupIdNotFound,
    ]);
  });
});

describe('a heartbeat', () => {
  it.each([
    [{ groupId: ' ' }, ErrorCode.InvalidRequest, 'group id'],
    [{ memberId: '' }, ErrorCode.InvalidRequest, 'member id'],
    [{ instanceId: 'i'.repeat(1025) }, ErrorCode.InvalidRequest, 'instance id'],
    [{ rackId: '' }, ErrorCode.InvalidRequest, 'rack id'],
    [{ memberEpoch: -3 }, ErrorCode.InvalidRequest, 'epoch'],
    [{ memberEpoch: -2 }, ErrorCode.InvalidRequest, 'instance id'],
    [{ rebalanceTimeoutMs: -1 }, ErrorCode.InvalidRequest, 'timeout'],
    [{ topicPartitions: null }, ErrorCode.InvalidRequest, 'partitions'],
    [{ subscribedTopicNames: null }, ErrorCode.InvalidRequest, 'names or a pattern'],
    [{ subscribedTopicNames: Array<string>(5000).fill('t'.repeat(249)) }, ErrorCode.InvalidRequest, 'bytes'],
    [{ serverAssignor: 'constructor' }, ErrorCode.UnsupportedAssignor, 'uniform, range'],
    [{ subscribedTopicRegex: '(a)\\1' }, ErrorCode.InvalidRegularExpression, 'escape'],
    [{ subscribedTopicRegex: `(${'ab?'.repeat(99)}){1000}` }, ErrorCode.InvalidRegularExpression, 'repetitions'],
    [{ subscribedTopicRegex: `(?i)${'[B-\u{1e942}]'.repeat(5)}` }, ErrorCode.InvalidRegularExpression, 'Unicode'],
    [{ subscribedTopicRegex: `(?si:${'[B-\\x{1e942}]'.repeat(5)})` }, ErrorCode.InvalidRegularExpression, 'Unicode'],
    [{ subscribedTopicRegex: `[${'\\pL'.repeat(65)}]` }, ErrorCode.InvalidRegularExpression, 'Unicode'],
    [{ memberEpoch: 1 }, ErrorCode.GroupIdNotFound, 'not found'],
  ])('%# is refused with its cause, and creates no group', async (request, errorCode, cause) => {
    const { group, a } = setUp();
    const reply = await a.beat(request);
    expect([reply.errorCode, reply.errorMessage]).toEqual([errorCode, expect.stringContaining(cause)]);
    expect((await describeConsumers(group)).errorCode).toBe(ErrorCode.GroupIdNotFound);
  });

  it("follows its own group's configs", async () => {
    const { node, a } = setUp();
    const value = JSON.stringify({ 'consumer.session.timeout.ms': '7s', 'consumer.heartbeat.interval.ms': '300' });
    node.view.change([{ key: keys.groupConfig('default', 'billing'), value, revision: node.view.revision + 1 }]);
    const bystander = new TestConsumer(new TestGroup(node, 'other'), 'c');
    expect([await a.beat(), await bystander.beat()]).toMatchObject([
      { heartbeatIntervalMs: 300 },
      { heartbeatIntervalMs: 1000 },
    ]);
    await node.clock.advance(7000);
    expect([await a.beat(), await bystander.beat()]).toMatchObject([
      { errorCode: ErrorCode.UnknownMemberId },
      { errorCode: 0 },
    ]);
  });

  it('is given a member id in version 0, and no place in a full group', async () => {
    const { a, b } = setUp({ 'group.consumer.max.size': 1 });
    expect((await a.beat({ memberId: '' }, 0)).memberId).toHaveLength(22);
    expect((await b.beat()).errorCode).toBe(ErrorCode.GroupMaxSizeReached);
  });
});

it('tools see a consumer group under its own type', async () => {
  const { node, group, a } = setUp();
  await a.beat({ rackId: 'east' });
  await new TestGroup(node, 'old').form({});
  const listed = await group.answer(node.send(listGroups, ListGroups, { typesFilter: ['Consumer'] }));
  expect(listed.groups).toEqual([
    { groupId: 'billing', protocolType: 'consumer', groupState: 'Stable', groupType: 'consumer' },
  ]);
  expect(await group.describe(6)).toMatchObject({ errorCode: ErrorCode.GroupIdNotFound, groupState: 'Dead' });
  expect((await describeConsumers(new TestGroup(node, 'old'))).errorCode).toBe(ErrorCode.GroupIdNotFound);
  const assignment = { topicPartitions: [{ topicName: 'orders', partitions: [0, 1, 2, 3] }] };
  expect((await describeConsumers(group)).members).toMatchObject([
    {
      memberId: 'a',
      rackId: 'east',
      clientHost: '/127.0.0.1',
      memberType: 1,
      assignment,
      targetAssignment: assignment,
    },
  ]);
});
