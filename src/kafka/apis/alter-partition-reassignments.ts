import { AlterPartitionReassignments } from '../../../wire/generated/alter-partition-reassignments.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { byTopic, errorFields } from '../partition-answers.js';

export const alterPartitionReassignments = defineApi(
  AlterPartitionReassignments,
  async ({ topics, timeoutMs, allowReplicationFactorChange }, { principal, services }) => {
    const requests = topics.flatMap(({ name, partitions }) =>
      partitions.map(({ partitionIndex, replicas }) => ({ topic: name, index: partitionIndex, nodeIds: replicas })),
    );
    const options = { timeoutMs, allowResizing: allowReplicationFactorChange };
    const outcome = await services.moves.reassign(principal, requests, options);
    const all = outcome instanceof Refusal ? requests.map((request) => ({ ...request, refusal: outcome })) : outcome;
    const responses = byTopic(all).map(([name, answers]) => ({
      name,
      partitions: answers.map(({ index, refusal }) => ({ partitionIndex: index, ...errorFields(refusal) })),
    }));
    return { allowReplicationFactorChange, responses, ...(outcome instanceof Refusal && errorFields(outcome)) };
  },
);
