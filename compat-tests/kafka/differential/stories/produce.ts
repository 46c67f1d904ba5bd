import { BATCH_HEADER_BYTES, BatchField, BatchFlag, Compression } from '../../../../wire/batch.js';
import { ZERO_UUID } from '../../../../wire/codec.js';
import { DeleteRecords } from '../../../../wire/generated/delete-records.js';
import { InitProducerId } from '../../../../wire/generated/init-producer-id.js';
import { Produce } from '../../../../wire/generated/produce.js';
import { encodeBatch } from '../../../../wire/records.js';
import { batchAt, edited, EVERY_COMPRESSION, withBody } from '../../../../wire/testing/batches.js';
import { type Session, story } from '../session.js';
import { batch, PAST_MS, readBack, writing } from './records.js';

const DAY_MS = 86_400_000;
const DEFAULT_BATCH_BYTES_MAX = 1_048_588;
const SEQUENCE_MAX = 2 ** 31 - 1;
const lacksBatches = (s: Session) => s.versionOf(Produce) < 3;

const withInt32 = (at: number, value: number, of = batch(2)) => edited(of, (copy) => copy.writeInt32BE(value, at));
const withAttributes = (bits: number) => edited(batch(), (copy) => copy.writeInt16BE(bits, BatchField.Attributes));
const withMagic = (magic: number) => edited(batch(), (copy) => copy.writeInt8(magic, BatchField.Magic));
const withBase = (offset: bigint) => edited(batch(), (copy) => copy.writeBigInt64BE(offset));
const withMaxTime = (ms: number) =>
  edited(batch(2), (copy) => copy.writeBigInt64BE(BigInt(ms), BatchField.MaxTimestamp));
const gzipped = () => batch(2, { compression: Compression.Gzip });
const withHeader = (key: string) =>
  encodeBatch([{ key: null, value: null, headers: [{ key, value: null }], timestampMs: PAST_MS }]);

const ODD_BATCHES: Record<string, Buffer> = {
  ...Object.fromEntries(EVERY_COMPRESSION.map(([name, compression]) => [name, batch(3, { compression })])),
  'null key, value and header': withHeader('h'),
  'a leader epoch': withInt32(BatchField.LeaderEpoch, 7),
  'no max timestamp': withMaxTime(-1),
  'too high a max timestamp': withMaxTime(PAST_MS + 500),
  'no timestamp': batchAt([-1]),
  'a negative time': batchAt([-5]),
  'times out of order': batchAt([PAST_MS + 9, PAST_MS]),
  'epoch 0 without a producer': batch(1, { producerEpoch: 0, baseSequence: 0 }),
};

/** Null records are left out, because Kafka never answers them. */
const BAD_BATCHES: Record<string, Buffer> = {
  'no bytes': Buffer.alloc(0),
  'five bytes': batch().subarray(0, 5),
  'half a header': batch().subarray(0, 30),
  'cut short': batch().subarray(0, -1),
  'a stray byte after': Buffer.concat([batch(), Buffer.of(0)]),
  'two batches': Buffer.concat([batch(), batch()]),
  'a wrong CRC': batch().fill(0, BatchField.Crc, BatchField.Attributes),
  'a tiny length': batch().fill(0, BatchField.Length, BatchField.LeaderEpoch),
  'magic 1': withMagic(1),
  'magic 3': withMagic(3),
  'a base offset': withBase(5n),
  'codec 5': withAttributes(5),
  'a control batch': withAttributes(BatchFlag.Control),
  'the log-append-time flag': withAttributes(BatchFlag.LogAppendTime),
  'a delete horizon': withAttributes(BatchFlag.DeleteHorizon),
  'no records': withInt32(BatchField.RecordCount, 0, withBody(batch(), Buffer.alloc(0))),
  'too high a count': withInt32(BatchField.RecordCount, 3),
  'too low a count': withInt32(BatchField.RecordCount, 1),
  'a negative last offset': withInt32(BatchField.LastOffsetDelta, -1),
  'a record missing': withInt32(BatchField.RecordCount, 3, withInt32(BatchField.LastOffsetDelta, 2)),
  'a record too many': withInt32(BatchField.RecordCount, 1, withInt32(BatchField.LastOffsetDelta, 0)),
  'a wrong record offset': edited(batch(), (copy) => copy.writeInt8(4, BATCH_HEADER_BYTES + 3)),
  'a wrong record length': edited(batch(), (copy) => copy.writeInt8(2, BATCH_HEADER_BYTES)),
  'a header key that is not UTF-8': edited(withHeader('h'), (copy) => copy.writeUInt8(0xff, copy.length - 2)),
  'not gzip': withBody(gzipped(), Buffer.from('this is not gzip')),
  'a producer without a sequence': batch(1, { producerId: 1e9, producerEpoch: 0 }),
  'a producer without an epoch': batch(1, { producerId: 1e9 + 1, baseSequence: 0 }),
  'a time next week': batchAt([PAST_MS, PAST_MS + 7 * DAY_MS]),
  'over the limit': batch(1, {}, 2000),
};

