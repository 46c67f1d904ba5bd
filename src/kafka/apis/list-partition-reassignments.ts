import { ListPartitionReassignments } from '../../../wire/generated/list-partition-reassignments.js';
import { defineApi } from '../api.js';
import { byTopic } from '../partition-answers.js';

export const listPartitionReassignments = defineApi(
  ListPartitionReassignments,
  async (request, { principal, services }) => {
    const names = request.topics?.flatMap(({ name, partitionIndexes }) =>
      partitionIndexes.map((index) => ({ topic: name, index })),
    );
    const topics = byTopic(await services.moves.list(principal, names ?? null)).map(([name, moves]) => ({
      name,
      partitions: moves.map(({ index, nodeIds, adding, removing }) => ({
        partitionIndex: index,
        replicas: nodeIds,
        addingReplicas: adding,
        removingReplicas: removing,
      })),
    }));
    return { topics };
  },
);
