import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { ListGroups } from '../wire/generated/list-groups.js';
import { OffsetFetch } from '../wire/generated/offset-fetch.js';
import { type Deployment, QUICK_GROUPS, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { describeGroup, Member } from './support/member.js';
import { commitOffset, fetchCommitted } from './support/requests.js';
import { first } from './support/values.js';

const told = (member: Member, errorCode: ErrorCode) =>
  waitFor(`a heartbeat to be answered with ${errorCode}`, async () => (await member.heartbeat()) === errorCode);

/** Takes a stable group of one through the rebalance that adds a second member. */
async function admit(leader: Member, newcomer: Member) {
  const joining = newcomer.join();
  await told(leader, ErrorCode.RebalanceInProgress);
  const joins = await Promise.all([leader.join(), joining]);
  const syncs = await Promise.all([
    newcomer.sync(),
    leader.sync([
      [leader, 'left'],
      [newcomer, 'right'],
    ]),
  ]);
  return { joins, assignments: syncs.map(({ assignment }) => String(assignment)).reverse() };
}

async function expectGroupSurvives({ probe }: Deployment, disrupt: (coordinatorId: number) => Promise<unknown>) {
  const of = await probe.createTopic(uniqueName('survives'));
  const groupId = uniqueName('survivors');
  const member = await (await Member.connect(probe, groupId)).settleAlone();
  expect(await member.commit(of, 42)).toBe(ErrorCode.None);

  await disrupt((await probe.coordinator(groupId)).nodeId);

  member.client = (await probe.coordinator(groupId)).client;
  expect(await probe.committedOffset(groupId, of)).toBe(42);
  expect(await member.heartbeat()).toBe(ErrorCode.None);
  expect(await member.commit(of, 1, member.generationId - 1)).toBe(ErrorCode.IllegalGeneration);
  expect(await member.commit(of, 43)).toBe(ErrorCode.None);
  expect(await describeGroup(probe, groupId)).toMatchObject({
    groupState: 'Stable',
    members: [{ memberId: member.memberId, memberAssignment: Buffer.from('everything') }],
  });
}

describe('on one node', () => {
  const deployment = useDeployment(1, { settings: QUICK_GROUPS });

  test('a new member is first given its id, from JoinGroup 4 on', async () => {
    const modern = await Member.connect(deployment.probe, uniqueName('group'));
    expect(await modern.joinOnce(4)).toMatchObject({
      errorCode: ErrorCode.MemberIdRequired,
      memberId: expect.stringMatching(/./),
    });
    expect(await modern.joinOnce(4)).toMatchObject({
      errorCode: ErrorCode.None,
      generationId: 1,
      leader: modern.memberId,
    });

    const old = await Member.connect(deployment.probe, uniqueName('group'));
    expect(await old.joinOnce(3)).toMatchObject({ errorCode: ErrorCode.None, generationId: 1 });
  });

  test('a second member starts a new generation, and the old one is fenced', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('fenced'));
    const groupId = uniqueName('group');
    const leader = await (await Member.connect(probe, groupId)).settleAlone();
    expect(await leader.commit(of, 5)).toBe(ErrorCode.None);

    const { joins, assignments } = await admit(leader, await Member.connect(probe, groupId));
    expect(joins.map(({ generationId, members }) => [generationId, members.length])).toEqual([
      [2, 2],
      [2, 0],
    ]);
    expect(assignments).toEqual(['left', 'right']);

    leader.generationId = 1;
    expect(await leader.commit(of, 9)).toBe(ErrorCode.IllegalGeneration);
    expect(await leader.heartbeat()).toBe(ErrorCode.IllegalGeneration);
    expect((await leader.sync()).errorCode).toBe(ErrorCode.IllegalGeneration);
    expect(await commitOffset(leader.client, groupId, of, 9), 'from outside').toBe(ErrorCode.UnknownMemberId);
    expect(await probe.committedOffset(groupId, of)).toBe(5);
  });

  test('a member that falls silent is removed, and can no longer commit', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('expired'));
    const groupId = uniqueName('group');
    const steady = await (await Member.connect(probe, groupId)).settleAlone();
    const silent = await Member.connect(probe, groupId, { sessionTimeoutMs: 1500 });
    await admit(steady, silent);

    await told(steady, ErrorCode.RebalanceInProgress);
    expect((await steady.join()).members.map(({ memberId }) => memberId)).toEqual([steady.memberId]);
    expect(await silent.commit(of, 1)).toBe(ErrorCode.UnknownMemberId);
  });

  test('a member that does not rejoin in time is left behind', async () => {
    const groupId = uniqueName('group');
    const connect = () => Member.connect(deployment.probe, groupId, { rebalanceTimeoutMs: 1500 });
    const laggard = await (await connect()).settleAlone();
    const newcomer = await connect();

    expect(await newcomer.join()).toMatchObject({
      leader: newcomer.memberId,
      members: [{ memberId: newcomer.memberId }],
    });
    expect(await laggard.heartbeat()).toBe(ErrorCode.UnknownMemberId);
  });

  test('a static member that returns keeps its assignment and generation, and fences its former self', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('static'));
    const groupId = uniqueName('group');
    const connect = () => Member.connect(probe, groupId, { groupInstanceId: 'instance' });
    const former = await (await connect()).settleAlone();

    const returned = await connect();
    expect(await returned.joinOnce()).toMatchObject({ errorCode: ErrorCode.None, generationId: former.generationId });
    expect(String((await returned.sync()).assignment)).toBe('everything');
    expect(await former.heartbeat()).toBe(ErrorCode.FencedInstanceId);
    expect(await former.commit(of, 1)).toBe(ErrorCode.FencedInstanceId);
  });

  test.each([
    [
      'no protocol in common',
      { protocols: [{ name: 'other', metadata: Buffer.alloc(0) }] },
      ErrorCode.InconsistentGroupProtocol,
    ],
    ['another protocol type', { protocolType: 'connect' }, ErrorCode.InconsistentGroupProtocol],
    ['too short a session', { sessionTimeoutMs: 1 }, ErrorCode.InvalidSessionTimeout],
    ['an invented member id', { memberId: 'invented' }, ErrorCode.UnknownMemberId],
    ['an empty group id', { groupId: '' }, ErrorCode.InvalidGroupId],
  ])('a join with %s is refused, and disturbs nobody', async (_, overrides, errorCode) => {
    const groupId = uniqueName('group');
    const resident = await (await Member.connect(deployment.probe, groupId)).settleAlone();

    expect((await (await Member.connect(deployment.probe, groupId, overrides)).join()).errorCode).toBe(errorCode);
    expect(await resident.heartbeat()).toBe(ErrorCode.None);
  });

  test('a group that everyone has left is Empty, is still listed, and keeps its offsets', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('left'));
    const groupId = uniqueName('group');
    const member = await (await Member.connect(probe, groupId)).settleAlone();
    await member.commit(of, 7);
    expect(await member.leave()).toBe(ErrorCode.None);

    const listed = async (state: string) =>
      (await member.client.send(ListGroups, 4, { statesFilter: [state] })).groups.map((group) => group.groupId);
    expect(await describeGroup(probe, groupId)).toMatchObject({
      errorCode: ErrorCode.None,
      groupState: 'Empty',
      members: [],
    });
    expect(await listed('Empty')).toContain(groupId);
    expect(await listed('Stable')).not.toContain(groupId);
    const everything = await member.client.send(OffsetFetch, 7, { groupId, topics: null });
    expect(everything.topics).toMatchObject([
      { name: of.topic, partitions: [{ partitionIndex: 0, committedOffset: 7 }] },
    ]);
  });

  test('an unknown group is Dead to old clients and not found to new ones', async () => {
    expect(await describeGroup(deployment.probe, 'unknown', 5)).toMatchObject({
      errorCode: ErrorCode.None,
      groupState: 'Dead',
    });
    expect(await describeGroup(deployment.probe, 'unknown', 6)).toMatchObject({ errorCode: ErrorCode.GroupIdNotFound });
  });

  test('a commit keeps its metadata, and one that is too large or for no partition changes nothing', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('metadata'));
    const groupId = uniqueName('group');
    const { client } = await probe.coordinator(groupId);
    expect(await fetchCommitted(client, groupId, of)).toMatchObject({ errorCode: ErrorCode.None, offset: -1 });

    expect(await commitOffset(client, groupId, of, 3, { metadata: 'näme' })).toBe(ErrorCode.None);
    expect(await commitOffset(client, groupId, of, 4, { metadata: 'x'.repeat(4097) })).toBe(
      ErrorCode.OffsetMetadataTooLarge,
    );
    expect(await commitOffset(client, groupId, { ...of, partition: 1 }, 5)).toBe(ErrorCode.UnknownTopicOrPartition);
    expect(await fetchCommitted(client, groupId, of)).toEqual({
      errorCode: ErrorCode.None,
      offset: 3,
      metadata: 'näme',
    });
  });

  test('a group keeps its members, generation and offsets through kill -9', () =>
    expectGroupSurvives(deployment, () => deployment.node(0).restart()));
});

describe('on three nodes', () => {
  const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });

  test('only the coordinator answers for a group', async () => {
    const { probe } = deployment;
    const of = await probe.createTopic(uniqueName('elsewhere'));
    const member = await Member.connect(probe, 'elsewhere');
    member.client = await probe.connect(
      first(deployment.othersThan(deployment.node((await probe.coordinator('elsewhere')).nodeId))).nodeId,
    );

    expect((await member.join()).errorCode).toBe(ErrorCode.NotCoordinator);
    expect(await commitOffset(member.client, 'elsewhere', of, 1)).toBe(ErrorCode.NotCoordinator);
    expect((await fetchCommitted(member.client, 'elsewhere', of)).errorCode).toBe(ErrorCode.NotCoordinator);
  });

  test("a group keeps its members, generation and offsets through its coordinator's death", () =>
    expectGroupSurvives(deployment, (nodeId) => deployment.node(nodeId).kill()));
});
