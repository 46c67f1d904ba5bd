// The batches that compaction leaves behind. Each keeps its base offset and last offset delta, whatever it has lost.
import {
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  BATCH_PREFIX_BYTES,
  batchBaseOffset,
  BatchField,
  BatchFlag,
  batchLastOffsetDelta,
  batchProducerId,
  batchRecordCount,
  stampBatch,
  stampCrc,
} from './batch.js';
import { writeInt32, writeInt64 } from './integers.js';

/** What a last offset delta can express. */
export const GAP_OFFSETS_MAX = 2 ** 31 - 1;

/** Whether some offset of the batch has no record. */
export function batchIsThinned(buffer: Buffer, at: number): boolean {
  return batchRecordCount(buffer, at) <= batchLastOffsetDelta(buffer, at);
}

/** A gap stands for a run of removed batches. It has no producer, so it can be cut anywhere. */
export function batchIsGap(buffer: Buffer, at: number): boolean {
  return batchRecordCount(buffer, at) === 0 && batchProducerId(buffer, at) < 0;
}

/** Fills a buffer of `BATCH_HEADER_BYTES`. */
export function writeGap(header: Buffer, baseOffset: number, endOffset: number, leaderEpoch: number): void {
  header.fill(0xff);
  stampBatch(header, 0, baseOffset, leaderEpoch);
  header[BatchField.Magic] = BATCH_MAGIC;
  writeInt32(header, BatchField.LastOffsetDelta, endOffset - baseOffset - 1);
  emptyBatch(header);
}

/** Leaves a header that says only which producer had written which offsets. */
export function emptyBatch(batch: Buffer): void {
  batch.writeInt16BE(0, BatchField.Attributes);
  writeInt64(batch, BatchField.BaseTimestamp, -1);
  describeRecords(batch, 0, 0, -1);
}

/** For a batch whose header is followed by other records than before. */
export function describeRecords(batch: Buffer, bodyBytes: number, recordCount: number, maxTimestampMs: number): void {
  writeInt32(batch, BatchField.Length, BATCH_HEADER_BYTES + bodyBytes - BATCH_PREFIX_BYTES);
  writeInt32(batch, BatchField.RecordCount, recordCount);
  writeInt64(batch, BatchField.MaxTimestamp, maxTimestampMs);
  stampCrc(batch);
}

/** Makes a batch of a committed transaction an ordinary one, which no longer needs its marker. */
export function clearTransactional(batch: Buffer): void {
  batch[BatchField.Attributes + 1]! &= ~BatchFlag.Transactional;
  stampCrc(batch);
}

/** Cuts the batch at `at`, in place, to the offsets that are wanted. Any batch but a gap stays as it is. */
export function cutGap(buffer: Buffer, at: number, offset: number, endOffset: number): void {
  if (!batchIsGap(buffer, at)) return;
  const baseOffset = batchBaseOffset(buffer, at);
  const gapEnd = baseOffset + batchLastOffsetDelta(buffer, at) + 1;
  const header = buffer.subarray(at, at + BATCH_HEADER_BYTES);
  const leaderEpoch = header.readInt32BE(BatchField.LeaderEpoch);
  writeGap(header, Math.max(baseOffset, offset), Math.min(gapEnd, endOffset), leaderEpoch);
}
