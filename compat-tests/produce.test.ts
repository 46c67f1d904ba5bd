import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ConnectionClosedError } from '../scripts/cluster/wire-client.js';
import {
  BATCH_HEADER_BYTES,
  BATCH_PREFIX_BYTES,
  BatchField,
  batchCrcMatches,
  Compression,
  stampBatch,
  stampCrc,
} from '../wire/batch.js';
import { ErrorCode } from '../wire/errors.js';
import { ApiVersions } from '../wire/generated/api-versions.js';
import { Metadata } from '../wire/generated/metadata.js';
import { Produce } from '../wire/generated/produce.js';
import { encodeBatch } from '../wire/records.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { seriesRaisedBy } from './support/metrics.js';
import { fetchFrom, produce, type ProduceOptions, produceRequest, recordsIn } from './support/requests.js';
import { batchOf, first, range } from './support/values.js';

const deployment = useDeployment(1);

async function newTopic(settings = {}) {
  return {
    to: await deployment.probe.createTopic(uniqueName('produce'), 1, settings),
    client: await deployment.probe.connect(),
  };
}

const good = (compression: Compression = Compression.None) => batchOf(['one', 'two'], { compression });
const stampedAt = (timestampMs: number) => encodeBatch([{ key: null, value: Buffer.from('x'), timestampMs }]);

/** Changes a batch and repairs its CRC, so that the change itself has to be caught. */
function altered(change: (batch: Buffer) => unknown, batch = good()): Buffer {
  change(batch);
  stampCrc(batch);
  return batch;
}

function withBody(compression: Compression, body: Buffer): Buffer {
  const batch = Buffer.concat([good(compression).subarray(0, BATCH_HEADER_BYTES), body]);
  return altered(() => batch.writeInt32BE(batch.length - BATCH_PREFIX_BYTES, BatchField.Length), batch);
}

function claimingThreeRecords(batch: Buffer): void {
  batch.writeInt32BE(3, BatchField.RecordCount);
  batch.writeInt32BE(2, BatchField.LastOffsetDelta);
}

const setFlags = (flags: number) => (batch: Buffer) => batch.writeInt16BE(flags, BatchField.Attributes);
const CODECS = Object.entries(Compression).filter(([, compression]) => compression !== Compression.None);

const BAD_BATCHES: [name: string, records: Buffer | null, errorCode: ErrorCode, options?: ProduceOptions][] = [
  ['a wrong CRC', good().fill(0xff, BATCH_HEADER_BYTES + 7, BATCH_HEADER_BYTES + 8), ErrorCode.CorruptMessage],
  ['a batch cut short', good().subarray(0, -3), ErrorCode.InvalidRecord],
  ['no batch', Buffer.alloc(0), ErrorCode.InvalidRecord],
  ['null records', null, ErrorCode.InvalidRecord],
  ['two batches', Buffer.concat([good(), good()]), ErrorCode.InvalidRecord],
  ['an old magic', good().fill(1, BatchField.Magic, BatchField.Magic + 1), ErrorCode.InvalidRecord],
  ['fewer records than it claims', altered(claimingThreeRecords), ErrorCode.InvalidRecord],
  [
    'a last offset beyond its records',
    altered((batch) => batch.writeInt32BE(9, BatchField.LastOffsetDelta)),
    ErrorCode.InvalidRecord,
  ],
  [
    'a record longer than its batch',
    altered((batch) => batch.writeUInt8(0x7e, BATCH_HEADER_BYTES)),
    ErrorCode.InvalidRecord,
  ],
  ['a control batch', altered(setFlags(0x20)), ErrorCode.InvalidRecord],
  ...CODECS.map(([name, compression]): [string, Buffer, ErrorCode] => [
    `fewer ${name} records than it claims`,
    altered(claimingThreeRecords, good(compression)),
    ErrorCode.InvalidRecord,
  ]),
  ...CODECS.map(([name, compression]): [string, Buffer, ErrorCode] => [
    `bytes that are not ${name}`,
    withBody(compression, Buffer.from('this is not compressed at all')),
    ErrorCode.InvalidRecord,
  ]),
  ['a batch over message.max.bytes', batchOf(Array<Buffer>(11).fill(Buffer.alloc(100_000))), ErrorCode.MessageTooLarge],
  [
    'a small batch that inflates to 500 MB',
    withBody(Compression.Gzip, Buffer.concat(Array(500).fill(gzipSync(Buffer.alloc(1e6))))),
    ErrorCode.InvalidRecord,
  ],
  ['a time in microseconds', stampedAt(Date.now() * 1000), ErrorCode.InvalidTimestamp],
  ['zstd before Produce 7', good(Compression.Zstd), ErrorCode.UnsupportedCompressionType, { version: 6 }],
  ['acks=2', good(), ErrorCode.InvalidRequiredAcks, { acks: 2 }],
];

