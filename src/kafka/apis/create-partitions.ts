import { CreatePartitions } from '../../../wire/generated/create-partitions.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const createPartitions = defineApi(CreatePartitions, async (request, { principal, services }) => {
  const answers = await services.topics.grow(principal, request.topics, request);
  return { results: answers.map(({ name, refusal }) => ({ name, ...errorFields(refusal) })) };
});
