import { batchBaseOffset, batchEndOffset, batchRecordCount, batchSizeBytes } from '../../../wire/batch.js';
import { findRecordByTime } from '../../../wire/records.js';
import { batchIsThinned } from '../../../wire/thinned-batch.js';
import { bufferPool } from '../../platform/buffer-pool.js';
import type { Log } from '../log.js';
import type { Slice } from '../tail.js';

/** Headers without records are passed in reads of this size, however little the consumer wants. */
const SEARCH_BYTES = 128 * 1024;

type Readable = Pick<Log, 'read' | 'deleted'> & { readonly state: Pick<Log['state'], 'startOffset' | 'endOffset'> };

/**
 * As `Log.read`, but from the first batch that has a record at or past `offset`. kafkajs takes its next offset from
 * the records that it gets, and would ask for the same empty batches for ever. If no record is left below
 * `endOffset`, the last batch is returned, which takes other clients to the end.
 */
export async function readSurvivors(
  log: Readable,
  offset: number,
  endOffset: number,
  maxBytes: number,
): Promise<Slice> {
  let slice = await log.read(offset, endOffset, maxBytes);
  while (batchIsThinned(slice.chunks[0]!, 0)) {
    const batches = slice.chunks[0]!;
    const next = slice.endOffset;
    let last = 0;
    for (let at = 0; at < batches.length; last = at, at += batchSizeBytes(batches, at)) {
      if (batchRecordCount(batches, at) > 0 && (await reaches(batches, at, offset))) return cut(slice, at, maxBytes);
    }
    if (next >= Math.min(endOffset, log.state.endOffset) || next < log.state.startOffset || log.deleted)
      return cut(slice, last, maxBytes);
    if (slice.pooled !== undefined) bufferPool.give(slice.pooled);
    slice = await log.read(next, endOffset, Math.max(maxBytes, SEARCH_BYTES));
  }
  return slice.sizeBytes > maxBytes ? cut(slice, 0, maxBytes) : slice;
}

async function reaches(batches: Buffer, at: number, offset: number): Promise<boolean> {
  if (batchBaseOffset(batches, at) >= offset || !batchIsThinned(batches, at)) return true;
  const batch = batches.subarray(at, at + batchSizeBytes(batches, at));
  return (await findRecordByTime(batch, -Infinity, offset)) !== undefined;
}

function cut({ chunks, pooled }: Slice, from: number, maxBytes: number): Slice {
  const batches = chunks[0]!;
  let last = from;
  let end = from + batchSizeBytes(batches, from);
  while (end < batches.length && end + batchSizeBytes(batches, end) - from <= maxBytes) {
    last = end;
    end += batchSizeBytes(batches, end);
  }
  return {
    chunks: [batches.subarray(from, end)],
    sizeBytes: end - from,
    endOffset: batchEndOffset(batches, last),
    pooled,
  };
}
