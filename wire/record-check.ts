// The walk over every record that a producer sends. It has varint readers of its own, sharing one cursor, because it
// must not throw, nor allocate for a sound batch. A record is:
//   length, attributes (one byte), timestamp delta, offset delta, key, value, header count, then each key and value
import { isUtf8 } from 'node:buffer';
import { batchBaseTimestamp, batchLastOffsetDelta, batchRecordCount } from './batch.js';
import {
  invalidRecord,
  type BatchRefusal,
  type BatchRules,
  RECORD_ERRORS_MAX,
  type RecordError,
} from './batch-rules.js';
import { ErrorCode } from './errors.js';
import { stablePartitionOf } from './key-routing.js';

const NO_TIMESTAMP = -1;
const NULL_LENGTH = -1;
/** No length, count or offset delta may be below -1, so a broken varint needs no check of its own. */
const BROKEN = -2;

let position = 0;

/** Checks the records from `start` to the end of `records`. Returns their latest time if all are sound. */
export function checkRecords(batch: Buffer, records: Buffer, start: number, rules: BatchRules): number | BatchRefusal {
  const count = batchRecordCount(batch, 0);
  const baseTimestampMs = batchBaseTimestamp(batch, 0);
  const earliestMs = Math.max(rules.timestampMinMs, Number.MIN_SAFE_INTEGER);
  const latestMs = Math.min(rules.timestampMaxMs, Number.MAX_SAFE_INTEGER);
  const recordsEnd = records.length;
  const { routing, isCopy = false } = rules;
  let lastDelta = -1;
  const valueBytesMax = rules.valueBytesMax ?? recordsEnd;
  let maxTimestampMs = NO_TIMESTAMP;
  let breaches: Breaches | undefined;

  position = start;
  for (let index = 0; index < count; index++) {
    if (position === recordsEnd) return invalidRecord(`The batch declares ${count} records but holds ${index}`);
    const sizeBytes = varint(records, recordsEnd);
    if (sizeBytes <= 0 || sizeBytes > recordsEnd - position) return refuse(index, 'has a length that does not fit');
    const end = position + sizeBytes;
    position++;

    const timestampMs = baseTimestampMs + varlong(records, end);
    const isUntimely = !(timestampMs >= earliestMs && timestampMs <= latestMs) && timestampMs !== NO_TIMESTAMP;
    if (isUntimely && Number.isNaN(timestampMs)) return refuse(index, 'has no valid timestamp delta');
    if (timestampMs > maxTimestampMs) maxTimestampMs = timestampMs;
    const delta = varint(records, end);
    if (isCopy) {
      if (delta <= lastDelta || delta > batchLastOffsetDelta(batch, 0)) return refuse(index, 'is out of order');
      lastDelta = delta;
    } else if (delta !== index) return refuse(index, `does not have offset delta ${index}`);

    const keyBytes = skipBytes(records, end);
    if (routing !== undefined && keyBytes >= 0) {
      const home = stablePartitionOf(records, position - keyBytes, position, routing);
      if (home !== routing.index) return refuse(index, `has a key that key.routing=stable puts in partition ${home}`);
    }
    const valueBytes = keyBytes < NULL_LENGTH ? BROKEN : skipBytes(records, end);
    if (valueBytes < NULL_LENGTH) return refuse(index, 'has a key or value that does not fit');
    if (valueBytes > valueBytesMax) return largeValue(index, valueBytes, valueBytesMax);
    if (keyBytes === NULL_LENGTH && rules.requireKeys) (breaches ??= new Breaches()).noKey(index);
    else if (isUntimely) (breaches ??= new Breaches()).untimely(index, timestampMs, earliestMs, latestMs);

    const headerCount = varint(records, end);
    const problem = headerCount === 0 ? undefined : checkHeaders(records, headerCount, end, isCopy);
    if (problem !== undefined) return refuse(index, problem);
    if (position !== end) return refuse(index, 'has bytes after its last field');
  }
  if (position !== recordsEnd) return invalidRecord(`${recordsEnd - position} bytes follow the last record`);
  return breaches?.refusal() ?? maxTimestampMs;
}

