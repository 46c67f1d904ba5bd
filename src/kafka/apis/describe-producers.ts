import { DescribeProducers } from '../../../wire/generated/describe-producers.js';
import { defineApi } from '../api.js';

export const describeProducers = defineApi(DescribeProducers, (request, { principal, services }) => {
  // A partition is described once however often it is named, or a small request could demand a huge reply.
  const asked = new Map<string, Set<number>>();
  for (const { name, partitionIndexes } of request.topics) {
    const indexes = asked.get(name) ?? new Set<number>();
    for (const index of partitionIndexes) indexes.add(index);
    asked.set(name, indexes);
  }
  return {
    topics: Array.from(asked, ([name, indexes]) => ({
      name,
      partitions: Array.from(indexes, (partitionIndex) => ({
        partitionIndex,
        ...services.transactionAdmin.describeProducers(principal, name, partitionIndex),
      })),
    })),
  };
});
