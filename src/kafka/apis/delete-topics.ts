import { ErrorCode } from '../../../wire/errors.js';
import { DeleteTopics } from '../../../wire/generated/delete-topics.js';
import { Refusal } from '../../control/refusal.js';
import { byName } from '../../service/topic-requests.js';
import { defineApi } from '../api.js';

export const deleteTopics = defineApi(DeleteTopics, async (request, { version, principal, services }) => {
  const references = version >= 6 ? request.topics : request.topicNames.map(byName);
  const answers = await services.topics.delete(principal, references, request.timeoutMs);
  const responses = answers.map(({ name, topicId, outcome }) => {
    if (!(outcome instanceof Refusal)) return { name, topicId, errorMessage: null };
    const isTooNew = outcome.errorCode === ErrorCode.TopicDeletionDisabled && version < 3;
    const errorCode = isTooNew ? ErrorCode.InvalidRequest : outcome.errorCode;
    return { name, topicId, errorCode, errorMessage: outcome.message };
  });
  return { responses };
});
