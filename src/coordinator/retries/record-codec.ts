// A key is: version, kind, tenant, group id, then what the kind adds. A value is: version, then its fields.
import { Reader } from '../../../wire/reader.js';
import type { DecodedRecord } from '../../../wire/records.js';
import { decodeReference } from '../../../wire/references.js';
import { Writer } from '../../../wire/writer.js';
import { checkFormatVersion } from '../../storage/errors.js';
import { readChoice } from '../groups/record-codec.js';
import type { KeyValue, RecordCodec } from '../state-machine.js';
import {
  type Attempt,
  type Debt,
  ORDERS,
  type Redrive,
  RETRY_KINDS,
  type RetryRecord,
  STATES,
  type Status,
  type Waiting,
} from './records.js';

const FORMAT_VERSION = 1;
/** Far from the kinds of group records. */
const FIRST_KIND = 64;
const COMPACT = true;

const scratch = Buffer.allocUnsafeSlow(16 * 1024);

export const retryRecordCodec: RecordCodec<RetryRecord> = { encode, decode };

export function hasRetryKind({ key }: KeyValue): boolean {
  return RETRY_KINDS[key[1]! - FIRST_KIND] !== undefined;
}

/** The body in the value of a 'waiting' record, as views of it. Undefined if it is not there. */
export function decodeBody(value: Buffer, offset: number): DecodedRecord | undefined {
  const reader = openVersioned(value, 'value');
  return readWaiting(reader).hasBody ? readBody(reader, offset) : undefined;
}

/** The values of a body's 'part' records. Every coordinator splits it alike, so one can finish what another began. */
export function splitBody(body: DecodedRecord, partCount: number): Buffer[] {
  const writer = new Writer();
  writeBody(writer, body);
  const whole = writer.finish();
  const partBytes = Math.ceil(whole.length / partCount);
  return Array.from({ length: partCount }, (_, index) => whole.subarray(index * partBytes, (index + 1) * partBytes));
}

/** From the stored values of all its 'part' records, in order. */
export function joinBody(values: readonly Buffer[], offset: number): DecodedRecord {
  return readBody(
    new Reader(Buffer.concat(values.map((value) => openVersioned(value, 'value').bytes(COMPACT)))),
    offset,
  );
}

function readBody(reader: Reader, offset: number): DecodedRecord {
  const body = {
    offset,
    timestampMs: reader.int64(),
    key: reader.nullableBytes(COMPACT),
    value: reader.nullableBytes(COMPACT),
    headers: Array.from({ length: reader.uvarint() }, () => ({
      key: reader.bytes(COMPACT).toString(),
      value: reader.nullableBytes(COMPACT),
    })),
  };
  return reader.remaining > 0 && reader.boolean() ? { ...body, reference: decodeReference(body.value!) } : body;
}

export function decodeHistory(value: Buffer): Attempt[] {
  return readJson<Attempt[]>(openVersioned(value, 'value'));
}

function encode(record: RetryRecord): KeyValue {
  const writer = new Writer(scratch);
  writer.int8(FORMAT_VERSION);
  writer.int8(FIRST_KIND + RETRY_KINDS.indexOf(record.kind));
  writer.string(record.key.tenant, COMPACT);
  writer.string(record.key.groupId, COMPACT);
  if (record.kind === 'redrive') writer.string(record.redriveId, COMPACT);
  else {
    writer.uuid(record.topicId);
    writer.int32(record.partitionIndex);
    if (record.kind !== 'debt') writer.int64(record.offset);
    if (record.kind === 'part') writer.int32(record.index);
  }
  const keyBytes = writer.position;
  if (record.value === null) return { key: Buffer.from(writer.finish()), value: null };

  writer.int8(FORMAT_VERSION);
  if (record.kind === 'waiting') writeWaiting(writer, record.value);
  else if (record.kind === 'status') writeStatus(writer, record.value);
  else if (record.kind === 'part') writer.bytes(record.value, COMPACT);
  else writer.bytes(Buffer.from(JSON.stringify(record.value)), COMPACT);
  const both = Buffer.from(writer.finish());
  return { key: both.subarray(0, keyBytes), value: both.subarray(keyBytes) };
}

