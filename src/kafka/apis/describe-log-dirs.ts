import { DescribeLogDirs } from '../../../wire/generated/describe-log-dirs.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { byTopic } from '../partition-answers.js';

export const describeLogDirs = defineApi(DescribeLogDirs, async (request, { principal, services }) => {
  const outcome = await services.logDirs.describe(principal, request.topics);
  if (outcome instanceof Refusal) return { errorCode: outcome.errorCode };
  const { path, totalBytes, freeBytes, replicas } = outcome;
  const topics = byTopic(replicas).map(([name, partitions]) => ({
    name,
    partitions: partitions.map(({ index, sizeBytes }) => ({ partitionIndex: index, partitionSize: sizeBytes })),
  }));
  return { results: [{ logDir: path, topics, totalBytes, usableBytes: freeBytes }] };
});
