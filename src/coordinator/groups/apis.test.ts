import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { DescribeGroups } from '../../../wire/generated/describe-groups.js';
import { FindCoordinator } from '../../../wire/generated/find-coordinator.js';
import { LeaveGroup } from '../../../wire/generated/leave-group.js';
import { ListGroups, type ListGroupsRequestInput } from '../../../wire/generated/list-groups.js';
import { describeGroups } from '../../kafka/apis/describe-groups.js';
import { findCoordinator } from '../../kafka/apis/find-coordinator.js';
import { leaveGroup } from '../../kafka/apis/leave-group.js';
import { listGroups } from '../../kafka/apis/list-groups.js';
import { NO_MEMBER, SESSION_MS, TestGroup } from '../testing/test-group.js';
import { TestNode, THIS_NODE } from '../testing/test-node.js';
import { REQUEST_GROUPS_MAX } from './limits.js';
import { partitionOfGroup } from './partitioner.js';

async function list(group: TestGroup, request: ListGroupsRequestInput, tenant?: string): Promise<string[]> {
  const { groups } = await group.answer(group.node.send(listGroups, ListGroups, request, { tenant }));
  return groups.map(({ groupId }) => groupId);
}

describe('FindCoordinator', () => {
  const found = { errorCode: 0, errorMessage: null, nodeId: 0, host: '127.0.0.1', port: 19_092 };

  it('answers one key or many', async () => {
    const group = new TestGroup(new TestNode());
    const one = group.node.send(findCoordinator, FindCoordinator, { key: 'a' }, { version: 3 });
    const many = group.node.send(findCoordinator, FindCoordinator, { coordinatorKeys: ['a', 'g'.repeat(1025)] });
    expect(await group.answer(one)).toMatchObject(found);
    expect(many.value?.coordinators).toMatchObject([
      { key: 'a', ...found },
      { errorCode: ErrorCode.InvalidGroupId, nodeId: -1 },
    ]);
  });

  it('waits a moment for a leader', async () => {
    const node = new TestNode();
    node.leader = undefined;
    const find = () => node.send(findCoordinator, FindCoordinator, { key: 'a' }, { version: 2 });
    const unlucky = find();
    await node.clock.advance(2000);
    const lucky = find();
    await node.clock.advance(1000);
    node.leader = THIS_NODE;
    node.view.change([]);
    await node.clock.settle();
    expect(unlucky.value?.errorCode).toBe(ErrorCode.CoordinatorNotAvailable);
    expect(lucky.value).toMatchObject(found);
  });

  it.each([
    [9, ErrorCode.InvalidRequest, 'This broker does not support key type 9.'],
    [2, ErrorCode.InvalidRequest, 'This broker does not support share groups.'],
  ])('refuses key type %i for good', async (keyType, errorCode, errorMessage) => {
    const group = new TestGroup(new TestNode());
    const reply = group.node.send(findCoordinator, FindCoordinator, { keyType, coordinatorKeys: ['a'] });
    expect((await group.answer(reply)).coordinators).toMatchObject([{ errorCode, errorMessage }]);
  });

  it('rests on a hash that never changes', () => {
    expect(partitionOfGroup({ tenant: 'default', groupId: 'billing' }, 2 ** 32)).toBe(0xf3ff7372);
  });
});

describe('DescribeGroups and ListGroups', () => {
  it('show members, and their data only while the group is stable', async () => {
    const group = new TestGroup(new TestNode());
    const [{ memberId }] = await group.form({ groupInstanceId: 'a' });
    const member = { memberId, groupInstanceId: 'a', clientId: 'app', clientHost: '/127.0.0.1' };
    expect(await group.describe()).toMatchObject({
      groupState: 'Stable',
      protocolType: 'consumer',
      protocolData: 'range',
      authorizedOperations: -(2 ** 31),
      members: [{ ...member, memberMetadata: Buffer.from('for range'), memberAssignment: Buffer.from('share 0') }],
    });
    expect(await group.node.metrics.render()).toContain('quorate_group_rebalances_total{tenant="default"} 1');
    group.sendJoin();
    const { groupState, protocolData, members } = await group.describe();
    expect([groupState, protocolData, String(members[0]?.memberAssignment)]).toEqual([
      'PreparingRebalance',
      '',
      'share 0',
    ]);
  });

  it('call a missing group dead, and from version 6 an error', async () => {
    const group = new TestGroup(new TestNode());
    expect(await group.describe(5)).toMatchObject({ groupState: 'Dead', errorCode: ErrorCode.None });
    expect(await group.describe(6)).toMatchObject({ groupState: 'Dead', errorCode: ErrorCode.GroupIdNotFound });
  });

  it('refuse a request that names too many groups', async () => {
    const group = new TestGroup(new TestNode());
    const groups = Array<string>(REQUEST_GROUPS_MAX + 1).fill('a');
    const reply = await group.answer(group.node.send(describeGroups, DescribeGroups, { groups }));
    expect(reply.groups).toMatchObject([{ errorCode: ErrorCode.InvalidRequest }]);
  });

  it('filter by state and type', async () => {
    const group = new TestGroup(new TestNode());
    await group.form({});
    await new TestGroup(group.node, 'idle').commit(NO_MEMBER, 1);
    expect(await list(group, {})).toEqual(['billing', 'idle']);
    expect(await list(group, { statesFilter: ['EMPTY'], typesFilter: ['Classic'] })).toEqual(['idle']);
    expect(await list(group, { typesFilter: ['consumer'] })).toEqual([]);
  });
});

describe('older versions', () => {
  it("put a leaver's error at the top", async () => {
    const group = new TestGroup(new TestNode());
    const [{ memberId }] = await group.form({});
    const leave = () => group.node.send(leaveGroup, LeaveGroup, { groupId: 'billing', memberId }, { version: 1 });
    expect((await group.answer(leave())).errorCode).toBe(ErrorCode.None);
    expect((await group.answer(leave())).errorCode).toBe(ErrorCode.UnknownMemberId);
  });

  it('use the session timeout for rebalances', async () => {
    const group = new TestGroup(new TestNode());
    const stuck = await group.join({}, 0);
    await group.sync(stuck);
    const waiting = group.sendJoin({}, 0);
    await group.keepAlive(SESSION_MS - 1, stuck);
    expect(waiting.value).toBeUndefined();
    await group.node.clock.advance(1);
    expect(waiting.value?.generationId).toBe(2);
  });
});

describe('tenants', () => {
  it('share nothing under the same group id', async () => {
    const ours = new TestGroup(new TestNode());
    const theirs = new TestGroup(ours.node, ours.groupId, { tenant: 'other' });
    const [member] = await ours.form({});
    await ours.commit(member, 5);
    expect(await theirs.commit(NO_MEMBER, 1)).toBe(ErrorCode.UnknownTopicOrPartition);
    ours.node.createTopic('orders', 1, 'other');
    expect(await theirs.committed()).toBe(-1);
    expect(await theirs.heartbeat(member)).toBe(ErrorCode.UnknownMemberId);
    expect(await list(ours, {}, 'other')).toEqual([]);
  });
});
