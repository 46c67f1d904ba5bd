// A reference stands in a stored record for a value that lies in the object store. Two marks tell it from a value: a
// bit in the batch's attributes, which no client may send, and the record's own attributes byte, which Kafka leaves
// unused. Such a batch is never compressed, and never reaches a client as it is.
import {
  BATCH_HEADER_BYTES,
  BATCH_PREFIX_BYTES,
  batchBaseOffset,
  BatchField,
  batchHasReferences,
  batchRecordCount,
  batchSizeBytes,
  REFERENCES_FLAG,
} from './batch.js';
import { crc32c, joinCrcs } from './crc.js';
import type { RecordHeader } from './record-reader.js';
import { MalformedMessageError, Reader } from './reader.js';
import { Writer } from './writer.js';

/** The attributes byte of a record whose value is a reference. */
export const REFERENCE_RECORD = 1;
export const REFERENCE_BYTES = 77;
const FORMAT_VERSION = 1;
const SHA256_BYTES = 32;

export interface Reference {
  /** The partition under which the object is catalogued. */
  readonly topicId: string;
  readonly partitionIndex: number;
  readonly objectId: string;
  readonly sizeBytes: number;
  readonly crc32c: number;
  /** In hexadecimal. */
  readonly sha256: string;
}

/** A record with a reference. The positions are those in its batch. */
export interface ReferringRecord {
  readonly offset: number;
  readonly reference: Reference;
  /** Where the record's length, its attributes, its value's length and its header count begin, and where it ends. */
  readonly recordAt: number;
  readonly attributesAt: number;
  readonly valueAt: number;
  readonly headersAt: number;
  readonly recordEnd: number;
}

/** A batch for a client. Each reference among its parts stands for its object's bytes. */
export interface ExpandedBatch {
  readonly sizeBytes: number;
  readonly parts: readonly (Buffer | Reference)[];
}

export function encodeReference(reference: Reference): Buffer {
  const writer = new Writer(Buffer.allocUnsafe(REFERENCE_BYTES));
  writer.int8(FORMAT_VERSION);
  writer.uuid(reference.topicId);
  writer.int32(reference.partitionIndex);
  writer.uuid(reference.objectId);
  writer.int32(reference.sizeBytes);
  writer.uint32(reference.crc32c);
  writer.raw(Buffer.from(reference.sha256, 'hex'));
  return writer.finish();
}

export function decodeReference(value: Buffer): Reference {
  const reader = new Reader(value);
  const version = reader.int8();
  if (version !== FORMAT_VERSION) throw new MalformedMessageError(`a reference has the unknown format ${version}`);
  return {
    topicId: reader.uuid(),
    partitionIndex: reader.int32(),
    objectId: reader.uuid(),
    sizeBytes: reader.int32(),
    crc32c: reader.uint32(),
    sha256: reader.raw(SHA256_BYTES).toString('hex'),
  };
}

/** For one stored batch. Compaction may have left none in a batch that is marked. */
export function referringRecords(batch: Buffer): ReferringRecord[] {
  if (!batchHasReferences(batch, 0)) return [];
  const found: ReferringRecord[] = [];
  const reader = new Reader(batch, BATCH_HEADER_BYTES);
  for (let left = batchRecordCount(batch, 0); left > 0; left--) {
    const recordAt = reader.position;
    const sizeBytes = reader.varint();
    const attributesAt = reader.position;
    const recordEnd = attributesAt + sizeBytes;
    if (reader.int8() === REFERENCE_RECORD) {
      reader.varlong();
      const offset = batchBaseOffset(batch, 0) + reader.varint();
      reader.skip(Math.max(reader.varint(), 0));
      const valueAt = reader.position;
      const reference = decodeReference(reader.raw(reader.varint()));
      found.push({ offset, reference, recordAt, attributesAt, valueAt, headersAt: reader.position, recordEnd });
    }
    reader.skip(recordEnd - reader.position);
  }
  return found;
}

/** For a batch of one record that was encoded anew with the bytes of its reference. It leaves the CRC wrong. */
export function markAsReferring(batch: Buffer): void {
  const reader = new Reader(batch, BATCH_HEADER_BYTES);
  reader.varint();
  batch[reader.position] = REFERENCE_RECORD;
  batch[BatchField.Attributes]! |= REFERENCES_FLAG;
}

/** Whether any of these whole batches is marked. */
export function holdsReferences(chunks: readonly Buffer[]): boolean {
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += batchSizeBytes(chunk, at)) if (batchHasReferences(chunk, at)) return true;
  }
  return false;
}

/** The batch with its values back. Its CRC is known before any of them is read. The parts do not refer to `batch`. */
export function expandBatch(batch: Buffer): ExpandedBatch {
  return rewrite(batch, ({ reference, headersAt, recordEnd }) => [
    varint(reference.sizeBytes),
    reference,
    batch.subarray(headersAt, recordEnd),
  ]);
}

/** The batch for a client that reads objects itself: each such record has an empty value, and one more header. */
export function describeBatch(batch: Buffer, headerFor: (reference: Reference) => RecordHeader): Buffer {
  const { parts } = rewrite(batch, ({ reference, headersAt, recordEnd }) => {
    const { key, value } = headerFor(reference);
    const reader = new Reader(batch, headersAt, recordEnd);
    const count = reader.varint();
    const added = [Buffer.from(key), value ?? Buffer.alloc(0)].flatMap((bytes) => [varint(bytes.length), bytes]);
    return [varint(0), varint(count + 1), reader.raw(reader.remaining), ...added];
  });
  return parts[0] as Buffer;
}

export function sizeOfPart(part: Buffer | Reference): number {
  return Buffer.isBuffer(part) ? part.length : part.sizeBytes;
}

/** `endOf` gives a referring record from its value's length on. */
function rewrite(batch: Buffer, endOf: (record: ReferringRecord) => (Buffer | Reference)[]): ExpandedBatch {
  const parts: (Buffer | Reference)[] = [];
  let run: Buffer[] = [];
  let at = 0;
  for (const record of referringRecords(batch)) {
    const start = batch.subarray(record.attributesAt + 1, record.valueAt);
    const end = endOf(record);
    const recordBytes = end.reduce((sum, part) => sum + sizeOfPart(part), 1 + start.length);
    run.push(batch.subarray(at, record.recordAt), varint(recordBytes), Buffer.of(0), start);
    for (const part of end) {
      if (Buffer.isBuffer(part)) run.push(part);
      else {
        parts.push(Buffer.concat(run), part);
        run = [];
      }
    }
    at = record.recordEnd;
  }
  parts.push(Buffer.concat([...run, batch.subarray(at)]));

  const first = parts[0] as Buffer;
  const sizeBytes = parts.reduce((sum, part) => sum + sizeOfPart(part), 0);
  first[BatchField.Attributes]! &= ~REFERENCES_FLAG;
  first.writeInt32BE(sizeBytes - BATCH_PREFIX_BYTES, BatchField.Length);
  let crc = crc32c(first.subarray(BatchField.Attributes));
  for (const part of parts.slice(1))
    crc = Buffer.isBuffer(part) ? crc32c(part, crc) : joinCrcs(crc, part.crc32c, part.sizeBytes);
  first.writeUInt32BE(crc, BatchField.Crc);
  return { sizeBytes, parts };
}

function varint(value: number): Buffer {
  const writer = new Writer(Buffer.allocUnsafe(5));
  writer.varint(value);
  return writer.finish();
}
