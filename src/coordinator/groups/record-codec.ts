// A key is: version, kind, tenant, group id, then what the kind adds. A value is: version, then its fields.
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { checkFormatVersion } from '../../storage/errors.js';
import type { KeyValue, RecordCodec } from '../state-machine.js';
import {
  readConsumer,
  readConsumerHeader,
  readHolding,
  writeConsumer,
  writeConsumerHeader,
  writeHolding,
} from './consumer/record-codec.js';
import {
  GROUP_STATES,
  type GroupHeader,
  type GroupRecord,
  type MemberProfile,
  ownCopy,
  type StoredOffset,
} from './records.js';

const FORMAT_VERSION = 1;
const COMPACT = true;
/** The position in this list is stored. */
const KINDS = ['header', 'member', 'assignment', 'offset', 'consumerHeader', 'consumer', 'holding'] as const;

const scratch = Buffer.allocUnsafeSlow(16 * 1024);

export const groupRecordCodec: RecordCodec<GroupRecord> = { encode, decode };

function encode(record: GroupRecord): KeyValue {
  const writer = new Writer(scratch);
  writer.int8(FORMAT_VERSION);
  writer.int8(KINDS.indexOf(record.kind));
  writer.string(record.key.tenant, COMPACT);
  writer.string(record.key.groupId, COMPACT);
  if (record.kind === 'offset') {
    writer.uuid(record.topicId);
    writer.int32(record.partitionIndex);
  } else if ('memberId' in record) {
    writer.string(record.memberId, COMPACT);
  }
  const keyBytes = writer.position;
  if (record.value === null) return { key: Buffer.from(writer.finish()), value: null };

  writer.int8(FORMAT_VERSION);
  if (record.kind === 'offset') writeOffset(writer, record.value);
  else if (record.kind === 'member') writeProfile(writer, record.value);
  else if (record.kind === 'header') writeHeader(writer, record.value);
  else if (record.kind === 'consumerHeader') writeConsumerHeader(writer, record.value);
  else if (record.kind === 'consumer') writeConsumer(writer, record.value);
  else if (record.kind === 'holding') writeHolding(writer, record.value);
  else writer.bytes(record.value, COMPACT);
  const both = Buffer.from(writer.finish());
  return { key: both.subarray(0, keyBytes), value: both.subarray(keyBytes) };
}

function decode(stored: KeyValue): GroupRecord {
  const reader = openVersioned(stored.key, 'key');
  const kind = readChoice(reader, KINDS, 'kind');
  const key = { tenant: reader.string(COMPACT), groupId: reader.string(COMPACT) };
  const value = stored.value && openVersioned(stored.value, 'value');
  switch (kind) {
    case 'header':
      return { kind, key, value: value && readHeader(value) };
    case 'member':
      return { kind, key, memberId: reader.string(COMPACT), value: value && readProfile(value) };
    case 'assignment':
      return { kind, key, memberId: reader.string(COMPACT), value: value && ownCopy(value.bytes(COMPACT)) };
    case 'consumerHeader':
      return { kind, key, value: value && readConsumerHeader(value) };
    case 'consumer':
      return { kind, key, memberId: reader.string(COMPACT), value: value && readConsumer(value) };
    case 'holding':
      return { kind, key, memberId: reader.string(COMPACT), value: value && readHolding(value) };
    case 'offset':
      return { kind, key, topicId: reader.uuid(), partitionIndex: reader.int32(), value: value && readOffset(value) };
  }
}

function openVersioned(bytes: Buffer, part: string): Reader {
  const reader = new Reader(bytes);
  checkFormatVersion(`a group record's ${part}`, reader.int8(), FORMAT_VERSION);
  return reader;
}

export function readChoice<Choice>(reader: Reader, choices: readonly Choice[], field: string): Choice {
  const position = reader.int8();
  const choice = choices[position];
  if (choice === undefined) throw new Error(`a group record has ${field} ${position}, unknown to this release`);
  return choice;
}

function writeHeader(writer: Writer, header: GroupHeader): void {
  writer.int8(GROUP_STATES.indexOf(header.state));
  writer.int32(header.generationId);
  writer.string(header.protocolType, COMPACT);
  writer.nullableString(header.protocolName, COMPACT);
  writer.nullableString(header.leaderId, COMPACT);
  writer.int64(header.changedAtMs);
}

function readHeader(reader: Reader): GroupHeader {
  return {
    state: readChoice(reader, GROUP_STATES, 'state'),
    generationId: reader.int32(),
    protocolType: reader.string(COMPACT),
    protocolName: reader.nullableString(COMPACT),
    leaderId: reader.nullableString(COMPACT),
    changedAtMs: reader.int64(),
  };
}

function writeProfile(writer: Writer, profile: MemberProfile): void {
  writer.nullableString(profile.groupInstanceId, COMPACT);
  writer.string(profile.clientId, COMPACT);
  writer.string(profile.clientHost, COMPACT);
  writer.int32(profile.sessionTimeoutMs);
  writer.int32(profile.rebalanceTimeoutMs);
  writer.uvarint(profile.protocols.length);
  for (const { name, metadata } of profile.protocols) {
    writer.string(name, COMPACT);
    writer.bytes(metadata, COMPACT);
  }
}

function readProfile(reader: Reader): MemberProfile {
  return {
    groupInstanceId: reader.nullableString(COMPACT),
    clientId: reader.string(COMPACT),
    clientHost: reader.string(COMPACT),
    sessionTimeoutMs: reader.int32(),
    rebalanceTimeoutMs: reader.int32(),
    protocols: Array.from({ length: reader.uvarint() }, () => ({
      name: reader.string(COMPACT),
      metadata: ownCopy(reader.bytes(COMPACT)),
    })),
  };
}

function writeOffset(writer: Writer, stored: StoredOffset): void {
  writer.int64(stored.offset);
  writer.int32(stored.leaderEpoch);
  writer.string(stored.metadata, COMPACT);
  writer.int64(stored.committedAtMs);
  writer.int64(stored.topicRevision);
}

function readOffset(reader: Reader): StoredOffset {
  return {
    offset: reader.int64(),
    leaderEpoch: reader.int32(),
    metadata: reader.string(COMPACT),
    committedAtMs: reader.int64(),
    topicRevision: reader.int64(),
  };
}
