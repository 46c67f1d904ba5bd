import { ErrorCode } from '../../../wire/errors.js';
import { TxnOffsetCommit } from '../../../wire/generated/txn-offset-commit.js';
import { defineApi } from '../api.js';
import { abortableAs, fencedAs } from '../transaction-errors.js';

const LOAD_IN_PROGRESS_FROM = 2;
const ABORTABLE_FROM = 4;
const ADDS_GROUP_FROM = 5;
const TOPIC_IDS_FROM = 6;

export const txnOffsetCommit = defineApi(TxnOffsetCommit, async (request, { version, principal, services }) => {
  const { groupId, memberId, groupInstanceId, generationIdOrMemberEpoch: generationId } = request;
  const topics = await services.transactionOffsets.commit(principal, {
    groupId,
    producer: request,
    member: { memberId, groupInstanceId, generationId },
    topics: request.topics.map(({ name, topicId, partitions }) => ({
      topic: version >= TOPIC_IDS_FROM ? { topicId } : { name },
      partitions,
    })),
    addsGroup: version >= ADDS_GROUP_FROM,
  });
  for (const { partitions } of topics) {
    for (const partition of partitions) partition.errorCode = inVersion(partition.errorCode, version);
  }
  return { topics: topics.map(({ topic, partitions }) => ({ ...topic, partitions })) };
});

function inVersion(errorCode: ErrorCode, version: number): ErrorCode {
  if (errorCode === ErrorCode.CoordinatorLoadInProgress && version < LOAD_IN_PROGRESS_FROM)
    return ErrorCode.CoordinatorNotAvailable;
  const isStale = errorCode === ErrorCode.GroupIdNotFound || errorCode === ErrorCode.StaleMemberEpoch;
  if (isStale && version < TOPIC_IDS_FROM) return ErrorCode.IllegalGeneration;
  return abortableAs(fencedAs(errorCode, false), version >= ABORTABLE_FROM);
}
