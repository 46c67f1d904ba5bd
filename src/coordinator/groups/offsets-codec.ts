// Adds retries and pending offsets to the records of groups. A pending key is: version, kind, tenant, group id, producer id. The value
// is: version, serial, then each offset's own key and value.
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { checkFormatVersion } from '../../storage/errors.js';
import { hasRetryKind, retryRecordCodec } from '../retries/record-codec.js';
import { isRetryRecord } from '../retries/records.js';
import type { KeyValue, RecordCodec } from '../state-machine.js';
import type { OffsetsTopicRecord } from './offsets-machine.js';
import { type OffsetRecord, type PendingRecord, placeOf } from './pending-offsets.js';
import { groupRecordCodec } from './record-codec.js';

const FORMAT_VERSION = 1;
/** Far from the kinds of group records. */
const PENDING_KIND = 127;
const COMPACT = true;

export const offsetsTopicCodec: RecordCodec<OffsetsTopicRecord> = {
  encode(record) {
    if (record.kind === 'pending') return encodePending(record);
    return isRetryRecord(record) ? retryRecordCodec.encode(record) : groupRecordCodec.encode(record);
  },
  decode(stored) {
    if (stored.key[1] === PENDING_KIND) return decodePending(stored);
    return hasRetryKind(stored) ? retryRecordCodec.decode(stored) : groupRecordCodec.decode(stored);
  },
};

function encodePending({ key, producerId, value }: PendingRecord): KeyValue {
  const writer = new Writer();
  writer.int8(FORMAT_VERSION);
  writer.int8(PENDING_KIND);
  writer.string(key.tenant, COMPACT);
  writer.string(key.groupId, COMPACT);
  writer.int64(producerId);
  if (value === null) return { key: writer.finish(), value };
  const keyBytes = writer.position;
  writer.int8(FORMAT_VERSION);
  writer.int64(value.serial);
  for (const offset of value.offsets.values()) {
    const stored = groupRecordCodec.encode(offset);
    writer.bytes(stored.key, COMPACT);
    writer.bytes(stored.value!, COMPACT);
  }
  const both = writer.finish();
  return { key: both.subarray(0, keyBytes), value: both.subarray(keyBytes) };
}

function decodePending(stored: KeyValue): PendingRecord {
  const reader = new Reader(stored.value === null ? stored.key : Buffer.concat([stored.key, stored.value]));
  checkFormatVersion('the key of pending offsets', reader.int8(), FORMAT_VERSION);
  reader.int8();
  const key = { tenant: reader.string(COMPACT), groupId: reader.string(COMPACT) };
  const producerId = reader.int64();
  if (stored.value === null) return { kind: 'pending', key, producerId, value: null };
  checkFormatVersion('a record of pending offsets', reader.int8(), FORMAT_VERSION);
  const serial = reader.int64();
  const offsets = new Map<string, OffsetRecord>();
  while (reader.remaining > 0) {
    const offset = groupRecordCodec.decode({
      key: reader.bytes(COMPACT),
      value: reader.bytes(COMPACT),
    }) as OffsetRecord;
    offsets.set(placeOf(offset), offset);
  }
  return { kind: 'pending', key, producerId, value: { serial, offsets } };
}
