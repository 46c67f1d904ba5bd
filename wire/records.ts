// Whole records in and out of batches, for the broker's own topics, look-ups by time and tools. Produce and Fetch
// never come here: they pass batches on as bytes.
import {
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  BATCH_PREFIX_BYTES,
  batchCompression,
  batchEndOffset,
  BatchField,
  batchMaxTimestamp,
  batchSizeBytes,
  Compression,
  stampCrc,
} from './batch.js';
import { compressorFor, isCodecLoaded } from './compression/index.js';
import { runLater, runNow } from './inflate/index.js';
import type { Job, Outcome } from './inflate/job.js';
import { INFLATED_BYTES_MAX } from './limits.js';
import { MalformedMessageError } from './reader.js';
import {
  findRecord,
  readRecords,
  type DecodedRecord,
  type RecordHeader,
  type RecordPosition,
} from './record-reader.js';
import { Writer } from './writer.js';

export type { DecodedRecord, RecordHeader, RecordPosition };

/** gzip takes a few milliseconds over this much. More goes to the worker thread. */
const LOOP_DEFLATE_BYTES_MAX = 128 * 1024;

export interface RecordInput {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: readonly RecordHeader[];
  readonly timestampMs: number;
}

export interface BatchOptions {
  /** Anything but None needs `await loadCodecs()` first. */
  readonly compression?: Compression;
  readonly producerId?: number;
  readonly producerEpoch?: number;
  readonly baseSequence?: number;
  /** Of `BatchFlag`. */
  readonly flags?: number;
}

/** A batch as a producer would send it: base offset 0 and no leader epoch. */
export function encodeBatch(records: readonly RecordInput[], options: BatchOptions = {}): Buffer {
  const { compression = Compression.None } = options;
  const baseTimestampMs = records[0]?.timestampMs;
  if (baseTimestampMs === undefined) throw new RangeError('a batch needs at least one record');
  const plain = encodeRecords(records, baseTimestampMs);
  const body = compression === Compression.None ? plain : compressorFor(compression).compress(plain);

  const batch = Buffer.allocUnsafe(BATCH_HEADER_BYTES + body.length);
  batch.set(body, BATCH_HEADER_BYTES);
  const maxTimestampMs = records.reduce((latest, record) => Math.max(latest, record.timestampMs), -1);
  sealBatch(batch, { count: records.length, baseTimestampMs, maxTimestampMs }, options);
  return batch;
}

/** Writes the header of a batch whose records are in place. */
export function sealBatch(
  batch: Buffer,
  { count, baseTimestampMs, maxTimestampMs }: { count: number; baseTimestampMs: number; maxTimestampMs: number },
  options: BatchOptions = {},
): void {
  const { compression = Compression.None, producerId = -1, producerEpoch = -1, baseSequence = -1 } = options;
  const writer = new Writer(batch);
  writer.int64(0);
  writer.int32(batch.length - BATCH_PREFIX_BYTES);
  writer.int32(-1);
  writer.int8(BATCH_MAGIC);
  writer.int32(0); // The CRC, once the rest is known.
  writer.int16(compression | (options.flags ?? 0));
  writer.int32(count - 1);
  writer.int64(baseTimestampMs);
  writer.int64(maxTimestampMs);
  writer.int64(producerId);
  writer.int16(producerEpoch);
  writer.int32(baseSequence);
  writer.int32(count);
  stampCrc(batch);
}

function encodeRecords(records: readonly RecordInput[], baseTimestampMs: number): Buffer {
  const all = new Writer();
  // A record starts with its own length, so each is drafted first.
  const draft = new Writer();
  for (const [index, { key, value, headers = [], timestampMs }] of records.entries()) {
    draft.position = 0;
    draft.int8(0);
    draft.varlong(timestampMs - baseTimestampMs);
    draft.varint(index);
    writeSized(draft, key);
    writeSized(draft, value);
    draft.varint(headers.length);
    for (const header of headers) {
      writeSized(draft, Buffer.from(header.key));
      writeSized(draft, header.value);
    }
    writeSized(all, draft.finish());
  }
  return all.finish();
}

