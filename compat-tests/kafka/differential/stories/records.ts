// What many stories do to a partition.
import { Fetch, type FetchRequestInput, type FetchRequestPartitionInput } from '../../../../wire/generated/fetch.js';
import { Produce, type ProduceRequestInput } from '../../../../wire/generated/produce.js';
import { batchAt } from '../../../../wire/testing/batches.js';
import { type BatchOptions, range } from '../../../support/values.js';
import type { Session, Topic } from '../session.js';

/** Before any story starts, so that a record's own time is never taken for the broker's clock. */
export const PAST_MS = Date.now() - 600_000;

export function batch(recordCount = 1, options?: BatchOptions, valueBytes?: number): Buffer {
  return batchAt(
    range(recordCount).map((index) => PAST_MS + index),
    options,
    valueBytes,
  );
}

export function writing(topic: Topic, records: Buffer, index = 0): ProduceRequestInput {
  return { acks: -1, timeoutMs: 30_000, topicData: [{ ...topic, partitionData: [{ index, records }] }] };
}

export async function fill(s: Session, topic: Topic, batches: readonly Buffer[], index = 0): Promise<void> {
  for (const records of batches) await s.setUp(Produce, writing(topic, records, index));
}

export function reading(topic: Topic, ...partitions: FetchRequestPartitionInput[]): FetchRequestInput {
  return { topics: [{ ...topic, partitions: partitions.map((given) => ({ partitionMaxBytes: 4 << 20, ...given })) }] };
}

export function readBack(s: Session, topic: Topic, label = 'what was stored', isolationLevel = 0) {
  return s.send(label, Fetch, { ...reading(topic, {}), isolationLevel });
}