describe('bad input', () => {
  test.each(BAD_BATCHES)(
    '%s is refused with offset -1, and nothing is stored',
    async (_, records, errorCode, options) => {
      const { to, client } = await newTopic();

      expect(await produce(client, to, records, options)).toMatchObject({ errorCode, baseOffset: -1 });

      expect(await produce(client, to, good())).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 0 });
      expect(await deployment.probe.readTexts(to)).toEqual(['one', 'two']);
    },
  );

  test('the reply names the records that break a rule, up to 10,000 in a request', async () => {
    const { topic } = await deployment.probe.createTopic(uniqueName('named'), 3, { 'cleanup.policy': 'compact' });
    const records = encodeBatch(
      range(12_000).map((index) => ({
        key: index % 2 === 0 ? Buffer.from('k') : null,
        value: null,
        timestampMs: Date.now(),
      })),
    );
    const topicData = [{ name: topic, partitionData: range(3).map((index) => ({ index, records })) }];

    const reply = await (await deployment.probe.connect()).send(Produce, 9, { acks: -1, timeoutMs: 30_000, topicData });

    const { partitionResponses } = first(reply.responses);
    expect(partitionResponses.map(({ errorCode }) => errorCode)).toEqual(Array(3).fill(ErrorCode.InvalidRecord));
    expect(partitionResponses.map(({ recordErrors }) => recordErrors.map(({ batchIndex }) => batchIndex))).toEqual(
      [6000, 4000, 0].map((count) => range(count).map((at) => 2 * at + 1)),
    );
  });

  test('one bad partition does not spoil the others in its request', async () => {
    const { topic } = await deployment.probe.createTopic(uniqueName('mixed'), 3);
    const partitionData = [good(), altered(claimingThreeRecords), good(), good()].map((records, index) => ({
      index,
      records,
    }));

    const reply = await (
      await deployment.probe.connect()
    ).send(Produce, 9, { acks: -1, timeoutMs: 30_000, topicData: [{ name: topic, partitionData }] });

    expect(first(reply.responses).partitionResponses.toSorted((a, b) => a.index - b.index)).toMatchObject([
      { errorCode: ErrorCode.None, baseOffset: 0 },
      { errorCode: ErrorCode.InvalidRecord, baseOffset: -1 },
      { errorCode: ErrorCode.None, baseOffset: 0 },
      { errorCode: ErrorCode.UnknownTopicOrPartition, baseOffset: -1 },
    ]);
  });

  test('a refusal and a duplicate are each counted, by tenant', async () => {
    const { to, client } = await newTopic();
    const idempotent = batchOf(['x'], { ...(await deployment.probe.newProducer()), baseSequence: 0 });
    await produce(client, to, idempotent);
    const raisedBy = (batch: Buffer) => seriesRaisedBy(deployment.node(0), () => produce(client, to, batch));

    expect(await raisedBy(altered(claimingThreeRecords))).toContainEqual(
      expect.stringMatching(/^(?=.*tenant="default")(?=.*reason=)/),
    );
    expect(await raisedBy(idempotent)).toContainEqual(expect.stringMatching(/^(?=.*tenant="default")(?=.*duplicate)/i));
  });

  test('a time in seconds, which retention would delete at once, is warned of in the log', async () => {
    const { to, client } = await newTopic();
    await produce(client, to, stampedAt(Math.floor(Date.now() / 1000)));

    const isWarning = (line: string) => line.includes('"level":"warn"') && line.includes(`"${to.topic}"`);
    expect(await waitFor('a warning', () => deployment.node(0).logs.find(isWarning))).toContain('milliseconds');
  });

  test('a time in microseconds, which retention would keep for ever, is refused with an explanation', async () => {
    const { to, client } = await newTopic();
    expect((await produce(client, to, stampedAt(Date.now() * 1000))).errorMessage).toMatch(/timestamp/i);
  });
});

