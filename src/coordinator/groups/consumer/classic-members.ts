// Members that still speak the classic protocol, in a group that is being upgraded. The coordinator stands in for
// their leader: a join is answered at once, the generation is the member's epoch, and a sync brings its holding.
import {
  CONSUMER_PROTOCOL_TYPE,
  type EmbeddedSubscription,
  type NamedPartitions,
  readSubscription,
  writeAssignment,
} from '../../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../../wire/errors.js';
import { clientLabel, fitsIdLimit } from '../limits.js';
import {
  type JoinReply,
  joinRefusal,
  type JoinRequest,
  type LeaveReply,
  type MemberClaim,
  type MemberIdentity,
  syncRefusal,
  type SyncReply,
  type SyncRequest,
} from '../messages.js';
import type { MemberProfile } from '../records.js';
import type { ConsumerGroup } from './group.js';
import { listPartitions, type PartitionSet, partitionSetOf } from './partitions.js';
import { canTakeMore, reconcile } from './reconcile.js';
import { type ConsumerProfile, subscriptionOf } from './records.js';
import type { Consumer } from './roster.js';

/** Takes a request that has passed `checkJoin`. */
export function classicJoin(group: ConsumerGroup, request: JoinRequest): JoinReply {
  const { groupInstanceId, protocolType } = request;
  const [protocol] = request.protocols;
  const embedded = protocol && protocolType === CONSUMER_PROTOCOL_TYPE && readSubscription(protocol.metadata);
  if (!embedded) return joinRefusal(ErrorCode.InconsistentGroupProtocol, request.memberId);
  const memberId = request.memberId || group.context.newUuid();
  if (request.memberId === '' && groupInstanceId === null && request.asksForMemberId) {
    return joinRefusal(ErrorCode.MemberIdRequired, memberId);
  }
  const known = findJoiner(group, request);
  if (typeof known === 'number') return joinRefusal(known, request.memberId);

  const profile = classicProfile(request, protocol.name, embedded);
  const interest = group.members.interests.find(profile.subscription);
  if (!group.hasRoomFor(known, memberId, interest)) return joinRefusal(ErrorCode.GroupMaxSizeReached, '');
  const member = group.admit(known, memberId, profile, interest);
  group.renewSession(member);
  group.planner.followTopics();
  // A view that lags cannot tell which of the group's topics the member names.
  const isLagging = group.context.view.revision < group.topicRevision;
  const owned = isLagging ? undefined : partitionsByTopicId(group, embedded.ownedPartitions);
  reconcile(group, member, owned, member.holding.epoch);
  group.waitFor(member);
  const generationId = member.holding.epoch;
  return { ...joinRefusal(ErrorCode.None, memberId), generationId, protocolType, protocolName: protocol.name };
}

/** Ids are handed out without being remembered, so a dynamic member that we do not know is a new one. */
function findJoiner({ members }: ConsumerGroup, request: JoinRequest): Consumer | ErrorCode | undefined {
  const { memberId, groupInstanceId } = request;
  if (memberId === '') return members.instance(groupInstanceId);
  if (groupInstanceId !== null) return members.identify(request);
  return fitsIdLimit(memberId) ? members.get(memberId) : ErrorCode.UnknownMemberId;
}

export function classicSync(group: ConsumerGroup, request: SyncRequest): SyncReply {
  const member = validate(group, request);
  if (typeof member === 'number') return syncRefusal(member);
  const { protocolType, key, context } = group;
  const protocolName = member.profile.classic?.protocolName ?? null;
  if (
    (request.protocolType ?? protocolType) !== protocolType ||
    (request.protocolName ?? protocolName) !== protocolName
  ) {
    return syncRefusal(ErrorCode.InconsistentGroupProtocol);
  }
  // Without a topic that the view has yet to hear of, the member would never read its share.
  if (context.view.revision < group.topicRevision) return syncRefusal(ErrorCode.RebalanceInProgress);
  const { epoch, assigned, revoking } = member.holding;
  // A member that is to give partitions up learns which from this reply.
  if (revoking.size === 0) {
    if (epoch < group.assignmentEpoch) return syncRefusal(ErrorCode.RebalanceInProgress);
    member.patience.cancel();
  }
  const named = listPartitions(assigned).flatMap(({ topicId, partitions }) => {
    const topic = context.view.topicById(key.tenant, topicId)?.name;
    return topic === undefined ? [] : [{ topic, partitions }];
  });
  return { errorCode: ErrorCode.None, protocolType, protocolName, assignment: writeAssignment(named) };
}

export function classicHeartbeat(group: ConsumerGroup, claim: MemberClaim): ErrorCode {
  const member = validate(group, claim);
  if (typeof member === 'number') return member;
  group.planner.followTopics();
  if (!group.unsettled.has(member)) return ErrorCode.None;
  const { epoch, revoking } = member.holding;
  if (epoch === group.assignmentEpoch && revoking.size === 0 && !canTakeMore(group, member)) return ErrorCode.None;
  if (!member.patience.isRunning) group.waitFor(member);
  return ErrorCode.RebalanceInProgress;
}

/** Administrators remove members of either protocol this way. */
export function classicLeave(group: ConsumerGroup, leavers: readonly MemberIdentity[]): LeaveReply {
  const sizeBefore = group.members.size;
  const members = leavers.map(({ memberId, groupInstanceId }) => {
    const member = group.members.identifyLeaver({ memberId, groupInstanceId });
    if (typeof member !== 'number') group.remove(member);
    return { memberId, groupInstanceId, errorCode: typeof member === 'number' ? member : ErrorCode.None };
  });
  if (group.members.size < sizeBefore) group.advance('member_left');
  return { errorCode: ErrorCode.None, members };
}

export function classicProfile(
  { groupInstanceId, clientId, clientHost, sessionTimeoutMs, rebalanceTimeoutMs }: MemberProfile,
  protocolName: string,
  { topics, rackId }: EmbeddedSubscription,
): ConsumerProfile {
  return {
    instanceId: groupInstanceId,
    rackId: rackId && fitsIdLimit(rackId) ? rackId : null,
    clientId: clientLabel(clientId),
    clientHost,
    rebalanceTimeoutMs: rebalanceTimeoutMs < 0 ? sessionTimeoutMs : rebalanceTimeoutMs,
    subscription: subscriptionOf(topics, ''),
    assignor: null,
    classic: { protocolName, sessionTimeoutMs },
  };
}

/** Leaves out the partitions that do not exist. */
export function partitionsByTopicId({ key, context }: ConsumerGroup, named: readonly NamedPartitions[]): PartitionSet {
  return partitionSetOf(
    named.flatMap(({ topic: name, partitions }) => {
      const topic = context.view.topic(key.tenant, name);
      if (topic === undefined) return [];
      return [{ topicId: topic.topicId, partitions: partitions.filter((index) => index in topic.partitions) }];
    }),
  );
}

/** A valid request renews the session. */
function validate(group: ConsumerGroup, claim: MemberClaim): Consumer | ErrorCode {
  const member = group.members.identify(claim);
  if (typeof member === 'number') return member;
  if (member.profile.classic === null) return ErrorCode.UnknownMemberId;
  if (claim.generationId !== member.holding.epoch) return ErrorCode.IllegalGeneration;
  group.renewSession(member);
  return member;
}