export const PRODUCE_STORIES = [
  story('Produce stores batches as they were sent', [Produce], async (s) => {
    const topic = await s.topic('t');
    if (lacksBatches(s)) {
      await s.send('before version 3', Produce, writing(topic, batch()));
      return;
    }
    for (const [label, records] of Object.entries(ODD_BATCHES)) await s.send(label, Produce, writing(topic, records));
    await s.send('acks=1', Produce, { ...writing(topic, batch()), acks: 1 });
    await s.sendOneWay(Produce, { ...writing(topic, batch()), acks: 0 });
    await s.send('after acks=0', Produce, writing(topic, batch()));
    await readBack(s, topic);

    const stamped = await s.topic('stamped', 1, { 'message.timestamp.type': 'LogAppendTime' });
    await s.send('log append time', Produce, writing(stamped, batch(2)));
    await s.send('log append time, next week', Produce, writing(stamped, batchAt([PAST_MS + 7 * DAY_MS])));
    const { producerId } = await s.setUp(InitProducerId, { transactionalId: null });
    const idempotent = writing(stamped, batch(1, { producerId, producerEpoch: 0, baseSequence: 0 }));
    for (const label of ['log append time, idempotent', 'log append time, retried'])
      await s.send(label, Produce, idempotent);
    await readBack(s, stamped);
  }),

  story('Produce refuses bad batches', [Produce], async (s) => {
    if (lacksBatches(s)) return;
    const topic = await s.topic('t', 1, { 'max.message.bytes': 1000 });
    for (const [label, records] of Object.entries(BAD_BATCHES)) await s.send(label, Produce, writing(topic, records));
    const strict = await s.topic('strict', 1, { 'message.timestamp.before.max.ms': 1000 });
    await s.send('too old a time', Produce, writing(strict, batch(2)));
    await readBack(s, strict);
    const compacted = await s.topic('compacted', 1, { 'cleanup.policy': 'compact' });
    for (const [label, compression] of EVERY_COMPRESSION.slice(0, 2)) {
      const keyless = encodeBatch([{ key: null, value: null, timestampMs: PAST_MS }], { compression });
      await s.send(`no key, ${label}`, Produce, writing(compacted, keyless));
    }
    await s.send(
      'an empty key',
      Produce,
      writing(compacted, encodeBatch([{ key: Buffer.alloc(0), value: null, timestampMs: PAST_MS }])),
    );
    await s.send('in a compacted topic', DeleteRecords, {
      topics: [{ name: compacted.name, partitions: [{ offset: 1 }] }],
    });
  }),

  story('A batch may be as large as the default limit, and no larger', [], async (s) => {
    // Unless it is set, a node with an object store takes a larger value.
    const topic = await s.topic('t', 1, { 'max.message.bytes': DEFAULT_BATCH_BYTES_MAX });
    const overheadBytes = batch(1, {}, 1 << 19).length - (1 << 19);
    for (const sizeBytes of [DEFAULT_BATCH_BYTES_MAX, DEFAULT_BATCH_BYTES_MAX + 1])
      await s.send(`${sizeBytes} bytes`, Produce, writing(topic, batch(1, {}, sizeBytes - overheadBytes)));
    await s.send(
      'large only once inflated',
      Produce,
      writing(topic, batch(1, { compression: Compression.Gzip }, 8 << 20)),
    );
    await readBack(s, topic);
  }),

  story('Produce finds its partitions, or says why not', [Produce], async (s) => {
    if (lacksBatches(s)) return;
    const topic = await s.topic('t', 2);
    const send = (label: string, request = writing(topic, batch())) => s.send(label, Produce, request);
    await send('unknown topic', writing(s.missingTopic(), batch()));
    await send('bad name, zero id', writing({ ...s.missingTopic('a b'), topicId: ZERO_UUID }, batch()));
    await send('unknown partition', writing(topic, batch(), 2));
    await send('negative partition', writing(topic, batch(), -1));
    await send('a bad batch for an unknown topic', writing(s.missingTopic(), withMagic(1)));
    for (const acks of [2, -2]) await send(`acks=${acks}`, { ...writing(topic, batch()), acks });
    await send('no topics', { acks: -1 });
    await send('no partitions', { acks: -1, topicData: [topic] });
    const to = (...indexes: number[]) => ({
      ...topic,
      partitionData: indexes.map((index) => ({ index, records: batch() })),
    });
    await send('good and bad together', { acks: -1, timeoutMs: 30_000, topicData: [to(1, 5, 0)] });
    await send('a topic twice', { acks: -1, timeoutMs: 30_000, topicData: [to(0), to(1)] });
    await send('a partition twice', { acks: -1, timeoutMs: 30_000, topicData: [to(1, 1)] });
    await s.sendOneWay(Produce, { ...writing(s.missingTopic(), batch()), acks: 0 });
    await send('after a failed acks=0', { acks: -1 });
    await readBack(s, topic);
    const guarded = await s.topic('guarded', 1, { 'min.insync.replicas': 2 });
    await send('min.insync.replicas above the replica count', writing(guarded, batch()));
  }),

  story('Produce keeps each producer in sequence', [Produce, InitProducerId], async (s) => {
    if (lacksBatches(s)) return;
    const topic = await s.topic('t');
    const start = (label: string, request = {}) => s.send(label, InitProducerId, { transactionalId: null, ...request });
    const { producerId } = await start('a new producer');
    const send = (label: string, producerEpoch: number, baseSequence: number, count = 1, id = producerId) =>
      s.send(label, Produce, writing(topic, batch(count, { producerId: id, producerEpoch, baseSequence })));
    await send('first', 0, 0, 2);
    await send('a retry', 0, 0, 2);
    await send('a retry of part', 0, 0, 1);
    await send('an overlap', 0, 1, 2);
    await send('a gap', 0, 3);
    for (const sequence of [2, 3, 4, 5, 6]) await send('next', 0, sequence);
    await send('a retry of the fifth last', 0, 2);
    await send('a retry of the sixth last', 0, 0, 2);
    await send('a new epoch that does not start at 0', 1, 7);
    await send('a new epoch', 1, 0);
    await send('the old epoch', 0, 7);
    await send('a retry from the old epoch', 0, 6);

    const other = (await start('a second producer')).producerId;
    await send('an unknown producer in mid-sequence', 3, SEQUENCE_MAX - 1, 1, other);
    await send('across the largest sequence', 3, SEQUENCE_MAX, 2, other);
    await send('after wrapping', 3, 1, 1, other);
    await readBack(s, topic);

    const untouched = await s.topic('untouched');
    const midway = batch(1, { producerId, producerEpoch: 0, baseSequence: 5 });
    await s.send('mid-sequence in an empty partition', Produce, writing(untouched, midway));
    await start('with its old id', { producerId, producerEpoch: 1 });
    await start('an id without an epoch', { producerId });
    await start('an epoch without an id', { producerEpoch: 0 });
    await start('an empty transactional id', { transactionalId: '', transactionTimeoutMs: 1000 });
  }),
];
