import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import { Deadline } from '../deadline.js';
import { Parked } from '../state-machine.js';
import type { Group } from './group.js';
import {
  clientLabel,
  fitsIdLimit,
  GROUP_RECORDS_BYTES_MAX,
  MEMBER_METADATA_BYTES_MAX,
  MEMBER_PROTOCOLS_MAX,
  PENDING_MEMBERS_MAX,
} from './limits.js';
import { type JoinReply, joinRefusal, type JoinRequest } from './messages.js';
import { completeJoinIfAllPresent, rebalance } from './rebalance.js';
import { type MemberProfile, ownCopy, type Protocol } from './records.js';
import type { Member } from './roster.js';
import { addMember } from './session.js';

/** How long a member may wait for its first generation. Kafka's figure. */
const NEW_MEMBER_TIMEOUT_MS = 300_000;

export type JoinOutcome = JoinReply | Parked<JoinReply>;

/** What can be said against a request without looking at its group. */
export function checkJoin(request: JoinRequest, settings: Settings): ErrorCode {
  const { sessionTimeoutMs, protocolType, protocols, groupInstanceId } = request;
  if (sessionTimeoutMs < settings['group.min.session.timeout.ms']) return ErrorCode.InvalidSessionTimeout;
  if (sessionTimeoutMs > settings['group.max.session.timeout.ms']) return ErrorCode.InvalidSessionTimeout;
  if (protocolType === '' || protocols.length === 0) return ErrorCode.InconsistentGroupProtocol;
  if (protocols.length > MEMBER_PROTOCOLS_MAX) return ErrorCode.InvalidRequest;
  const names = [protocolType, groupInstanceId ?? '', ...protocols.map(({ name }) => name)];
  if (!names.every(fitsIdLimit)) return ErrorCode.InvalidRequest;
  const metadataBytes = protocols.reduce((sum, { metadata }) => sum + metadata.length, 0);
  return metadataBytes > MEMBER_METADATA_BYTES_MAX ? ErrorCode.MessageTooLarge : ErrorCode.None;
}

/** Takes a request that has passed `checkJoin`. */
export function join(group: Group, request: JoinRequest): JoinOutcome {
  const { memberId, groupInstanceId } = request;
  const known = memberId === '' ? group.members.instance(groupInstanceId) : group.members.get(memberId);
  if (!hasRoomFor(group, known)) {
    const member = group.members.get(memberId);
    if (member !== undefined) group.remove(member);
    group.forgetPending(memberId);
    completeJoinIfAllPresent(group);
    return joinRefusal(ErrorCode.GroupMaxSizeReached, '');
  }
  if (!sharesProtocol(group, request)) return joinRefusal(ErrorCode.InconsistentGroupProtocol, memberId);

  const profile = profileOf(request);
  const joinerId = memberId || `${groupInstanceId ?? profile.clientId}-${group.context.newUuid()}`;
  if (group.members.bytesWith(joinerId, profile, known) > GROUP_RECORDS_BYTES_MAX) {
    group.forgetPending(memberId);
    completeJoinIfAllPresent(group);
    return joinRefusal(ErrorCode.GroupMaxSizeReached, memberId);
  }
  if (memberId === '') {
    if (known !== undefined) return replaceStaticMember(group, known, joinerId, profile, request.canSkipAssignment);
    if (groupInstanceId === null && request.asksForMemberId) return offerMemberId(group, joinerId, profile);
    return admit(group, joinerId, profile, request.protocolType);
  }
  if (groupInstanceId === null && group.forgetPending(memberId)) {
    return admit(group, memberId, profile, request.protocolType);
  }
  const member = group.members.identify(request);
  return typeof member === 'number' ? joinRefusal(member, memberId) : rejoin(group, member, profile);
}

/** During a rebalance only those who have joined count, so that a lowered limit sheds the last to arrive. */
function hasRoomFor({ state, members, context }: Group, known: Member | undefined): boolean {
  const sizeMax = context.settings['group.max.size'];
  if (state !== 'PreparingRebalance') return known !== undefined || members.size < sizeMax;
  return (known !== undefined && members.joining.has(known)) || members.joining.size < sizeMax;
}

function sharesProtocol(group: Group, { protocolType, protocols }: JoinRequest): boolean {
  if (group.state === 'Empty') return true;
  return protocolType === group.protocolType && protocols.some((protocol) => group.members.allSupport(protocol));
}

