import { ErrorCode } from '../../../wire/errors.js';
import { ElectLeaders, type ElectLeadersResponseInput } from '../../../wire/generated/elect-leaders.js';
import { Refusal } from '../../control/refusal.js';
import { ElectionType, type PartitionAnswer } from '../../service/moves.js';
import { defineApi } from '../api.js';
import { byTopic, errorFields } from '../partition-answers.js';

export const electLeaders = defineApi(ElectLeaders, async (request, { principal, services }) => {
  const { electionType, topicPartitions, timeoutMs } = request;
  const names = topicPartitions?.flatMap(({ topic, partitions }) => partitions.map((index) => ({ topic, index })));
  const outcome =
    electionType === ElectionType.Preferred || electionType === ElectionType.Unclean
      ? await services.moves.elect(principal, electionType, names ?? null, timeoutMs)
      : new Refusal(ErrorCode.InvalidRequest, `Unknown election type ${electionType}.`);
  if (!(outcome instanceof Refusal)) return toResponse(outcome);
  return { errorCode: outcome.errorCode, ...toResponse(names?.map((name) => ({ ...name, refusal: outcome })) ?? []) };
});

function toResponse(answers: readonly PartitionAnswer[]): ElectLeadersResponseInput {
  const replicaElectionResults = byTopic(answers).map(([topic, partitions]) => ({
    topic,
    partitionResult: partitions.map(({ index, refusal }) => ({ partitionId: index, ...errorFields(refusal) })),
  }));
  return { replicaElectionResults };
}
