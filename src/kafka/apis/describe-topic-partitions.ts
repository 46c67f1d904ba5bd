import { DescribeTopicPartitions } from '../../../wire/generated/describe-topic-partitions.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { isTopicDenial, topicOperations } from '../authorized-operations.js';

export const describeTopicPartitions = defineApi(DescribeTopicPartitions, async (request, context) => {
  const { principal, services, listenerIndex } = context;
  const names = request.topics.map(({ name }) => name);
  const page = await services.topics.directory.describePage(
    principal,
    names,
    request.cursor,
    request.responsePartitionLimit,
  );
  if (page instanceof Refusal) return { topics: names.map((name) => ({ name, errorCode: page.errorCode })) };
  const topics = page.answers.map(({ name, topicId, outcome }) => {
    const topic = {
      name,
      topicId,
      topicAuthorizedOperations: isTopicDenial(outcome) ? undefined : topicOperations(context, name ?? ''),
    };
    if (outcome instanceof Refusal) return { ...topic, errorCode: outcome.errorCode };
    // Unlike in Metadata, having no leader is no error.
    const partitions = outcome.map(({ index, leader, epoch, nodeIds, inSyncNodeIds, offlineNodeIds }) => ({
      partitionIndex: index,
      leaderId: leader?.listeners[listenerIndex] === undefined ? -1 : leader.nodeId,
      leaderEpoch: epoch,
      replicaNodes: nodeIds,
      isrNodes: inSyncNodeIds,
      eligibleLeaderReplicas: [],
      lastKnownElr: [],
      offlineReplicas: offlineNodeIds,
    }));
    return { ...topic, partitions };
  });
  return { topics, nextCursor: page.next };
});