function checkHeaders(records: Buffer, count: number, end: number, isCopy: boolean): string | undefined {
  if (count < 0) return 'has no valid header count';
  for (let left = count; left > 0; left--) {
    const keyBytes = skipBytes(records, end);
    if (keyBytes < 0) return 'has a header key that is null or does not fit';
    // librdkafka's Python binding cannot return the headers of a record with such a key.
    if (!isCopy && !isText(records, position - keyBytes, position)) return 'has a header key that is not UTF-8';
    if (skipBytes(records, end) < NULL_LENGTH) return 'has a header value that does not fit';
  }
  return undefined;
}

export function isText(records: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) {
    if (records[at]! >= 0x80) return isUtf8(records.subarray(at, end));
  }
  return true;
}

/** Steps over a length and that many bytes, and returns the length. */
function skipBytes(records: Buffer, end: number): number {
  const length = varint(records, end);
  if (length > end - position) return BROKEN;
  if (length > 0) position += length;
  return length;
}

function varint(records: Buffer, end: number): number {
  let at = position;
  let zigzag = 0;
  for (let shift = 0; at < end; shift += 7) {
    const byte = records[at++]!;
    if (shift === 28 && byte > 0x0f) break;
    zigzag |= (byte & 0x7f) << shift;
    if (byte < 0x80) {
      position = at;
      return (zigzag >>> 1) ^ -(zigzag & 1);
    }
  }
  return BROKEN;
}

/** NaN if it is broken, or too large to be exact. */
function varlong(records: Buffer, end: number): number {
  if (position >= end) return NaN;
  let byte = records[position++]!;
  const negative = (byte & 1) === 1;
  let magnitude = (byte & 0x7f) >> 1;
  for (let scale = 64; byte >= 0x80; scale *= 128) {
    if (position >= end || scale > 2 ** 62) return NaN;
    byte = records[position++]!;
    magnitude += (byte & 0x7f) * scale;
  }
  if (magnitude > Number.MAX_SAFE_INTEGER) return NaN;
  return negative ? -magnitude - 1 : magnitude;
}

function refuse(index: number, problem: string): BatchRefusal {
  return invalidRecord(`Record ${index} ${problem}`);
}

function largeValue(index: number, sizeBytes: number, bytesMax: number): BatchRefusal {
  const message = `Record ${index} has a value of ${sizeBytes} bytes, and the limit is ${bytesMax}`;
  return { errorCode: ErrorCode.MessageTooLarge, message, mayHoldPayloads: true };
}

/** The records that break a rule of the topic. As in Kafka, a bad time decides the error code. */
class Breaches {
  private readonly recordErrors: RecordError[] = [];
  private first: BatchRefusal | undefined;

  noKey(index: number): void {
    this.first ??= refuse(index, 'has no key, which a compacted topic needs');
    this.list(index, 'A compacted topic needs a key');
  }

  untimely(index: number, timestampMs: number, earliestMs: number, latestMs: number): void {
    if (this.first?.errorCode !== ErrorCode.InvalidTimestamp) {
      const bound =
        timestampMs > latestMs
          ? `the latest allowed is ${latestMs}; see message.timestamp.after.max.ms`
          : `the earliest allowed is ${earliestMs}; see message.timestamp.before.max.ms`;
      const message = `Record ${index} has timestamp ${timestampMs}, and ${bound}`;
      this.first = { errorCode: ErrorCode.InvalidTimestamp, message };
    }
    this.list(index, "The timestamp is outside the topic's bounds");
  }

  refusal(): BatchRefusal | undefined {
    return this.first && { ...this.first, recordErrors: this.recordErrors };
  }

  private list(batchIndex: number, batchIndexErrorMessage: string): void {
    if (this.recordErrors.length < RECORD_ERRORS_MAX) this.recordErrors.push({ batchIndex, batchIndexErrorMessage });
  }
}
