// The one request of the consumer protocol: a member joins, stays, acknowledges and leaves with it.
import { ErrorCode } from '../../../../wire/errors.js';
import { clientLabel } from '../limits.js';
import type { ConsumerGroup } from './group.js';
import { type ConsumerHeartbeat, type ConsumerHeartbeatReply, refusal } from './messages.js';
import { includes, listPartitions, type PartitionSet, partitionSetOf, somePartition } from './partitions.js';
import { compilePattern, type Pattern } from './pattern.js';
import { reconcile } from './reconcile.js';
import { AWAY_EPOCH, type ConsumerProfile, JOIN_EPOCH, LEAVE_EPOCH, NO_GRANTS, subscriptionOf } from './records.js';
import type { Consumer } from './roster.js';

const BRISK_INTERVAL_MS_MIN = 25;
/** What a rebalancing group may send beyond its usual heartbeats. */
const BRISK_HEARTBEATS_PER_MS = 4;
/** A rebalance that waits for a slow or dead member is asked about less and less often. */
const BRISK_BACKOFF_SHARE = 1 / 8;

/** Compiles the request's pattern, unless a member has it already. A join is judged before its group is touched. */
export function checkPattern(
  { subscribedTopicRegex: source, viewer }: ConsumerHeartbeat,
  group: ConsumerGroup | undefined,
): Pattern | ConsumerHeartbeatReply | undefined {
  if (!source || group?.members.interests.hasPattern(source, viewer)) return undefined;
  const pattern = compilePattern(source);
  if (typeof pattern !== 'string') return pattern;
  return refusal(ErrorCode.InvalidRegularExpression, `The subscription is not a usable RE2 pattern: ${pattern}.`);
}

/** Takes a request that has passed `checkHeartbeat`, and the result of `checkPattern`. */
export function consumerHeartbeat(
  group: ConsumerGroup,
  request: ConsumerHeartbeat,
  pattern: Pattern | undefined,
): ConsumerHeartbeatReply {
  const { memberEpoch, topicPartitions } = request;
  const memberId = request.memberId || group.context.newUuid();
  const owned = topicPartitions === null ? undefined : partitionSetOf(topicPartitions);
  const known = memberEpoch === JOIN_EPOCH ? findJoiner(group, memberId, request) : findMember(group, request, owned);
  if (known !== undefined && 'errorCode' in known) return known;
  if (known !== undefined && memberEpoch < JOIN_EPOCH) return leave(group, known, memberEpoch);

  const member = updateMember(group, known, memberId, request, pattern);
  if (member === undefined)
    return refusal(ErrorCode.GroupMaxSizeReached, 'The group has as many members or subscriptions as it may.');
  group.renewSession(member);
  group.planner.followTopics();
  const { assigned: assignedBefore } = member.holding;
  reconcile(group, member, owned, memberEpoch);

  const { epoch, assigned } = member.holding;
  // A client says everything again after any error, and may then have missed an assignment.
  const isFull = request.rebalanceTimeoutMs >= 0 && owned !== undefined && hasSubscription(request);
  const reply = { errorCode: ErrorCode.None, memberId, memberEpoch: epoch, heartbeatIntervalMs: intervalMs(group) };
  if (!isFull && assigned === assignedBefore) return reply;
  return { ...reply, assignment: { topicPartitions: listPartitions(assigned) } };
}

/** The member whose place a joiner takes: itself, if it was fenced or missed our reply, or its last incarnation. */
function findJoiner(
  { members }: ConsumerGroup,
  memberId: string,
  { instanceId }: ConsumerHeartbeat,
): Consumer | ConsumerHeartbeatReply | undefined {
  const namesake = members.get(memberId);
  if (namesake !== undefined) {
    if (instanceId === null || instanceId === namesake.profile.instanceId) return namesake;
    return refusal(ErrorCode.FencedInstanceId, `Member ${memberId} joined with another instance id, or none.`);
  }
  const holder = members.instance(instanceId);
  // A classic static member never says that it is going.
  if (holder === undefined || holder.holding.epoch === AWAY_EPOCH || holder.profile.classic !== null) return holder;
  return refusal(ErrorCode.UnreleasedInstanceId, `Member ${holder.memberId} still has instance id ${instanceId}.`);
}

