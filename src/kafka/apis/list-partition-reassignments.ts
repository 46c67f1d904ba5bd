import { ListPartitionReassignments } from '../../../wire/generated/list-partition-reassignments.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { byTopic, errorFields } from '../partition-answers.js';

export const listPartitionReassignments = defineApi(
  ListPartitionReassignments,
  async (request, { principal, services }) => {
    const names = request.topics?.flatMap(({ name, partitionIndexes }) =>
      partitionIndexes.map((index) => ({ topic: name, index })),
    );
    const outcome = await services.moves.list(principal, names ?? null);
    if (outcome instanceof Refusal) return errorFields(outcome);
    const topics = byTopic(outcome).map(([name, moves]) => ({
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
