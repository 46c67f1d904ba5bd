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

/** The body in the value of a 'waiting' record, as views of it. Undefined if it was too large to copy. */
export function decodeBody(value: Buffer, offset: number): DecodedRecord | undefined {
  const reader = openVersioned(value, 'value');
  readWaiting(reader);
  if (!reader.boolean()) return undefined;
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
  }
  const keyBytes = writer.position;
  if (record.value === null) return { key: Buffer.from(writer.finish()), value: null };

  writer.int8(FORMAT_VERSION);
  if (record.kind === 'waiting') writeWaiting(writer, record.value);
  else if (record.kind === 'status') writeStatus(writer, record.value);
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
      return { kind, key, topicId, partitionIndex, offset, value: value && readWaiting(value) };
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
  if (body === undefined) return;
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

function readWaiting(reader: Reader): Waiting {
  return {
    order: readChoice(reader, ORDERS, 'order'),
    keyId: reader.nullableString(COMPACT),
    sizeBytes: reader.int64(),
    firstSeenAtMs: reader.int64(),
    topicRevision: reader.int64(),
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
