// Who may commit and fetch the offsets of a consumer group.
import { ErrorCode } from '../../../../wire/errors.js';
import type { CommitClaim, FetchClaim } from '../messages.js';
import type { ConsumerGroup } from './group.js';
import type { Consumer } from './roster.js';

export interface CommittedPartition {
  readonly topicId: string;
  readonly partitionIndex: number;
}

/**
 * A member's epoch can move on while its commit is on the way. So an older epoch is good for the partitions that the
 * member has held ever since (KIP-1251).
 */
export function admitConsumerCommit(
  group: ConsumerGroup,
  claim: CommitClaim,
  partitions: readonly CommittedPartition[],
): ErrorCode {
  const member = group.members.get(claim.memberId);
  if (member === undefined) return ErrorCode.UnknownMemberId;
  if (member.profile.classic === null && claim.predatesMemberEpochs) return ErrorCode.UnsupportedVersion;
  const { epoch, assigned, revoking } = member.holding;
  if (claim.generationId === epoch && epoch > 0) return ErrorCode.None;
  const wasHeld = ({ topicId, partitionIndex }: CommittedPartition): boolean => {
    const sinceEpoch = assigned.get(topicId)?.get(partitionIndex) ?? revoking.get(topicId)?.get(partitionIndex);
    return sinceEpoch !== undefined && sinceEpoch <= claim.generationId;
  };
  return claim.generationId < epoch && partitions.every(wasHeld) ? ErrorCode.None : staleEpochError(member);
}

/** Tools name no member, and may always read. */
export function admitConsumerFetch(group: ConsumerGroup, { memberId, memberEpoch }: FetchClaim): ErrorCode {
  if (memberId === null && memberEpoch < 0) return ErrorCode.None;
  const member = group.members.get(memberId ?? '');
  if (member === undefined) return ErrorCode.UnknownMemberId;
  return memberEpoch === member.holding.epoch ? ErrorCode.None : staleEpochError(member);
}

function staleEpochError({ profile }: Consumer): ErrorCode {
  return profile.classic === null ? ErrorCode.StaleMemberEpoch : ErrorCode.IllegalGeneration;
}
