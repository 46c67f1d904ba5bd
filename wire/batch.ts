// The fixed header of a record batch (magic 2), read and stamped in place. `at` is where the batch starts.
import { crc32c } from './crc.js';
import { readInt32, readInt64, writeInt32, writeInt64 } from './integers.js';

export const BATCH_HEADER_BYTES = 61;
export const BATCH_MAGIC = 2;

/** Where each header field starts. The CRC covers everything from the attributes on. */
export const BatchField = {
  BaseOffset: 0,
  Length: 8,
  LeaderEpoch: 12,
  Magic: 16,
  Crc: 17,
  Attributes: 21,
  LastOffsetDelta: 23,
  BaseTimestamp: 27,
  MaxTimestamp: 35,
  ProducerId: 43,
  ProducerEpoch: 51,
  BaseSequence: 53,
  RecordCount: 57,
} as const;

/** The base offset and the length itself, which the length does not count. */
export const BATCH_PREFIX_BYTES = BatchField.LeaderEpoch;

/** Bits in the low byte of the attributes. */
export const BatchFlag = {
  CompressionMask: 0x07,
  LogAppendTime: 0x08,
  Transactional: 0x10,
  Control: 0x20,
  DeleteHorizon: 0x40,
} as const;

/** In the high byte of the attributes, which Kafka leaves unused: some values are references. See references.ts. */
export const REFERENCES_FLAG = 0x40;

export const Compression = { None: 0, Gzip: 1, Snappy: 2, Lz4: 3, Zstd: 4 } as const;
export type Compression = (typeof Compression)[keyof typeof Compression];

const FLAGS_AT = BatchField.Attributes + 1;

/** The whole batch, header included. */
export function batchSizeBytes(buffer: Buffer, at: number): number {
  return BATCH_PREFIX_BYTES + readInt32(buffer, at + BatchField.Length);
}

export function batchBaseOffset(buffer: Buffer, at: number): number {
  return readInt64(buffer, at + BatchField.BaseOffset);
}

/** One past the last offset. */
export function batchEndOffset(buffer: Buffer, at: number): number {
  return batchBaseOffset(buffer, at) + batchLastOffsetDelta(buffer, at) + 1;
}

export function batchLeaderEpoch(buffer: Buffer, at: number): number {
  return readInt32(buffer, at + BatchField.LeaderEpoch);
}

export function batchLastOffsetDelta(buffer: Buffer, at: number): number {
  return readInt32(buffer, at + BatchField.LastOffsetDelta);
}

export function batchBaseTimestamp(buffer: Buffer, at: number): number {
  return readInt64(buffer, at + BatchField.BaseTimestamp);
}

export function batchMaxTimestamp(buffer: Buffer, at: number): number {
  return readInt64(buffer, at + BatchField.MaxTimestamp);
}

export function batchProducerId(buffer: Buffer, at: number): number {
  return readInt64(buffer, at + BatchField.ProducerId);
}

export function batchProducerEpoch(buffer: Buffer, at: number): number {
  return readInt32(buffer, at + BatchField.ProducerEpoch) >> 16;
}

export function batchBaseSequence(buffer: Buffer, at: number): number {
  return readInt32(buffer, at + BatchField.BaseSequence);
}

export function batchRecordCount(buffer: Buffer, at: number): number {
  return readInt32(buffer, at + BatchField.RecordCount);
}

export function batchFlags(buffer: Buffer, at: number): number {
  return buffer[at + FLAGS_AT]!;
}

/** One of `Compression`, unless the batch is unchecked. */
export function batchCompression(buffer: Buffer, at: number): number {
  return batchFlags(buffer, at) & BatchFlag.CompressionMask;
}

export function batchIsTransactional(buffer: Buffer, at: number): boolean {
  return (batchFlags(buffer, at) & BatchFlag.Transactional) !== 0;
}

export function batchIsControl(buffer: Buffer, at: number): boolean {
  return (batchFlags(buffer, at) & BatchFlag.Control) !== 0;
}

export function batchHasReferences(buffer: Buffer, at: number): boolean {
  return (buffer[at + BatchField.Attributes]! & REFERENCES_FLAG) !== 0;
}

/** If so, the max timestamp is the time of every record in the batch. */
export function batchHasLogAppendTime(buffer: Buffer, at: number): boolean {
  return (batchFlags(buffer, at) & BatchFlag.LogAppendTime) !== 0;
}

/** Safe on any bytes: a batch that is cut short, or has an impossible length, does not match. */
export function batchCrcMatches(buffer: Buffer, at: number): boolean {
  if (buffer.length - at < BATCH_HEADER_BYTES) return false;
  const sizeBytes = batchSizeBytes(buffer, at);
  if (sizeBytes < BATCH_HEADER_BYTES || sizeBytes > buffer.length - at) return false;
  return readInt32(buffer, at + BatchField.Crc) >>> 0 === computeCrc(buffer, at, sizeBytes);
}

/** Gives a batch its place in the log. Neither field is under the CRC. */
export function stampBatch(buffer: Buffer, at: number, baseOffset: number, leaderEpoch: number): void {
  writeInt64(buffer, at + BatchField.BaseOffset, baseOffset);
  writeInt32(buffer, at + BatchField.LeaderEpoch, leaderEpoch);
}

export function stampLogAppendTime(batch: Buffer, timeMs: number): void {
  batch[FLAGS_AT] = batchFlags(batch, 0) | BatchFlag.LogAppendTime;
  stampMaxTimestamp(batch, timeMs);
}

export function stampMaxTimestamp(batch: Buffer, timeMs: number): void {
  writeInt64(batch, BatchField.MaxTimestamp, timeMs);
  stampCrc(batch);
}

export function stampCrc(batch: Buffer): void {
  batch.writeUInt32BE(computeCrc(batch, 0, batchSizeBytes(batch, 0)), BatchField.Crc);
}

function computeCrc(buffer: Buffer, at: number, sizeBytes: number): number {
  // A plain view is cheaper to make than a Buffer.
  const start = buffer.byteOffset + at + BatchField.Attributes;
  return crc32c(new Uint8Array(buffer.buffer, start, sizeBytes - BatchField.Attributes));
}
