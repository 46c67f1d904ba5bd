import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchCrcMatches,
  batchLeaderEpoch,
  batchSizeBytes,
  BatchField,
  BATCH_MAGIC,
} from '../../wire/batch.js';

/** Whether a batch with this base offset starts at `at` and ends by `end`. Its content is not looked at. */
export function isFramedBatch(buffer: Buffer, at: number, end: number, baseOffset: number): boolean {
  if (at + BATCH_HEADER_BYTES > end || batchBaseOffset(buffer, at) !== baseOffset) return false;
  const sizeBytes = batchSizeBytes(buffer, at);
  return sizeBytes >= BATCH_HEADER_BYTES && at + sizeBytes <= end;
}

/** The checksum leaves out the offset, the epoch and the magic byte, so those are compared with what they must be. */
export function isIntactBatch(buffer: Buffer, at: number, end: number, baseOffset: number, epoch: number): boolean {
  return (
    isFramedBatch(buffer, at, end, baseOffset) &&
    batchLeaderEpoch(buffer, at) === epoch &&
    buffer[at + BatchField.Magic] === BATCH_MAGIC &&
    batchCrcMatches(buffer, at)
  );
}
