// How members stay and go: sessions, heartbeats, leaving, and carrying on under a new coordinator.
import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { Deadline } from '../deadline.js';
import { Group, type GroupContext } from './group.js';
import type { LeaveReply, MemberClaim, MemberIdentity } from './messages.js';
import { awaitJoins, awaitSyncs, completeJoinIfAllPresent, rebalance } from './rebalance.js';
import type { MemberProfile } from './records.js';
import type { Member } from './roster.js';
import type { StoredGroup } from './store.js';

/** Adds a member. The caller starts its session. */
export function addMember(group: Group, memberId: string, profile: MemberProfile): Member {
  const session = new Deadline(group.context, () => {
    // A member that waits for us cannot heartbeat, and its session restarts with the answer. A new one is not
    // excused, because a client that gave up and joined again would leave it behind for ever.
    if (!member.isNew && (group.members.joining.has(member) || group.members.syncing.has(member))) return;
    group.context.events.memberExpired(group.key, memberId, 'session');
    group.remove(member);
    rebalance(group, 'member_expired');
  });
  const member: Member = {
    memberId,
    session,
    profile,
    storedProfile: undefined,
    assignment: EMPTY_BYTES,
    isNew: false,
  };
  group.members.add(member);
  return member;
}

export function heartbeat(group: Group | undefined, claim: MemberClaim): ErrorCode {
  if (group === undefined) return ErrorCode.UnknownMemberId;
  const member = group.validate(claim);
  if (typeof member === 'number') return member;
  group.renewSession(member);
  return group.state === 'PreparingRebalance' ? ErrorCode.RebalanceInProgress : ErrorCode.None;
}

export function leave(group: Group | undefined, leavers: readonly MemberIdentity[]): LeaveReply {
  const sizeBefore = group?.members.size;
  const members = leavers.map((leaver) => ({
    memberId: leaver.memberId,
    groupInstanceId: leaver.groupInstanceId,
    errorCode: group === undefined ? ErrorCode.UnknownMemberId : removeLeaver(group, leaver),
  }));
  if (group !== undefined) {
    if (group.members.size === sizeBefore) completeJoinIfAllPresent(group);
    else rebalance(group, 'member_left');
  }
  return { errorCode: ErrorCode.None, members };
}

function removeLeaver(group: Group, leaver: MemberIdentity): ErrorCode {
  if (group.forgetPending(leaver.memberId)) return ErrorCode.None;
  const member = group.members.identifyLeaver(leaver);
  if (typeof member === 'number') return member;
  group.remove(member);
  return ErrorCode.None;
}

/** Resumes a group in the phase where the last coordinator left it, with every timeout starting afresh. */
export function restoreGroup(stored: StoredGroup, context: GroupContext): Group {
  const group = new Group(stored.key, context);
  const { header } = stored;
  // A group that has never had members is as old as its offsets.
  group.changedAtMs = header?.changedAtMs ?? 0;
  if (header === null) return group;
  group.generationId = header.generationId;
  group.protocolType = header.protocolType;
  if (stored.members.size === 0) return group;
  group.state = header.state;
  group.protocolName = header.protocolName;
  group.leaderId = header.leaderId;
  for (const [memberId, profile] of stored.members) {
    const member = addMember(group, memberId, profile);
    member.storedProfile = profile;
    member.assignment = stored.assignments.get(memberId) ?? EMPTY_BYTES;
    group.renewSession(member);
  }
  if (group.state === 'PreparingRebalance') awaitJoins(group);
  if (group.state === 'CompletingRebalance') awaitSyncs(group);
  return group;
}
