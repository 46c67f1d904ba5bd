import { ZERO_UUID } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import {
  Metadata,
  type MetadataRequest,
  type MetadataResponsePartitionInput,
  type MetadataResponseTopicInput,
} from '../../../wire/generated/metadata.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicReference } from '../../service/topic-requests.js';
import type { PartitionState } from '../../service/topic-directory.js';
import { defineApi, type RequestContext } from '../api.js';
import { clusterOperations, isTopicDenial, topicOperations } from '../authorized-operations.js';

export const metadata = defineApi(Metadata, async (request, context) => {
  const topics = await describeTopics(request, context);
  // Read after the wait for the topics, so that every leader is among the brokers.
  const { clusterId, controllerId, nodes } = context.services.cluster.describe(
    context.principal,
    context.listenerIndex,
  );
  return {
    brokers: nodes
      .filter(({ isListed }) => isListed)
      .map(({ nodeId, host, port, zone }) => ({ nodeId, host, port, rack: zone })),
    clusterId,
    controllerId,
    topics,
    ...(request.includeClusterAuthorizedOperations && { clusterAuthorizedOperations: clusterOperations(context) }),
  };
});

async function describeTopics(
  request: MetadataRequest,
  context: RequestContext,
): Promise<MetadataResponseTopicInput[]> {
  const { version, principal, services } = context;
  const wanted = version === 0 && request.topics?.length === 0 ? null : request.topics;
  // Versions 10 and 11 have the field for an id, but no way to say that one is unknown.
  if (version < 12 && wanted?.some(isById)) {
    return wanted.map(({ name, topicId }) => ({ errorCode: ErrorCode.InvalidRequest, name: name ?? '', topicId }));
  }
  const references = wanted && wanted.map((topic) => (isById(topic) ? { name: null, topicId: topic.topicId } : topic));
  const answers = await services.topics.directory.describe(principal, references, request.allowAutoTopicCreation);
  return answers.map(({ name, topicId, outcome }) => ({
    name,
    topicId,
    ...(outcome instanceof Refusal
      ? { errorCode: outcome.errorCode }
      : { partitions: outcome.map((partition) => describePartition(partition, context)) }),
    ...(request.includeTopicAuthorizedOperations &&
      name !== null &&
      !isTopicDenial(outcome) && { topicAuthorizedOperations: topicOperations(context, name) }),
  }));
}

/** The id wins over a name, which the Java client sends empty rather than null. */
function isById({ name, topicId }: TopicReference): boolean {
  return name === null || topicId !== ZERO_UUID;
}

/** A dead follower is no error: kafkajs would fail the whole call. */
function describePartition(
  partition: PartitionState,
  { version, listenerIndex }: RequestContext,
): MetadataResponsePartitionInput {
  const { leader } = partition;
  const reachable = leader?.listeners[listenerIndex] !== undefined;
  const failure = leader !== undefined && version >= 6 ? ErrorCode.ListenerNotFound : ErrorCode.LeaderNotAvailable;
  return {
    errorCode: reachable ? ErrorCode.None : failure,
    partitionIndex: partition.index,
    leaderId: reachable ? leader.nodeId : -1,
    leaderEpoch: partition.epoch,
    replicaNodes: partition.nodeIds,
    isrNodes: partition.inSyncNodeIds,
    offlineReplicas: partition.offlineNodeIds,
  };
}
