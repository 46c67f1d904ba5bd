import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { Heartbeat } from '../../../../wire/generated/heartbeat.js';
import { JoinGroup } from '../../../../wire/generated/join-group.js';
import { LeaveGroup } from '../../../../wire/generated/leave-group.js';
import { ListGroups } from '../../../../wire/generated/list-groups.js';
import { SyncGroup } from '../../../../wire/generated/sync-group.js';
import { range } from '../../../support/values.js';
import { story } from '../session.js';
import { ClassicMember, protocols } from './classic-member.js';

const MEMBER_APIS = [JoinGroup, SyncGroup, Heartbeat, LeaveGroup];

export const GROUP_STORIES = [
  story('A group goes through its states', [...MEMBER_APIS, DescribeGroups, ListGroups], async (s) => {
    const groupId = s.name('g');
    const look = async (label: string) => {
      await s.send(label, DescribeGroups, { groups: [groupId], includeAuthorizedOperations: true });
      await s.send(label, ListGroups, {});
    };
    const [a, b] = [new ClassicMember(s, groupId, 'a'), new ClassicMember(s, groupId, 'b')];
    await look('before it exists');
    await a.enter('first');
    await look('completing');
    await a.heartbeat('completing');
    await a.join('again while completing');
    await a.sync('as leader', [a]);
    await a.sync('again');
    await a.heartbeat('stable');
    await look('stable');

    const entering = b.enter('second', { protocols: protocols('sticky', 'range') });
    await a.untilRebalancing();
    await look('preparing');
    await a.sync('preparing');
    await Promise.all([a.join('to admit the second'), entering]);
    await look('completing again');
    await Promise.all([b.sync('as follower'), a.sync('leaving out the follower', [a])]);
    await b.join('a follower, unchanged', { protocols: protocols('sticky', 'range') });
    await a.heartbeat('after the follower rejoined');
    await look('with two members');

    await a.leave('the leader');
    await a.heartbeat('after leaving');
    await b.heartbeat('after the leader left');
    await b.join('alone');
    await b.sync('alone', [b]);
    await b.join('a leader, unchanged');
    await b.leave('the last');
    await b.leave('again');
    await b.heartbeat('empty');
    await b.sync('empty');
    await look('empty');
    await new ClassicMember(s, groupId, 'c').enter('with another type', { protocolType: 'connect' });
  }),

  story('A group refuses strangers, stale members and misfits', MEMBER_APIS, async (s) => {
    const groupId = s.name('g');
    const member = new ClassicMember(s, groupId, 'a');
    await member.enter('first');
    await member.sync('another type', [], { protocolType: 'other' });
    await member.sync('another protocol', [], { protocolName: 'other' });
    await member.sync('as leader', [member]);
    const claims = {
      'unknown member': { memberId: 'stranger' },
      'unknown group': { groupId: s.name('missing') },
      'empty group id': { groupId: '' },
      'unknown instance': { groupInstanceId: 'nobody', memberId: 'stranger' },
    };
    for (const [label, claim] of Object.entries(claims)) {
      await new ClassicMember(s, groupId, 'x').join(label, { memberId: 'stranger', ...claim });
      await member.sync(label, [], claim);
      await member.heartbeat(label, claim);
      await member.leave(label, claim);
    }
    for (const generationId of [0, 2, -1]) {
      await member.sync(`generation ${generationId}`, [], { generationId });
      await member.heartbeat(`generation ${generationId}`, { generationId });
    }
    await member.heartbeat('empty member id', { memberId: '' });
    await member.leave('empty member id', { memberId: '' });
    const misfits = {
      'too short a session': { sessionTimeoutMs: 1 },
      'too long a session': { sessionTimeoutMs: 2 ** 31 - 1 },
      'no protocols': { protocols: [] },
      'no protocol type': { protocolType: '' },
    };
    for (const [label, misfit] of Object.entries(misfits)) {
      await new ClassicMember(s, groupId, 'x').join(label, misfit);
      await new ClassicMember(s, s.name('new'), 'x').join(`${label}, in a new group`, misfit);
    }
    await new ClassicMember(s, groupId, 'x').join('another type', { protocolType: 'other' });
    await new ClassicMember(s, groupId, 'x').join('no protocol in common', { protocols: protocols('other') });
    await member.heartbeat('undisturbed');
    if (s.versionOf(LeaveGroup) < 3) return;
    await s.send('no members', LeaveGroup, { groupId });
    const { memberId } = member;
    await s.send('a member twice', LeaveGroup, {
      groupId,
      members: [{ memberId }, { memberId: 'stranger' }, { memberId }],
    });
  }),

  story('A member that has only its id counts towards nothing', [JoinGroup], async (s) => {
    if (s.versionOf(JoinGroup) < 4) return;
    const member = new ClassicMember(s, s.name('g'), 'a');
    await member.join('for an id');
    await s.send('pending', DescribeGroups, { groups: [member.groupId] });
    await member.heartbeat('pending');
    await member.leave('pending');
    await member.join('after leaving');
  }),

  story('A full group refuses one more', [JoinGroup], async (s) => {
    const members = ['a', 'b', 'c'].map((name) => new ClassicMember(s, s.name('g'), name));
    const present: ClassicMember[] = [];
    for (const member of members) {
      const entering = member.enter(`as ${member.name}`);
      await present[0]?.untilRebalancing();
      await Promise.all([...present.map((other) => other.join(`to admit ${member.name}`)), entering]);
      present.push(member);
    }
    await new ClassicMember(s, s.name('g'), 'd').enter('one too many');
  }),

  story('Names and metadata have limits', [], async (s) => {
    await new ClassicMember(s, s.name('').padEnd(1024, 'g'), 'a').enter('the longest group id');
    await new ClassicMember(s, s.name('').padEnd(1025, 'g'), 'b').join('too long a group id');
    const many = protocols(...range(33).map((index) => `p${index}`));
    await new ClassicMember(s, s.name('many'), 'c').join('too many protocols', { protocols: many });
  }),

  story('A silent member is removed', [JoinGroup], async (s) => {
    const member = new ClassicMember(s, s.name('g'), 'a');
    await member.enter('first');
    await member.join('with a short session', { sessionTimeoutMs: 100, protocols: protocols('other', 'range') });
    await s.until(
      'expired',
      DescribeGroups,
      { groups: [member.groupId] },
      ({ groups }) => groups[0]?.groupState === 'Empty',
    );
    await member.heartbeat('expired');
  }),

  story('A static member restarts without a rebalance', [...MEMBER_APIS, DescribeGroups], async (s) => {
    if (s.versionOf(JoinGroup) < 5 || MEMBER_APIS.some((api) => s.versionOf(api) < 3)) return;
    const groupId = s.name('g');
    const [old, next] = [new ClassicMember(s, groupId, 'old', 'one'), new ClassicMember(s, groupId, 'next', 'one')];
    await old.join('first');
    await old.sync('first', [old]);
    await next.join('restarted');
    await next.sync('restarted');
    await s.send('restarted', DescribeGroups, { groups: [groupId] });
    await old.heartbeat('fenced');
    await old.sync('fenced');
    await old.leave('fenced');
    await old.join('fenced');
    await next.heartbeat('without its instance id', { groupInstanceId: null });
    await next.heartbeat('with another instance id', { groupInstanceId: 'two' });
    await next.leave('by instance id', { memberId: '' });
    await next.heartbeat('removed');
  }),

  story('Groups are described and filtered', [DescribeGroups, ListGroups], async (s) => {
    const member = new ClassicMember(s, s.name('g'), 'a');
    await member.enter('first');
    await member.sync('first', [member]);
    await s.send('known and unknown', DescribeGroups, { groups: [member.groupId, s.name('missing')] });
    await s.send('empty group id', DescribeGroups, { groups: [''] });
    await s.send('a group twice', DescribeGroups, { groups: [member.groupId, member.groupId] });
    await s.send('no groups', DescribeGroups, {});
    for (const state of ['Stable', 'sTABLE', ' stable ', 'Empty', 'nonsense', ''])
      await s.send(`state "${state}"`, ListGroups, { statesFilter: [state] });
    for (const type of ['classic', 'CLASSIC', ' classic ', 'consumer', 'nonsense'])
      await s.send(`type "${type}"`, ListGroups, { typesFilter: [type] });
  }),
];