function writeSized(writer: Writer, bytes: Buffer | null): void {
  writer.varint(bytes === null ? -1 : bytes.length);
  if (bytes !== null) writer.raw(bytes);
}

/** Views of the whole batches in a buffer. A last one that is cut short, as Kafka's fetches may end, is left out. */
export function splitBatches(buffer: Buffer): Buffer[] {
  const batches: Buffer[] = [];
  for (let at = 0; buffer.length - at >= BATCH_PREFIX_BYTES;) {
    const sizeBytes = batchSizeBytes(buffer, at);
    if (sizeBytes < BATCH_HEADER_BYTES)
      throw new MalformedMessageError(`the batch at byte ${at} has size ${sizeBytes}`);
    if (sizeBytes > buffer.length - at) break;
    batches.push(buffer.subarray(at, at + sizeBytes));
    at += sizeBytes;
  }
  return batches;
}

/** The keys and values of an uncompressed batch are views of it. The CRC is not checked. */
export async function decodeBatch(batch: Buffer): Promise<DecodedRecord[]> {
  requireOneBatch(batch);
  if (batchCompression(batch, 0) === Compression.None) return readRecords(batch, batch.subarray(BATCH_HEADER_BYTES));
  const header = Buffer.from(batch.subarray(0, BATCH_HEADER_BYTES));
  return readRecords(header, await inflateRecords(batch));
}

/** The records of a compressed batch, in memory of their own. */
export async function inflateRecords(batch: Buffer, bytesMax = INFLATED_BYTES_MAX): Promise<Buffer> {
  const { result } = await runOnCompressed(batch, { kind: 'inflate' }, bytesMax);
  return Buffer.from(result.buffer, result.byteOffset, result.length);
}

/** The header as it is, followed by the records compressed with its codec. */
export async function deflateRecords(header: Buffer, records: Buffer): Promise<Buffer> {
  const compression = batchCompression(header, 0);
  if (records.length <= LOOP_DEFLATE_BYTES_MAX && isCodecLoaded(compression))
    return Buffer.concat([header, compressorFor(compression).compress(records)]);
  const { outcome } = await runLater(Buffer.concat([header, records]), { kind: 'deflate' }, INFLATED_BYTES_MAX);
  if (outcome.refusal !== undefined) throw new MalformedMessageError(outcome.refusal.message);
  return Buffer.concat([header, outcome.result]);
}

/** The first record at or after `fromOffset` whose time is at or after `timestampMs`. */
export async function findRecordByTime(
  batch: Buffer,
  timestampMs: number,
  fromOffset: number,
): Promise<RecordPosition | undefined> {
  requireOneBatch(batch);
  if (batchMaxTimestamp(batch, 0) < timestampMs || batchEndOffset(batch, 0) <= fromOffset) return undefined;
  const least = { offset: fromOffset, timestampMs };
  if (batchCompression(batch, 0) === Compression.None)
    return findRecord(batch, batch.subarray(BATCH_HEADER_BYTES), least);
  return (await runOnCompressed(batch, { kind: 'find', least })).result;
}

async function runOnCompressed<J extends Job>(
  batch: Buffer,
  job: J,
  bytesMax = INFLATED_BYTES_MAX,
): Promise<Extract<Outcome<J>, { inflatedBytes: number }>> {
  const outcome = runNow(batch, job, bytesMax) ?? (await runLater(batch, job, bytesMax)).outcome;
  if (outcome.refusal !== undefined) throw new MalformedMessageError(outcome.refusal.message);
  return outcome;
}

function requireOneBatch(batch: Buffer): void {
  if (
    batch.length < BATCH_HEADER_BYTES ||
    batchSizeBytes(batch, 0) !== batch.length ||
    batch[BatchField.Magic] !== BATCH_MAGIC ||
    batchCompression(batch, 0) > Compression.Zstd
  ) {
    throw new MalformedMessageError('the bytes are not one record batch of a known format');
  }
}
