import { ZERO_UUID } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { ListOffsets } from '../../../wire/generated/list-offsets.js';
import { NO_OFFSET, type OffsetQuery, type OffsetTarget } from '../../service/offsets.js';
import { defineApi } from '../api.js';
import { READ_COMMITTED } from './fetch.js';

/** What each negative timestamp asks for, and from which version. */
const LANDMARKS = new Map<number, { target: OffsetTarget; fromVersion: number }>([
  [-1, { target: 'latest', fromVersion: 1 }],
  [-2, { target: 'earliest', fromVersion: 1 }],
  [-3, { target: 'latestTimestamp', fromVersion: 7 }],
  [-4, { target: 'earliestLocal', fromVersion: 8 }],
  [-5, { target: 'latestTiered', fromVersion: 9 }],
  [-6, { target: 'earliestPendingUpload', fromVersion: 11 }],
]);

export const listOffsets = defineApi(ListOffsets, async (request, { version, principal, services }) => {
  const mentions = new Map<string, Map<number, number>>();
  for (const { name, partitions } of request.topics) {
    const counts = mentions.get(name) ?? new Map<number, number>();
    mentions.set(name, counts);
    for (const { partitionIndex } of partitions) counts.set(partitionIndex, (counts.get(partitionIndex) ?? 0) + 1);
  }
  const queries: OffsetQuery<OffsetTarget>[] = [];
  /** Returns the index of the query, or the answer if there is nothing to ask. */
  const ask = (topicName: string, index: number, clientEpoch: number, timestamp: number) => {
    if (mentions.get(topicName)!.get(index)! > 1) return { ...NO_OFFSET, errorCode: ErrorCode.InvalidRequest };
    const landmark = timestamp >= 0 ? { target: timestamp, fromVersion: 0 } : LANDMARKS.get(timestamp);
    if (landmark === undefined || version < landmark.fromVersion)
      return { ...NO_OFFSET, errorCode: ErrorCode.UnsupportedVersion };
    return queries.push({ topicName, topicId: ZERO_UUID, index, clientEpoch, target: landmark.target }) - 1;
  };
  const asked = request.topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map((p) => ({
      index: p.partitionIndex,
      query: ask(name, p.partitionIndex, p.currentLeaderEpoch, p.timestamp),
    })),
  }));
  const answers = await services.offsets.find(principal, queries, request.isolationLevel === READ_COMMITTED);
  return {
    topics: asked.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ index, query }) => {
        const { errorCode, offset, timestampMs, epoch } = typeof query === 'number' ? answers[query]! : query;
        return { partitionIndex: index, errorCode, offset, timestamp: timestampMs, leaderEpoch: epoch };
      }),
    })),
  };
});
