import { AddPartitionsToTxn } from '../../../wire/generated/add-partitions-to-txn.js';
import { defineApi } from '../api.js';
import { fencedAs } from '../transaction-errors.js';

const PRODUCER_FENCED_FROM = 2;

export const addPartitionsToTxn = defineApi(AddPartitionsToTxn, async (request, { version, principal, services }) => {
  const topics = request.v3AndBelowTopics;
  const claim = {
    transactionalId: request.v3AndBelowTransactionalId,
    producerId: request.v3AndBelowProducerId,
    producerEpoch: request.v3AndBelowProducerEpoch,
  };
  const errorCodes = await services.transactions.addPartitions(principal, claim, topics);
  return {
    resultsByTopicV3AndBelow: topics.map(({ name, partitions }, topicAt) => ({
      name,
      resultsByPartition: partitions.map((partitionIndex, at) => ({
        partitionIndex,
        partitionErrorCode: fencedAs(errorCodes[topicAt]![at]!, version >= PRODUCER_FENCED_FROM),
      })),
    })),
  };
});
