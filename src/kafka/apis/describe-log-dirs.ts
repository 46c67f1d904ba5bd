import { DescribeLogDirs } from '../../../wire/generated/describe-log-dirs.js';
import { defineApi } from '../api.js';
import { byTopic } from '../partition-answers.js';

export const describeLogDirs = defineApi(DescribeLogDirs, async (request, { principal, services }) => {
  const { path, totalBytes, freeBytes, replicas } = await services.logDirs.describe(principal, request.topics);
  const topics = byTopic(replicas).map(([name, partitions]) => ({
    name,
    partitions: partitions.map(({ index, sizeBytes }) => ({ partitionIndex: index, partitionSize: sizeBytes })),
  }));
  return { results: [{ logDir: path, topics, totalBytes, usableBytes: freeBytes }] };
});
