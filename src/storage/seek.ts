// Finding records by time. Every function looks only at the records from the log's start to `endOffset`.
import { batchBaseOffset, batchMaxTimestamp } from '../../wire/batch.js';
import { decodeBatch, findRecordByTime, splitBatches } from '../../wire/records.js';
import { bufferPool } from '../platform/buffer-pool.js';
import type { Log } from './log.js';
import type { Segment } from './log-state.js';

export interface TimedOffset {
  readonly offset: number;
  readonly timestampMs: number;
}

/** One interval of the index, within which the wanted batch begins. More would be read and verified for nothing. */
const SCAN_BYTES = 128 * 1024;

/** The first record that is at least as late as `timestampMs`. */
export async function seekTime(log: Log, timestampMs: number, endOffset: number): Promise<TimedOffset | undefined> {
  const { segments, flushedOffset } = log.state;
  for (const segment of segments.filter(({ maxTimestamp }) => maxTimestamp >= timestampMs)) {
    const found = await seekInSegment(log, segment, timestampMs, endOffset);
    if (found !== undefined) return found;
  }
  return seekBetween(log, timestampMs, flushedOffset, endOffset);
}

/** The first record with the largest timestamp. */
export async function seekLatestTime(log: Log, endOffset: number): Promise<TimedOffset | undefined> {
  const { flushedOffset } = log.state;
  const segments = log.state.segments.toSorted((a, b) => b.maxTimestamp - a.maxTimestamp);
  let latestMs = await latestBetween(log, flushedOffset, endOffset);
  for (const segment of segments) {
    if (segment.maxTimestamp <= latestMs) break;
    // A segment's figure may come from a record that is expired, truncated or not yet committed.
    const found = await seekInSegment(log, segment, segment.maxTimestamp, endOffset);
    const to = Math.min(segment.endOffset, endOffset);
    latestMs = Math.max(latestMs, found?.timestampMs ?? (await latestBetween(log, segment.baseOffset, to)));
  }
  return latestMs < 0 ? undefined : seekTime(log, latestMs, endOffset);
}

async function seekInSegment(log: Log, segment: Segment, timestampMs: number, endOffset: number) {
  if (segment.endOffset <= log.state.firstOffset || segment.baseOffset >= endOffset || log.deleted) return undefined;
  // Compaction may have replaced the segment during an earlier read.
  const isListed = log.state.segments.some(({ serial }) => serial === segment.serial);
  const from = isListed ? await log.offsetBefore(segment, timestampMs) : segment.baseOffset;
  return seekBetween(log, timestampMs, from, Math.min(segment.endOffset, endOffset));
}

async function seekBetween(log: Log, timestampMs: number, from: number, to: number) {
  for await (const batch of batchesBetween(log, from, to)) {
    if (batchMaxTimestamp(batch, 0) < timestampMs) continue;
    const found = await findRecordByTime(batch, timestampMs, log.state.firstOffset);
    if (found !== undefined) return found;
  }
  return undefined;
}

async function latestBetween(log: Log, from: number, to: number): Promise<number> {
  let latestMs = -1;
  for await (const batch of batchesBetween(log, from, to)) {
    const { firstOffset } = log.state;
    if (batchBaseOffset(batch, 0) >= firstOffset) latestMs = Math.max(latestMs, batchMaxTimestamp(batch, 0));
    else {
      // The batch's own figure may come from a record that has been deleted.
      for (const { offset, timestampMs } of await decodeBatch(batch))
        if (offset >= firstOffset) latestMs = Math.max(latestMs, timestampMs);
    }
  }
  return latestMs;
}

/** A batch is valid only until the next is asked for or the loop ends. */
async function* batchesBetween(log: Log, from: number, to: number): AsyncGenerator<Buffer> {
  // Retention may move the start at any pause.
  for (let offset = from; (offset = Math.max(offset, log.state.firstOffset)) < to && !log.deleted;) {
    const slice = await log.read(offset, to, SCAN_BYTES);
    try {
      for (const chunk of slice.chunks) yield* splitBatches(chunk);
    } finally {
      if (slice.pooled !== undefined) bufferPool.give(slice.pooled);
    }
    offset = slice.endOffset;
  }
}
