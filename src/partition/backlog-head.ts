// Finds the first record that a consumer at some offset has yet to process. Markers, aborted records and the holes that
// compaction leaves take offsets too, and a consumer that has read everything else may never commit past them.
import {
  batchBaseOffset,
  batchBaseTimestamp,
  batchEndOffset,
  batchHasLogAppendTime,
  batchIsControl,
  batchIsTransactional,
  batchMaxTimestamp,
  batchProducerId,
  batchRecordCount,
} from '../../wire/batch.js';
import { findRecordByTime, type RecordPosition, splitBatches } from '../../wire/records.js';
import { bufferPool } from '../platform/buffer-pool.js';
import type { Log } from '../storage/log.js';
import { readStretch, type SegmentPlace, STRETCH_BYTES } from '../storage/stretch.js';
import type { AbortedTransaction } from './aborted-index.js';
import { abortedBetween } from './aborted-reads.js';
import type { Partition } from './partition.js';
import type { ProducerState } from './producer-state.js';

/** A longer run of aborted records is taken for a backlog. */
const SKIPPED_BYTES_MAX = 32 * STRETCH_BYTES;

export interface BacklogHead {
  /** Undefined if nothing is left to process. A time below 0 is unknown. */
  readonly first: RecordPosition | undefined;
  readonly place: SegmentPlace | undefined;
  /** Offsets after the first that were seen to hold nothing to process. */
  readonly idleCount: number;
  /** Whether further appends and the ends of transactions can change none of this. */
  readonly isFinal: boolean;
}

/** Whether every offset holds a record to process. */
function isDense({ state }: Log<ProducerState>): boolean {
  // A pass swaps in its first segments before it raises the clean offset.
  const isCompacted = state.compaction.cleanOffset > 0 || state.segments[0]?.oldestMs !== undefined;
  return state.derived.transactions === undefined && !isCompacted;
}

/** The answer, if a batch's header in memory gives it. */
export function glanceAtHead({ log }: Partition, offset: number): BacklogHead | undefined {
  const batch = isDense(log) ? log.tail.read(offset, offset + 1, 1)?.chunks[0] : undefined;
  if (batch === undefined) return undefined;
  const latestMs = batchMaxTimestamp(batch, 0);
  const timestampMs = batchHasLogAppendTime(batch, 0) ? latestMs : batchBaseTimestamp(batch, 0);
  if (batchBaseOffset(batch, 0) !== offset && timestampMs !== latestMs) return undefined;
  return { first: { offset, timestampMs }, place: undefined, idleCount: 0, isFinal: true };
}

/** Rejects as `Log.read` does, also if retention overtakes it. */
export async function findHead({ log, decidedOffset }: Partition, from: number): Promise<BacklogHead> {
  const { commitOffset } = log;
  const countedBytesMax = isDense(log) ? 0 : STRETCH_BYTES;
  let first: RecordPosition | undefined;
  let place: SegmentPlace | undefined;
  let [offset, idleCount, skippedBytes, countedBytes] = [from, 0, 0, 0];
  const isDone = (): boolean => offset >= commitOffset || (first !== undefined && countedBytes >= countedBytesMax);
  while (!isDone()) {
    const stretch = await readStretch(log, offset);
    try {
      const decidedEnd = Math.min(stretch.endOffset, decidedOffset);
      const aborts = offset < decidedEnd ? await abortedBetween(log, offset, decidedEnd) : [];
      let bytesBefore = stretch.place?.bytesBefore ?? 0;
      for (const batch of splitBatches(stretch.chunks[0]!)) {
        if (isDone()) break;
        const endOffset = batchEndOffset(batch, 0);
        const recordCount = batchIsControl(batch, 0) || isAborted(batch, aborts) ? 0 : batchRecordCount(batch, 0);
        if (first !== undefined) idleCount += endOffset - offset - recordCount;
        else {
          if (recordCount > 0) first = await findRecordByTime(batch, -Infinity, offset);
          else if (skippedBytes > SKIPPED_BYTES_MAX) first = { offset, timestampMs: -1 };
          if (first !== undefined) idleCount = Math.max(0, endOffset - first.offset - recordCount);
          place = stretch.place && { serial: stretch.place.serial, bytesBefore };
        }
        if (first === undefined) skippedBytes += batch.length;
        else countedBytes += batch.length;
        bytesBefore += batch.length;
        offset = endOffset;
      }
    } finally {
      if (stretch.pooled !== undefined) bufferPool.give(stretch.pooled);
    }
  }
  const isFinal = first !== undefined && countedBytes >= countedBytesMax && offset <= decidedOffset;
  return { first, place, idleCount, isFinal };
}

function isAborted(batch: Buffer, aborts: readonly AbortedTransaction[]): boolean {
  if (!batchIsTransactional(batch, 0)) return false;
  const [producerId, offset] = [batchProducerId(batch, 0), batchBaseOffset(batch, 0)];
  return aborts.some(
    (each) => each.producerId === producerId && each.firstOffset <= offset && offset < each.markerOffset,
  );
}
