import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { Parked } from '../state-machine.js';
import type { Group } from './group.js';
import { GROUP_RECORDS_BYTES_MAX, recordBytes } from './limits.js';
import { syncRefusal, type SyncReply, type SyncRequest } from './messages.js';
import { rebalance, refuseSyncs } from './rebalance.js';
import { ownCopy } from './records.js';
import type { Member } from './roster.js';

export type SyncOutcome = SyncReply | Parked<SyncReply>;

export function sync(group: Group | undefined, request: SyncRequest): SyncOutcome {
  if (group === undefined) return syncRefusal(ErrorCode.UnknownMemberId);
  const member = group.validate(request);
  if (typeof member === 'number') return syncRefusal(member);
  if (contradicts(request.protocolType, group.protocolType) || contradicts(request.protocolName, group.protocolName)) {
    return syncRefusal(ErrorCode.InconsistentGroupProtocol);
  }
  if (group.state === 'PreparingRebalance') return syncRefusal(ErrorCode.RebalanceInProgress);

  const { members } = group;
  members.unsynced.delete(member);
  if (members.unsynced.size === 0) group.cancelPhaseTimeout();
  if (group.state === 'Stable') return syncReply(group, member);

  const parked = new Parked<SyncReply>();
  members.syncing.get(member)?.answer(syncRefusal(ErrorCode.RebalanceInProgress));
  members.syncing.set(member, parked);
  if (member.memberId === group.leaderId) distribute(group, request.assignments);
  return parked;
}

function contradicts(claimed: string | null, actual: string | null): boolean {
  return claimed !== null && actual !== null && claimed !== actual;
}

/** Members that the leader left out get an empty assignment, and strangers that it named are ignored. */
function distribute(group: Group, assignments: SyncRequest['assignments']): void {
  const { key, members } = group;
  const byMemberId = new Map(assignments.map(({ memberId, assignment }) => [memberId, assignment]));
  let totalBytes = 0;
  for (const { memberId } of members) {
    totalBytes += recordBytes(key.tenant, key.groupId, memberId) + (byMemberId.get(memberId)?.length ?? 0);
  }
  if (totalBytes > GROUP_RECORDS_BYTES_MAX) {
    refuseSyncs(group, ErrorCode.MessageTooLarge);
    return rebalance(group, 'assignment_refused');
  }

  group.state = 'Stable';
  group.storeHeader();
  for (const member of members) {
    const assignment = byMemberId.get(member.memberId) ?? EMPTY_BYTES;
    if (!assignment.equals(member.assignment)) group.assign(member, ownCopy(assignment));
  }
  for (const [member, parked] of members.syncing) {
    parked.answer(syncReply(group, member));
    group.renewSession(member);
  }
  members.syncing.clear();
  group.context.events.rebalanced(key, group.generationId, members.size);
}

function syncReply({ protocolType, protocolName }: Group, { assignment }: Member): SyncReply {
  return { errorCode: ErrorCode.None, protocolType, protocolName, assignment };
}
