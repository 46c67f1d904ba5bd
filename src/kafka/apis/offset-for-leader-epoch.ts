import { ZERO_UUID } from '../../../wire/codec.js';
import { OffsetForLeaderEpoch } from '../../../wire/generated/offset-for-leader-epoch.js';
import { defineApi } from '../api.js';

export const offsetForLeaderEpoch = defineApi(OffsetForLeaderEpoch, async ({ topics }, { principal, services }) => {
  const queries = topics.flatMap(({ topic, partitions }) =>
    partitions.map(({ partition, currentLeaderEpoch, leaderEpoch }) => ({
      topicName: topic,
      topicId: ZERO_UUID,
      index: partition,
      clientEpoch: currentLeaderEpoch,
      target: leaderEpoch,
    })),
  );
  const answers = await services.offsets.findEpochEnds(principal, queries);
  let next = 0;
  return {
    topics: topics.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map(({ partition }) => {
        const { errorCode, epoch, offset } = answers[next++]!;
        return { partition, errorCode, leaderEpoch: epoch, endOffset: offset };
      }),
    })),
  };
});