function findMember(
  { members }: ConsumerGroup,
  { memberId, instanceId, memberEpoch }: ConsumerHeartbeat,
  owned: PartitionSet | undefined,
): Consumer | ConsumerHeartbeatReply {
  const member = members.identify({ memberId, groupInstanceId: instanceId });
  if (member === ErrorCode.FencedInstanceId) return refusal(member, `Another member has instance id ${instanceId}.`);
  if (typeof member === 'number') return refusal(member, `The group has no member ${memberId}.`);
  const { epoch, previousEpoch, assigned, revoking } = member.holding;
  if (memberEpoch < JOIN_EPOCH || memberEpoch === epoch) return member;
  const isForeign = (topicId: string, index: number): boolean =>
    !includes(assigned, topicId, index) && !includes(revoking, topicId, index);
  const missedReply = memberEpoch === previousEpoch && epoch > previousEpoch;
  if (missedReply && owned !== undefined && !somePartition(owned, isForeign)) return member;
  const advice = 'It must give up its partitions and join again.';
  return refusal(ErrorCode.FencedMemberEpoch, `The member's epoch is ${epoch}, not ${memberEpoch}. ${advice}`);
}

function leave(group: ConsumerGroup, member: Consumer, memberEpoch: number): ConsumerHeartbeatReply {
  if (memberEpoch === LEAVE_EPOCH) {
    group.remove(member);
    group.advance('member_left');
  } else {
    // Its partitions wait for it until its session ends.
    member.patience.cancel();
    group.hold(member, { ...member.holding, epoch: AWAY_EPOCH, revoking: NO_GRANTS });
  }
  return { errorCode: ErrorCode.None, memberId: member.memberId, memberEpoch };
}

/** Undefined if the group has no room for the change. */
function updateMember(
  group: ConsumerGroup,
  known: Consumer | undefined,
  memberId: string,
  request: ConsumerHeartbeat,
  pattern: Pattern | undefined,
): Consumer | undefined {
  // A joiner describes itself in full, so nothing of an earlier incarnation carries over.
  const kept = request.memberEpoch === JOIN_EPOCH ? undefined : known;
  const before = kept?.profile;
  const interest =
    kept !== undefined && !hasSubscription(request) && kept.interest.suits(request.viewer)
      ? kept.interest
      : group.members.interests.find(
          subscriptionOf(
            request.subscribedTopicNames ?? before?.subscription.topicNames ?? [],
            request.subscribedTopicRegex ?? before?.subscription.pattern ?? '',
            request.viewer,
          ),
          pattern,
        );
  if (known === undefined) interest.putNamesFirst();
  const profile: ConsumerProfile = {
    instanceId: request.instanceId ?? known?.profile.instanceId ?? null,
    rackId: request.rackId ?? before?.rackId ?? null,
    clientId: before?.clientId ?? clientLabel(request.clientId),
    clientHost: request.clientHost,
    rebalanceTimeoutMs: request.rebalanceTimeoutMs < 0 ? (before?.rebalanceTimeoutMs ?? 0) : request.rebalanceTimeoutMs,
    subscription: interest.subscription,
    assignor: request.serverAssignor ?? before?.assignor ?? null,
    classic: null,
  };
  const fields = Object.keys(profile) as (keyof ConsumerProfile)[];
  if (kept?.interest === interest && fields.every((field) => profile[field] === kept.profile[field])) return kept;
  return group.hasRoomFor(known, memberId, interest) ? group.admit(known, memberId, profile, interest) : undefined;
}

function hasSubscription({ subscribedTopicNames, subscribedTopicRegex }: ConsumerHeartbeat): boolean {
  return subscribedTopicNames !== null || subscribedTopicRegex !== null;
}

/** Each step of a rebalance waits for a heartbeat, so they come quickly while one is under way. */
function intervalMs(group: ConsumerGroup): number {
  const { context, members, planner } = group;
  const usualMs = context.timingOf(group.key).heartbeatIntervalMs;
  if (group.state === 'Stable' && !planner.isBusy) return usualMs;
  const backoffMs = (context.wallMs() - group.changedAtMs) * BRISK_BACKOFF_SHARE;
  return Math.min(
    usualMs,
    Math.ceil(Math.max(BRISK_INTERVAL_MS_MIN, members.size / BRISK_HEARTBEATS_PER_MS, backoffMs)),
  );
}
