import { ZERO_UUID } from '../../../wire/codec.js';
import { DeleteRecords } from '../../../wire/generated/delete-records.js';
import { defineApi } from '../api.js';
import { byTopic } from '../partition-answers.js';

export const deleteRecords = defineApi(DeleteRecords, async (request, { principal, services }) => {
  const named = request.topics.flatMap(({ name, partitions }) =>
    partitions.map(({ partitionIndex: index, offset }) => ({ topicName: name, topicId: ZERO_UUID, index, offset })),
  );
  // As in Kafka, the last mention of a partition counts.
  const deletions = [...new Map(named.map((each) => [`${each.index}/${each.topicName}`, each])).values()];
  const answers = await services.recordDeletion.delete(principal, deletions, request.timeoutMs);
  const results = deletions.map(({ topicName, index }, at) => ({
    topic: topicName,
    partitionIndex: index,
    lowWatermark: answers[at]!.firstOffset,
    errorCode: answers[at]!.errorCode,
  }));
  return { topics: byTopic(results).map(([name, partitions]) => ({ name, partitions })) };
});