describe('what is stored', () => {
  test.each(Object.entries(Compression))(
    'a %s batch keeps its bytes, apart from its offset and leader epoch',
    async (_, compression) => {
      const { to, client } = await newTopic();
      const batch = good(compression);
      stampBatch(batch, 0, 0, 12_345);
      await produce(client, to, good());
      await produce(client, to, batch);

      const stored = first((await deployment.probe.readBatches(to)).slice(1));
      stampBatch(batch, 0, 2, (await deployment.probe.leader(to)).epoch);
      expect(stored).toEqual(batch);
    },
  );

  test("with LogAppendTime, every record takes the broker's time", async () => {
    const { to, client } = await newTopic({ 'message.timestamp.type': 'LogAppendTime' });
    const beforeMs = Date.now();
    const { logAppendTimeMs } = await produce(client, to, stampedAt(1234));

    const batches = await deployment.probe.readBatches(to);
    expect(logAppendTimeMs).toBeGreaterThanOrEqual(beforeMs);
    expect(batchCrcMatches(first(batches), 0)).toBe(true);
    expect(await recordsIn(batches)).toMatchObject([{ timestampMs: logAppendTimeMs }]);
  });
});

describe('acks=0', () => {
  test('is stored and gets no reply', async () => {
    const { to, client } = await newTopic();
    for (const text of ['a', 'b']) client.sendOneWay(Produce, 9, produceRequest(to, batchOf([text]), 0));

    // The client fails on any reply that it is not waiting for.
    expect(await produce(client, to, batchOf(['c']))).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 2 });
    expect(await deployment.probe.readTexts(to)).toEqual(['a', 'b', 'c']);
  });

  test('closes the connection on an error, as there is no other way to tell', async () => {
    const { to, client } = await newTopic();
    client.sendOneWay(Produce, 9, produceRequest(to, altered(claimingThreeRecords), 0));

    expect(await client.closed).toBeInstanceOf(ConnectionClosedError);
    expect(await deployment.probe.endOffset(to)).toBe(0);
  });
});

test('pipelined requests take effect and are answered in order, however long each one takes', async () => {
  const { to, client } = await newTopic();
  const idle = await deployment.probe.createTopic(uniqueName('idle'));
  // Large compressed batches are checked off the event loop, and small plain ones at once.
  const padding = (index: number) => Buffer.alloc(index % 10 === 0 ? 900_000 : 1);
  const compressionOf = (index: number) => (index % 20 === 0 ? Compression.Gzip : Compression.None);
  const others = [
    () => client.send(ApiVersions, 3, { clientSoftwareName: 'test', clientSoftwareVersion: '1' }),
    () => client.send(Metadata, 12, { topics: null }),
    () => fetchFrom(client, idle, 0, { maxWaitMs: 20 }),
  ];

  const replies = await Promise.all(
    range(300).map(async (index) => {
      const reply = produce(client, to, batchOf([padding(index)], { compression: compressionOf(index) }));
      await others[index % 7]?.();
      return reply;
    }),
  );

  expect(replies.map(({ baseOffset }) => baseOffset)).toEqual(range(300));
});
