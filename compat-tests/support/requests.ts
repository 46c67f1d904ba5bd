// Requests about one partition or group, on a connection of the caller's choosing. Nothing is retried.
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { Produce } from '../../wire/generated/produce.js';
import { decodeBatch, splitBatches } from '../../wire/records.js';
import { first } from './values.js';

export interface TopicPartition {
  topic: string;
  partition: number;
}

export const SpecialTime = {
  Latest: -1,
  Earliest: -2,
  MaxTimestamp: -3,
  EarliestLocal: -4,
  LatestTiered: -5,
  EarliestPendingUpload: -6,
} as const;

export function produceRequest(
  { topic, partition }: TopicPartition,
  records: Buffer | null,
  acks = -1,
  timeoutMs = 30_000,
) {
  return {
    transactionalId: null,
    acks,
    timeoutMs,
    topicData: [{ name: topic, partitionData: [{ index: partition, records }] }],
  };
}

export interface ProduceOptions {
  acks?: number;
  timeoutMs?: number;
  version?: number;
}

export async function produce(
  client: WireClient,
  to: TopicPartition,
  records: Buffer | null,
  options: ProduceOptions = {},
) {
  const request = produceRequest(to, records, options.acks, options.timeoutMs);
  const { responses } = await client.send(Produce, options.version ?? 9, request);
  return first(first(responses).partitionResponses);
}

export interface FetchOptions {
  maxWaitMs?: number;
  minBytes?: number;
  maxBytes?: number;
  partitionMaxBytes?: number;
  currentLeaderEpoch?: number;
  rackId?: string;
  isolationLevel?: number;
  version?: number;
}

export async function fetchFrom(
  client: WireClient,
  from: TopicPartition,
  fetchOffset: number,
  options: FetchOptions = {},
) {
  const { maxWaitMs = 0, minBytes = 1, maxBytes = 8 << 20, partitionMaxBytes = 8 << 20 } = options;
  const { currentLeaderEpoch = -1, rackId = '', isolationLevel = 0, version = 12 } = options;
  const partitions = [{ partition: from.partition, fetchOffset, partitionMaxBytes, currentLeaderEpoch }];
  const topics = [{ topic: from.topic, partitions }];
  const { responses } = await client.send(Fetch, version, {
    replicaId: -1,
    maxWaitMs,
    minBytes,
    maxBytes,
    rackId,
    isolationLevel,
    topics,
  });
  return first(first(responses).partitions);
}

export function batchesIn({ records }: { records: Buffer | null }): Buffer[] {
  if (records === null) throw new Error('the records of a Fetch reply were null, which librdkafka cannot parse');
  return splitBatches(records);
}

export async function recordsIn(batches: readonly Buffer[]) {
  const records = [];
  for (const batch of batches) for (const record of await decodeBatch(batch)) records.push(record);
  return records;
}

export async function textsIn(batches: readonly Buffer[]): Promise<string[]> {
  return (await recordsIn(batches)).map((record) => String(record.value));
}

export async function listOffset(
  client: WireClient,
  of: TopicPartition,
  timestamp: number,
  version = 7,
  currentLeaderEpoch = -1,
) {
  const topics = [{ name: of.topic, partitions: [{ partitionIndex: of.partition, timestamp, currentLeaderEpoch }] }];
  const response = await client.send(ListOffsets, version, { replicaId: -1, topics });
  return first(first(response.topics).partitions);
}

export interface CommitOptions {
  generationId?: number;
  memberId?: string;
  groupInstanceId?: string | null;
  metadata?: string;
}

/** Resolves to the error code. By default it commits from outside the group, as an admin tool does. */
export async function commitOffset(
  client: WireClient,
  groupId: string,
  of: TopicPartition,
  offset: number,
  options: CommitOptions = {},
) {
  const { generationId = -1, memberId = '', groupInstanceId = null, metadata = '' } = options;
  const partitions = [{ partitionIndex: of.partition, committedOffset: offset, committedMetadata: metadata }];
  const response = await client.send(OffsetCommit, 8, {
    groupId,
    generationIdOrMemberEpoch: generationId,
    memberId,
    groupInstanceId,
    topics: [{ name: of.topic, partitions }],
  });
  return first(first(response.topics).partitions).errorCode;
}

export async function fetchCommitted(client: WireClient, groupId: string, of: TopicPartition) {
  const topics = [{ name: of.topic, partitionIndexes: [of.partition] }];
  const response = await client.send(OffsetFetch, 7, { groupId, topics });
  const found = response.topics[0]?.partitions[0];
  return {
    errorCode: response.errorCode || first(first(response.topics).partitions).errorCode,
    offset: found?.committedOffset ?? -1,
    metadata: found?.metadata,
  };
}
