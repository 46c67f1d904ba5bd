// The phases of a rebalance:
//   Empty or Stable -> PreparingRebalance (members join) -> CompletingRebalance (the leader assigns) -> Stable
import { ErrorCode } from '../../../wire/errors.js';
import type { Group, RebalanceCause } from './group.js';
import { syncRefusal } from './messages.js';

/**
 * A client that gives no rebalance timeout sends 0, which would remove its members before they could answer, and spin
 * while only absent static members are left.
 */
export const PHASE_MS_MIN = 1000;

/** Moves the group on after a change of members: starts a rebalance, or ends its join phase if nobody is missing. */
export function rebalance(group: Group, cause: RebalanceCause): void {
  if (group.state !== 'PreparingRebalance') group.context.events.rebalanceBegan(group.key, cause);
  if (group.state === 'Empty') return startGathering(group);
  if (group.state !== 'PreparingRebalance') {
    refuseSyncs(group, ErrorCode.RebalanceInProgress);
    group.members.unsynced.clear();
    group.state = 'PreparingRebalance';
    group.storeHeader();
    awaitJoins(group);
  }
  completeJoinIfAllPresent(group);
}

export function completeJoinIfAllPresent(group: Group): void {
  if (group.state !== 'PreparingRebalance' || group.gathering !== undefined) return;
  if (group.members.joining.size === group.members.size && group.pending.size === 0) completeJoin(group);
}

function phaseMs(group: Group): number {
  return Math.max(group.rebalanceTimeoutMs(), PHASE_MS_MIN);
}

export function awaitJoins(group: Group): void {
  group.endPhaseAfter(phaseMs(group), () => completeJoin(group));
}

export function awaitSyncs(group: Group): void {
  const { members } = group;
  for (const member of members) members.unsynced.add(member);
  group.endPhaseAfter(phaseMs(group), () => {
    for (const member of members.unsynced) {
      group.context.events.memberExpired(group.key, member.memberId, 'sync');
      group.remove(member);
    }
    rebalance(group, 'member_expired');
  });
}

export function refuseSyncs(group: Group, errorCode: ErrorCode): void {
  for (const [member, parked] of group.members.syncing) {
    parked.answer(syncRefusal(errorCode));
    group.renewSession(member);
  }
  group.members.syncing.clear();
}

/** Members tend to start together, so the first rebalance waits for as long as more keep arriving. */
function startGathering(group: Group): void {
  const delayMs = group.context.settings['group.initial.rebalance.delay.ms'];
  const gathering = { sawNewMember: false };
  const wait = (waitMs: number, remainingMs: number): void => {
    gathering.sawNewMember = false;
    group.endPhaseAfter(waitMs, () => {
      if (gathering.sawNewMember && remainingMs > 0) wait(Math.min(delayMs, remainingMs), remainingMs - delayMs);
      else completeJoin(group);
    });
  };
  group.state = 'PreparingRebalance';
  group.gathering = gathering;
  wait(delayMs, group.rebalanceTimeoutMs() - delayMs);
}

function completeJoin(group: Group): void {
  const { members } = group;
  group.gathering = undefined;
  group.cancelPhaseTimeout();
  for (const member of members) {
    // A static member that is away keeps its place until its session ends.
    if (members.joining.has(member) || member.profile.groupInstanceId !== null) continue;
    group.context.events.memberExpired(group.key, member.memberId, 'rebalance');
    group.remove(member);
  }
  if (members.size === 0) return becomeEmpty(group);
  const present = [...members].filter((member) => members.joining.has(member));
  const leader = present.find((member) => member.memberId === group.leaderId) ?? present[0];
  if (leader === undefined) awaitJoins(group);
  else openGeneration(group, leader.memberId);
}

function becomeEmpty(group: Group): void {
  group.state = 'Empty';
  group.generationId += 1;
  group.protocolName = null;
  group.leaderId = null;
  group.storeHeader();
}

/**
 * The generation and its members are committed before any of them hears of it, so no later coordinator can give the
 * same generation to other members.
 */
function openGeneration(group: Group, leaderId: string): void {
  const { members } = group;
  group.state = 'CompletingRebalance';
  group.generationId += 1;
  group.protocolName = members.electProtocol();
  group.leaderId = leaderId;
  group.storeHeader();
  for (const member of members) {
    member.isNew = false;
    group.storeMember(member);
    group.renewSession(member);
    members.joining.get(member)?.answer(group.joinReply(member.memberId));
  }
  members.joining.clear();
  awaitSyncs(group);
}
