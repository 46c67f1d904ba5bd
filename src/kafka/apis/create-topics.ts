import { ErrorCode } from '../../../wire/errors.js';
import { CreateTopics } from '../../../wire/generated/create-topics.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { CONFIG_SOURCE_CODES } from '../config-codes.js';

export const createTopics = defineApi(CreateTopics, async (request, { principal, services }) => {
  const answers = await services.topics.create(principal, request.topics, request);
  const topics = answers.map(({ name, outcome }) => {
    if (outcome instanceof Refusal) return { name, errorCode: outcome.errorCode, errorMessage: outcome.message };
    const { topicId, placement } = outcome.record;
    if (outcome.configs === undefined)
      return { name, topicId, errorMessage: null, topicConfigErrorCode: ErrorCode.TopicAuthorizationFailed };
    return {
      name,
      topicId,
      errorMessage: null,
      numPartitions: placement.length,
      replicationFactor: placement[0]?.length,
      configs: outcome.configs.map((config) => ({
        name: config.name,
        value: config.value,
        configSource: CONFIG_SOURCE_CODES[config.source],
        isSensitive: config.sensitive,
      })),
    };
  });
  return { topics };
});
