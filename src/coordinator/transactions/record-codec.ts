// A key is: version, tenant, transactional id. A value is: version, then its fields.
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { checkFormatVersion } from '../../storage/errors.js';
import type { KeyValue, RecordCodec } from '../state-machine.js';
import { IndexSet } from './index-set.js';
import {
  OUTCOMES,
  type ProducerIdentity,
  type Transaction,
  type TransactionalProducer,
  type TransactionRecord,
} from './records.js';

const FORMAT_VERSION = 1;
const COMPACT = true;

const scratch = Buffer.allocUnsafeSlow(4096);

export const transactionRecordCodec: RecordCodec<TransactionRecord> = { encode, decode };

function encode({ key, value }: TransactionRecord): KeyValue {
  const writer = new Writer(scratch);
  writer.int8(FORMAT_VERSION);
  writer.string(key.tenant, COMPACT);
  writer.string(key.transactionalId, COMPACT);
  const keyBytes = writer.position;
  if (value !== null) writeProducer(writer, value);
  const both = Buffer.from(writer.finish());
  return { key: both.subarray(0, keyBytes), value: value && both.subarray(keyBytes) };
}

function decode(stored: KeyValue): TransactionRecord {
  const reader = openVersioned(stored.key);
  const key = { tenant: reader.string(COMPACT), transactionalId: reader.string(COMPACT) };
  return { key, value: stored.value && readProducer(openVersioned(stored.value)) };
}

function openVersioned(bytes: Buffer): Reader {
  const reader = new Reader(bytes);
  checkFormatVersion('a transaction record', reader.int8(), FORMAT_VERSION);
  return reader;
}

function writeProducer(writer: Writer, producer: TransactionalProducer): void {
  const { previous, open, ended } = producer;
  writer.int8(FORMAT_VERSION);
  writeIdentity(writer, producer);
  writer.int32(producer.timeoutMs);
  writer.int64(producer.updatedAtMs);
  writer.int64(producer.nextSerial);
  writer.int8(previous === null ? 0 : 1);
  if (previous !== null) writeIdentity(writer, previous);
  writer.int8(open === null ? 0 : 1);
  if (open !== null) writeTransaction(writer, open);
  writer.int8(ended === null ? 0 : 1);
  if (ended === null) return;
  writeTransaction(writer, ended);
  writeIdentity(writer, ended);
  writer.int8(OUTCOMES.indexOf(ended.outcome));
}

function readProducer(reader: Reader): TransactionalProducer {
  return {
    ...readIdentity(reader),
    timeoutMs: reader.int32(),
    updatedAtMs: reader.int64(),
    nextSerial: reader.int64(),
    previous: reader.int8() === 1 ? readIdentity(reader) : null,
    open: reader.int8() === 1 ? readTransaction(reader) : null,
    ended:
      reader.int8() === 1
        ? { ...readTransaction(reader), ...readIdentity(reader), outcome: OUTCOMES[reader.int8()]! }
        : null,
  };
}

function writeIdentity(writer: Writer, { producerId, producerEpoch }: ProducerIdentity): void {
  writer.int64(producerId);
  writer.int16(producerEpoch);
}

function readIdentity(reader: Reader): ProducerIdentity {
  return { producerId: reader.int64(), producerEpoch: reader.int16() };
}

function writeTransaction(writer: Writer, transaction: Transaction): void {
  writer.int64(transaction.serial);
  writer.int64(transaction.startedAtMs);
  writer.int64(transaction.topicRevision);
  writer.uvarint(transaction.participants.size);
  for (const [topicId, { words }] of transaction.participants) {
    writer.uuid(topicId);
    writer.uvarint(words.size);
    for (const [at, word] of words) {
      writer.uvarint(at);
      writer.int32(word);
    }
  }
}

function readTransaction(reader: Reader): Transaction {
  const map = <Key, Value>(read: () => [Key, Value]) => new Map(Array.from({ length: reader.uvarint() }, read));
  return {
    serial: reader.int64(),
    startedAtMs: reader.int64(),
    topicRevision: reader.int64(),
    participants: map(() => [reader.uuid(), new IndexSet(map(() => [reader.uvarint(), reader.int32()]))]),
  };
}