function profileOf(request: JoinRequest): MemberProfile {
  const { groupInstanceId, clientHost, sessionTimeoutMs, protocols } = request;
  return {
    groupInstanceId,
    clientId: clientLabel(request.clientId),
    clientHost,
    sessionTimeoutMs,
    // The first version of the request has one timeout for both.
    rebalanceTimeoutMs: request.rebalanceTimeoutMs < 0 ? sessionTimeoutMs : request.rebalanceTimeoutMs,
    protocols: protocols
      .filter(({ name }, index) => protocols.findIndex((other) => other.name === name) === index)
      .map(({ name, metadata }) => ({ name, metadata: ownCopy(metadata) })),
  };
}

/** A client that learns its id before it waits can retry without leaving a member behind each time. */
function offerMemberId(group: Group, memberId: string, profile: MemberProfile): JoinReply {
  if (group.pending.size >= PENDING_MEMBERS_MAX) return joinRefusal(ErrorCode.CoordinatorNotAvailable, '');
  const deadline = new Deadline(group.context, () => {
    group.forgetPending(memberId);
    completeJoinIfAllPresent(group);
  });
  deadline.set(profile.sessionTimeoutMs);
  group.pending.set(memberId, deadline);
  return joinRefusal(ErrorCode.MemberIdRequired, memberId);
}

function admit(group: Group, memberId: string, profile: MemberProfile, protocolType: string): JoinOutcome {
  group.protocolType = protocolType;
  if (group.gathering !== undefined) group.gathering.sawNewMember = true;
  const member = addMember(group, memberId, profile);
  member.isNew = true;
  member.session.set(NEW_MEMBER_TIMEOUT_MS);
  return awaitRebalance(group, member);
}

function rejoin(group: Group, member: Member, offered: MemberProfile): JoinOutcome {
  const { profile } = member;
  const { protocols, sessionTimeoutMs, rebalanceTimeoutMs } = offered;
  const hasSameProtocols = listsMatch(profile.protocols, protocols, (a, b) => a.metadata.equals(b.metadata));
  // The leader of a stable group rejoins to ask for a rebalance. Anyone else with nothing new missed a reply.
  const leaderAsks = group.state === 'Stable' && member.memberId === group.leaderId;
  if (hasSameProtocols && !leaderAsks && group.state !== 'PreparingRebalance') return group.joinReply(member.memberId);

  const hasSameTimeouts =
    sessionTimeoutMs === profile.sessionTimeoutMs && rebalanceTimeoutMs === profile.rebalanceTimeoutMs;
  if (!hasSameProtocols || !hasSameTimeouts) {
    group.members.update(member, { ...profile, protocols, sessionTimeoutMs, rebalanceTimeoutMs });
  }
  return awaitRebalance(group, member);
}

/** A restarted static member takes over from its last incarnation, in a stable group without a rebalance. */
function replaceStaticMember(
  group: Group,
  old: Member,
  memberId: string,
  profile: MemberProfile,
  canSkipAssignment: boolean,
): JoinOutcome {
  const wasLeader = old.memberId === group.leaderId;
  group.remove(old, ErrorCode.FencedInstanceId);
  const member = addMember(group, memberId, profile);
  if (wasLeader) group.leaderId = memberId;
  group.renewSession(member);
  // While the rebalance is completing, the leader is assigning to the old id, so it has to start again.
  const keepsGeneration =
    group.state === 'Stable' &&
    (listsMatch(old.profile.protocols, profile.protocols, () => true) ||
      group.members.electProtocol() === group.protocolName);
  if (!keepsGeneration) return awaitRebalance(group, member);

  group.storeMember(member);
  group.assign(member, old.assignment);
  if (group.members.unsynced.size === 0) group.cancelPhaseTimeout();
  if (!wasLeader) return group.joinReply(memberId);
  group.storeHeader();
  // An older client would compute an assignment that nobody receives, so it is not told that it leads.
  if (!canSkipAssignment) return group.joinReply(memberId, old.memberId);
  return { ...group.joinReply(memberId), skipAssignment: true };
}

function awaitRebalance(group: Group, member: Member): Parked<JoinReply> {
  const parked = new Parked<JoinReply>();
  // An earlier request from the same member would otherwise block its connection for good.
  group.members.joining.get(member)?.answer(joinRefusal(ErrorCode.RebalanceInProgress, member.memberId));
  group.members.joining.set(member, parked);
  rebalance(group, member.isNew ? 'member_joined' : 'member_rejoined');
  return parked;
}

/** The same names in the same order, each pair also passing `agree`. */
function listsMatch(
  first: readonly Protocol[],
  second: readonly Protocol[],
  agree: (a: Protocol, b: Protocol) => boolean,
): boolean {
  if (first.length !== second.length) return false;
  return first.every((protocol, index) => {
    const other = second[index];
    return other?.name === protocol.name && agree(protocol, other);
  });
}