function decode(stored: KeyValue): RetryRecord {
  const reader = openVersioned(stored.key, 'key');
  const kind = RETRY_KINDS[reader.int8() - FIRST_KIND]!;
  const key = { tenant: reader.string(COMPACT), groupId: reader.string(COMPACT) };
  const value = stored.value && openVersioned(stored.value, 'value');
  if (kind === 'redrive')
    return { kind, key, redriveId: reader.string(COMPACT), value: value && readJson<Redrive>(value) };
  const topicId = reader.uuid();
  const partitionIndex = reader.int32();
  if (kind === 'debt') return { kind, key, topicId, partitionIndex, value: value && readJson<Debt>(value) };
  const offset = reader.int64();
  switch (kind) {
    case 'waiting':
      return { kind, key, topicId, partitionIndex, offset, value: value && readWaiting(value).waiting };
    case 'part':
      return {
        kind,
        key,
        topicId,
        partitionIndex,
        offset,
        index: reader.int32(),
        value: value && value.bytes(COMPACT),
      };
    case 'status':
      return { kind, key, topicId, partitionIndex, offset, value: value && readStatus(value) };
    case 'history':
      return { kind, key, topicId, partitionIndex, offset, value: value && readJson<Attempt[]>(value) };
  }
}

function openVersioned(bytes: Buffer, part: string): Reader {
  const reader = new Reader(bytes);
  checkFormatVersion(`a retry record's ${part}`, reader.int8(), FORMAT_VERSION);
  return reader;
}

function readJson<Value>(reader: Reader): Value {
  return JSON.parse(reader.bytes(COMPACT).toString()) as Value;
}

function writeWaiting(writer: Writer, { body, ...waiting }: Waiting): void {
  writer.int8(ORDERS.indexOf(waiting.order));
  writer.nullableString(waiting.keyId, COMPACT);
  writer.int64(waiting.sizeBytes);
  writer.int64(waiting.firstSeenAtMs);
  writer.int64(waiting.topicRevision);
  writer.boolean(body !== undefined);
  if (body !== undefined) writeBody(writer, body);
  else if (waiting.partCount !== undefined) writer.uvarint(waiting.partCount);
}

function writeBody(writer: Writer, body: DecodedRecord): void {
  writer.int64(body.timestampMs);
  writer.nullableBytes(body.key, COMPACT);
  writer.nullableBytes(body.value, COMPACT);
  writer.uvarint(body.headers.length);
  for (const { key, value } of body.headers) {
    writer.bytes(Buffer.from(key), COMPACT);
    writer.nullableBytes(value, COMPACT);
  }
  if (body.reference !== undefined) writer.boolean(true);
}

/** Leaves the reader at the body. A value with neither a body nor parts stands for a record that is still in its topic. */
function readWaiting(reader: Reader): { waiting: Waiting; hasBody: boolean } {
  const waiting = {
    order: readChoice(reader, ORDERS, 'order'),
    keyId: reader.nullableString(COMPACT),
    sizeBytes: reader.int64(),
    firstSeenAtMs: reader.int64(),
    topicRevision: reader.int64(),
  };
  const hasBody = reader.boolean();
  return {
    waiting: hasBody || reader.remaining === 0 ? waiting : { ...waiting, partCount: reader.uvarint() },
    hasBody,
  };
}

function writeStatus(writer: Writer, status: Status): void {
  writer.int8(STATES.indexOf(status.state));
  writer.int64(status.attempts);
  writer.int64(status.roundAttempts);
  writer.int64(status.roundStartedAtMs);
  writer.int64(status.failedAtMs);
  writer.int64(status.dueAtMs);
  writer.string(status.errorClass, COMPACT);
  writer.int64(status.serial);
  writer.boolean(status.isPublished);
}

function readStatus(reader: Reader): Status {
  return {
    state: readChoice(reader, STATES, 'state'),
    attempts: reader.int64(),
    roundAttempts: reader.int64(),
    roundStartedAtMs: reader.int64(),
    failedAtMs: reader.int64(),
    dueAtMs: reader.int64(),
    errorClass: reader.string(COMPACT),
    serial: reader.int64(),
    isPublished: reader.boolean(),
  };
}
