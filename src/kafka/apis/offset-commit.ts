import { ErrorCode } from '../../../wire/errors.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { defineApi } from '../api.js';

const GROUP_ID_NOT_FOUND_FROM = 9;
const MEMBER_EPOCHS_FROM = 9;
const TOPIC_IDS_FROM = 10;

export const offsetCommit = defineApi(OffsetCommit, async (request, { version, principal, services }) => {
  const { groupId, memberId, groupInstanceId, generationIdOrMemberEpoch: generationId } = request;
  const commits = request.topics.map(({ name, topicId, partitions }) => ({
    topic: version >= TOPIC_IDS_FROM ? { topicId } : { name },
    partitions,
  }));
  const claim = { memberId, groupInstanceId, generationId, predatesMemberEpochs: version < MEMBER_EPOCHS_FROM };
  const topics = await services.groups.commitOffsets(principal, groupId, claim, commits);
  if (version < GROUP_ID_NOT_FOUND_FROM) {
    for (const { partitions } of topics) {
      for (const partition of partitions) {
        if (partition.errorCode === ErrorCode.GroupIdNotFound) partition.errorCode = ErrorCode.IllegalGeneration;
      }
    }
  }
  return { topics: topics.map(({ topic, partitions }) => ({ ...topic, partitions })) };
});
