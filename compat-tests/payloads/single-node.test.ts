import { once } from 'node:events';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { DirectoryStore } from '../../src/objects/directory-store.js';
import { batchCrcMatches, BatchField, Compression, REFERENCES_FLAG, stampCrc } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { Produce } from '../../wire/generated/produce.js';
import { encodeBatch } from '../../wire/records.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from '../support/clients/kafkajs.js';
import { BRISK_CLEANER, EAGER } from '../support/compaction.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from '../support/deployment.js';
import { scrape } from '../support/metrics.js';
import { keysIn } from '../support/object-store.js';
import * as payloads from '../support/payloads.js';
import { succeeded } from '../support/probe.js';
import { quotasAt, setQuotas } from '../support/quotas.js';
import { batchesIn, fetchFrom, produce, produceRequest, recordsIn, type TopicPartition } from '../support/requests.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf, first, range } from '../support/values.js';

const { bodyOf, hashesIn, sha256 } = payloads;
const KIB = 1024;
const MB = 1_000_000;

const deployment = useDeployment(1, {
  settings: {
    ...payloads.BRISK_COLLECTION,
    ...BRISK_CLEANER,
    ...QUICK_GROUPS,
    'payload.spool.bytes': '16MiB',
    'payload.memory.bytes': '32MiB',
  },
});

const objectsDir = () => join(deployment.node(0).dataDir, 'objects');
const store = () => new DirectoryStore(objectsDir());
const newTopic = (settings = {}, partitionCount = 1) =>
  deployment.probe.createTopic(uniqueName('large'), partitionCount, settings);
const keysOf = ({ topic }: TopicPartition) => payloads.payloadKeysOf(store(), deployment.probe, topic);
const untilCount = ({ topic }: TopicPartition, count: number) =>
  payloads.untilPayloadCount(store(), deployment.probe, topic, count);
const figure = async (series: string) => (await scrape(deployment.node(0))).get(series) ?? 0;

/** A value that fits the log may stay there while the catalog is first made, on a slow machine. */
async function warmUp(): Promise<void> {
  await deployment.probe.append(await newTopic(), batchOf([bodyOf(2 * MB)]));
}

describe('sizes', () => {
  test('a value of 256 KiB stays in the log, and one byte more goes by reference', async () => {
    const { probe } = deployment;
    await warmUp();
    const to = await newTopic();
    const values = [bodyOf(256 * KIB), bodyOf(256 * KIB + 1)];
    await probe.append(to, batchOf([values[0]!]));
    expect(await keysOf(to)).toEqual([]);
    await probe.append(to, batchOf([values[1]!]));
    expect(await keysOf(to)).toHaveLength(1);
    expect(await hashesIn(probe, to)).toEqual(values.map(sha256));
  });

  test.each([
    ['one byte over 100 MB', 100 * MB + 1],
    ['of 100 MiB', 100 * KIB * KIB],
    ['of 130 MB', 130 * MB],
  ])('a value %s is refused by the name of its limit, and the connection goes on', async (_, sizeBytes) => {
    const to = await newTopic();
    const client = await deployment.probe.connect();
    const reply = await produce(client, to, batchOf([Buffer.alloc(sizeBytes)]));
    expect(reply).toMatchObject({ errorCode: ErrorCode.MessageTooLarge, baseOffset: -1 });
    expect(reply.errorMessage).toMatch(/payload\.max\.bytes, which is 100000000/);
    expect(await produce(client, to, batchOf(['next']))).toMatchObject({ errorCode: 0, baseOffset: 0 });
    expect(await keysOf(to)).toEqual([]);
  });

  test.each([3 * MB, 9 * MB])(
    'a max.message.bytes that is set refuses %d bytes, and takes what fits',
    async (sizeBytes) => {
      const to = await newTopic({ 'max.message.bytes': 2 * MB });
      const reply = await deployment.probe.produce(to, batchOf([bodyOf(sizeBytes)]));
      expect(reply).toMatchObject({
        errorCode: ErrorCode.MessageTooLarge,
        errorMessage: expect.stringContaining('max.message.bytes'),
      });
      await deployment.probe.append(to, batchOf([bodyOf(1.5 * MB)]));
    },
  );

  test.each([20, 200])('%d values of 60 KB are too many for one batch, as without a store', async (count) => {
    const batch = batchOf(range(count).map(() => Buffer.alloc(60_000)));
    expect((await deployment.probe.produce(await newTopic(), batch)).errorCode).toBe(ErrorCode.MessageTooLarge);
  });

  test.each([2 * MB, 9 * MB])(
    'a batch of %d bytes that fails its CRC, or bears the mark of a reference, is refused',
    async (sizeBytes) => {
      const to = await newTopic();
      const batch = batchOf([bodyOf(sizeBytes)]);
      batch[MB]! ^= 1;
      expect((await deployment.probe.produce(to, batch)).errorCode).toBe(ErrorCode.CorruptMessage);
      batch[BatchField.Attributes]! |= REFERENCES_FLAG;
      stampCrc(batch);
      expect((await deployment.probe.produce(to, batch)).errorCode).toBe(ErrorCode.InvalidRecord);
      expect(await keysOf(to)).toEqual([]);
    },
  );
});

describe('what holds for small records', () => {
  test.each(Object.entries(Compression))(
    'keys, headers and times come back from a batch in %s',
    async (_, compression) => {
      const to = await newTopic();
      const timestampMs = Date.now();
      const records = [10, 5 * MB, 0, 4 * MB, 20].map((sizeBytes, at) => ({
        key: Buffer.from(`key ${at}`),
        value: sizeBytes === 0 ? null : bodyOf(sizeBytes),
        headers: [{ key: 'at', value: Buffer.from(`${at}`) }],
        timestampMs: timestampMs + at,
      }));
      await deployment.probe.append(to, encodeBatch(records, { compression }));
      const batches = await deployment.probe.readBatches(to);
      const hashed = (record: { value: Buffer | null }) => ({ ...record, value: record.value && sha256(record.value) });
      expect(batches.map((batch) => batchCrcMatches(batch, 0))).toEqual([true]);
      expect((await recordsIn(batches)).map(hashed)).toMatchObject(records.map(hashed));
      expect(await keysOf(to)).toHaveLength(2);
    },
  );

  test.each([3, 9, 13])(
    'pipelined requests of version %d keep their order across partitions and sizes',
    async (version) => {
      const { probe } = deployment;
      const { topic } = await newTopic({}, 3);
      const { topicId } = await probe.describeTopic(topic);
      const client = await probe.connect();
      const requests = [
        [9 * MB, 10, 500_000],
        [10, 2 * MB, 10],
        [3 * MB, 6 * MB, 10],
        [10, 10, 10],
      ].map((sizes) => sizes.map(bodyOf));
      const replies = requests.map((values) => {
        const partitionData = values.map((value, index) => ({ index, records: batchOf([value]) }));
        return client.send(Produce, version, {
          acks: -1,
          timeoutMs: 120_000,
          topicData: [{ name: topic, topicId, partitionData }],
        });
      });
      const offsets = (await Promise.all(replies)).map(({ responses }) =>
        first(responses).partitionResponses.map(({ baseOffset }) => baseOffset),
      );
      expect(offsets).toEqual(range(4).map((offset) => [offset, offset, offset]));
      for (const partition of range(3))
        expect(await hashesIn(probe, { topic, partition })).toEqual(
          requests.map((values) => sha256(values[partition]!)),
        );
    },
  );

  test.each([300_000, 900_000])('batches of %d bytes that upload together are each judged alone', async (sizeBytes) => {
    const { probe } = deployment;
    await warmUp();
    const { topic } = await newTopic({}, 12);
    const producer = { ...(await probe.newProducer()), baseSequence: 0 };
    const values = range(12).map(() => bodyOf(sizeBytes));
    const partitionData = values.map((value, index) => ({ index, records: batchOf([value], producer) }));
    await probe.append({ topic, partition: 2 }, partitionData[2]!.records);
    partitionData[3]!.records[1000]! ^= 1;
    // Its upload begins before its twin has been appended, so only then does it turn out to be a duplicate.
    partitionData.splice(6, 0, partitionData[5]!);
    const topicData = [{ name: topic, partitionData }];
    const { responses } = await (await probe.connect()).send(Produce, 9, { acks: -1, timeoutMs: 120_000, topicData });
    const refused = first(responses).partitionResponses.filter(({ errorCode }) => errorCode !== ErrorCode.None);
    expect(refused).toMatchObject([{ index: 3, errorCode: ErrorCode.CorruptMessage }]);
    for (const [partition, value] of values.entries())
      expect(await hashesIn(probe, { topic, partition })).toEqual(partition === 3 ? [] : [sha256(value)]);
    // On a slow machine, a batch may have stayed in the log.
    await waitFor('spare objects to go', async () => (await keysOf({ topic, partition: 0 })).length <= 11);
  });

  test('a consumer that takes a few payloads a fetch gets each once and in order', async () => {
    const { probe } = deployment;
    await warmUp();
    const to = await newTopic();
    const values = range(12).map((index) => bodyOf(index % 5 === 4 ? 10 : 300_000));
    for (const value of values) await probe.append(to, batchOf([value]));
    const client = await probe.connect();
    const hashes: string[] = [];
    while (hashes.length < values.length) {
      const reply = succeeded(await fetchFrom(client, to, hashes.length, { partitionMaxBytes: 700_000 }));
      for (const { value } of await recordsIn(batchesIn(reply))) hashes.push(sha256(value));
    }
    expect(hashes).toEqual(values.map(sha256));
    await waitFor('the memory to be free', async () => (await figure('quorate_payload_memory_bytes')) === 0);
  });

  test('a request with acks=0 is stored although its client leaves at once', async () => {
    const to = await newTopic();
    const value = bodyOf(9 * MB);
    const { host, port } = deployment.node(0);
    const frame = encodeRequestFrame(Produce, 9, produceRequest(to, batchOf([value]), 0, 120_000), 1);
    connect({ host, port })
      .on('error', () => undefined)
      .end(frame);
    await waitFor('the record', async () => (await deployment.probe.endOffset(to)) === 1);
    expect(await hashesIn(deployment.probe, to)).toEqual([sha256(value)]);
  });

  test('the retry of an idempotent batch gets its first offset, and stores nothing', async () => {
    const { probe } = deployment;
    const to = await newTopic();
    const batch = batchOf([bodyOf(9 * MB)], { ...(await probe.newProducer()), baseSequence: 0 });
    await probe.append(to, batch);
    const written = await figure('quorate_object_written_bytes_total{tenant="default",kind="payload"}');
    expect(await probe.produce(to, batch)).toMatchObject({ errorCode: 0, baseOffset: 0 });
    expect(await figure('quorate_object_written_bytes_total{tenant="default",kind="payload"}')).toBe(written);
    expect(await probe.endOffset(to)).toBe(1);
  });

  test('an aborted large value is hidden from read_committed, and a committed one is not', async () => {
    const to = await newTopic();
    const producer = await Transactor.start(deployment.probe, 2);
    for (const [letter, commits] of [
      ['a', false],
      ['c', true],
    ] as const) {
      await producer.write(to, letter.repeat(2 * MB));
      succeeded({ errorCode: await producer.end(commits) });
      await producer.untilComplete();
    }
    const texts = await readCommitted(deployment.probe, to);
    expect(texts.map((text) => `${text[0]} ${text.length}`)).toEqual([`c ${2 * MB}`]);
  });

  test("a reply is held to the consumer's limits by the size of the bodies, which outlast a restart", async () => {
    const { probe } = deployment;
    const to = await newTopic();
    const values = range(4).map(() => bodyOf(1.5 * MB));
    await probe.append(to, ...values.map((value) => batchOf([value])));
    const { client } = await probe.leader(to);
    const countWithin = async (partitionMaxBytes: number) =>
      batchesIn(succeeded(await fetchFrom(client, to, 0, { partitionMaxBytes }))).length;
    expect([await countWithin(1000), await countWithin(3.1 * MB), await countWithin(50 * MB)]).toEqual([1, 2, 4]);

    await deployment.node(0).kill();
    await deployment.node(0).restart();
    expect(await hashesIn(probe, to)).toEqual(values.map(sha256));
  });
});

describe('an object', () => {
  test('goes with the record that compaction removes', async () => {
    const to = await newTopic(EAGER);
    const values = range(3).map(() => bodyOf(2 * MB));
    for (const [at, value] of values.entries())
      await deployment.probe.append(
        to,
        encodeBatch([{ key: Buffer.from(at === 1 ? 'b' : 'a'), value, timestampMs: Date.now() }]),
      );
    await untilCount(to, 2);
    expect(await hashesIn(deployment.probe, to)).toEqual(values.slice(1).map(sha256));
  });

  test('counts towards retention.bytes, and goes with deleted records and with its topic', async () => {
    const { probe } = deployment;
    const to = await newTopic({ 'retention.bytes': 5 * MB });
    const { topicId } = await probe.describeTopic(to.topic);
    await probe.append(to, ...range(5).map(() => batchOf([bodyOf(2 * MB)])));
    await untilCount(to, 3);
    const { client } = await probe.leader(to);
    expect(succeeded(await fetchFrom(client, to, 2)).logStartOffset).toBe(2);

    const topics = [{ name: to.topic, partitions: [{ partitionIndex: 0, offset: 4 }] }];
    await client.send(DeleteRecords, 2, { topics, timeoutMs: 30_000 });
    await untilCount(to, 1);
    await client.send(DeleteTopics, 5, { topicNames: [to.topic], timeoutMs: 30_000 });
    await waitFor('the last object to go', async () => (await keysIn(store(), topicId)).length === 0);
  });

  test.each([
    ['damaged', 2 * MB],
    ['damaged', 9 * MB],
    ['missing', 9 * MB],
  ])('that is %s, of %d bytes, holds real clients up until it is back', async (reason, sizeBytes) => {
    const { probe, addresses } = deployment;
    const [to, copy] = [await newTopic(), await newTopic()];
    const values = [Buffer.from('before'), bodyOf(sizeBytes), Buffer.from('after')];
    await probe.append(to, ...values.map((value) => batchOf([value])));
    const path = join(objectsDir(), first(await keysOf(to)));
    const sound = await readFile(path);
    await rename(path, `${path}.away`);
    if (reason === 'damaged') await writeFile(path, Buffer.concat([sound.subarray(1), Buffer.of(~sound.at(-1)!)]));

    const series = `quorate_object_read_failures_total{tenant="default",reason="${reason}"}`;
    const failuresBefore = await figure(series);
    const consumer = await startKafkajsConsumer(
      { addresses, topic: to.topic, groupId: uniqueName('group') },
      BRISK_KAFKAJS,
    );
    const relayed = payloads.relayWithLibrdkafka(addresses, to.topic, copy.topic, 3);
    relayed.catch(() => undefined);
    await waitFor('two failed reads', async () => (await figure(series)) >= failuresBefore + 2);
    expect((await fetchFrom(await probe.connect(), to, 1)).errorCode).toBe(ErrorCode.KafkaStorageError);
    expect(consumer.messages.length).toBeLessThan(2);

    await rename(`${path}.away`, path);
    await waitFor('kafkajs to have all', () => consumer.messages.length >= 3, 120_000);
    expect(consumer.messages.map(({ value }) => sha256(value))).toEqual(values.map(sha256));
    expect(consumer.fatalErrors).toEqual([]);
    expect(await relayed).toEqual(values.map(sha256));
  });
});

describe('a stalled client', () => {
  async function stall(bytes: Buffer): Promise<void> {
    const { host, port } = deployment.node(0);
    const socket = connect({ host, port }).on('error', () => undefined);
    onTestFinished(() => void socket.destroy());
    await once(socket, 'connect');
    socket.pause().write(bytes);
  }
  const DROPS = 'quorate_dropped_connections_total{tenant="default",reason="slow_transfer"}';

  test('loses its place in the spool to one that sends', async () => {
    const to = await newTopic();
    const dropsBefore = await figure(DROPS);
    await stall(encodeRequestFrame(Produce, 9, produceRequest(to, batchOf([bodyOf(15 * MB)])), 1).subarray(0, MB));
    await waitFor('the spool to be taken', async () => (await figure('quorate_payload_spool_bytes')) > 14 * MB);
    await deployment.probe.append(to, batchOf([bodyOf(9 * MB)]));
    expect(await figure(DROPS)).toBe(dropsBefore + 1);
    await waitFor('the spool to be free', async () => (await figure('quorate_payload_spool_bytes')) === 0);
  });

  test('loses its memory to one that reads', async () => {
    const to = await newTopic();
    const value = bodyOf(40 * MB);
    await deployment.probe.append(to, batchOf([value]));
    const topics = [{ topic: to.topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: MB }] }];
    for (const _ of range(8)) await stall(encodeRequestFrame(Fetch, 12, { replicaId: -1, maxBytes: MB, topics }, 1));
    await waitFor(
      'all memory to be taken',
      async () => (await figure('quorate_payload_memory_bytes')) === 32 * KIB * KIB,
    );
    const dropsBefore = await figure(DROPS);
    expect(await hashesIn(deployment.probe, to)).toEqual([sha256(value)]);
    expect(await figure(DROPS)).toBeGreaterThan(dropsBefore);
  });
});

describe('quotas', () => {
  async function limit(quotas: Record<string, string | number>): Promise<void> {
    onTestFinished(() => setQuotas(deployment.node(0), null));
    await setQuotas(deployment.node(0), quotas);
  }

  test.each(['object.storage.bytes', 'storage.bytes'])('%s counts payloads at their size', async (name) => {
    const { probe } = deployment;
    const to = await newTopic();
    await probe.append(to, batchOf([bodyOf(3 * MB)]));
    await limit({ [name]: '1000GB' });
    const usedBytes = (await quotasAt(deployment.node(0))).usage[name]!;
    expect(usedBytes).toBeGreaterThanOrEqual(3 * MB);
    await limit({ [name]: usedBytes + MB });
    const reply = await probe.produce(to, batchOf([bodyOf(3 * MB)]));
    expect(reply).toMatchObject({
      errorCode: ErrorCode.PolicyViolation,
      errorMessage: expect.stringContaining(`${name}=`),
    });
    await probe.append(to, batchOf(['small']));
  });

  test('a debt of object.bytes holds back payloads, and no small record', async () => {
    const { probe } = deployment;
    const to = await newTopic({}, 2);
    await limit({ 'object.bytes': '1KB/s', 'produce.bytes': '1MB/s' });
    await probe.append(to, batchOf([bodyOf(9 * MB)]), batchOf(['small']));
    await probe.append({ ...to, partition: 1 }, batchOf(['beside']));
    const { client } = await probe.leader(to);
    const partitions = range(2).map((partition) => ({ partition, fetchOffset: 0, partitionMaxBytes: MB }));
    const reply = await client.send(Fetch, 12, {
      replicaId: -1,
      maxBytes: MB,
      topics: [{ topic: to.topic, partitions }],
    });
    expect(first(reply.responses).partitions.map((each) => batchesIn(each).length)).toEqual([0, 1]);
    expect(batchesIn(succeeded(await fetchFrom(client, to, 1)))).toHaveLength(1);
    expect((await produce(client, to, batchOf([bodyOf(2 * MB)]), { timeoutMs: 300 })).errorCode).toBe(
      ErrorCode.RequestTimedOut,
    );
  });

  test('object.transfers lets a second transfer begin only after the first', async () => {
    const { probe } = deployment;
    const to = await newTopic();
    await probe.append(to, batchOf([bodyOf(40 * MB)]));
    await limit({ 'object.transfers': 1 });
    const { host, port } = deployment.node(0);
    const topics = [{ topic: to.topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: MB }] }];
    const reader = connect({ host, port }).pause();
    onTestFinished(() => void reader.destroy());
    reader.write(encodeRequestFrame(Fetch, 12, { replicaId: -1, maxBytes: MB, topics }, 1));
    await waitFor(
      'the first transfer',
      async () => (await quotasAt(deployment.node(0))).usage['object.transfers'] === 1,
    );
    expect(batchesIn(succeeded(await fetchFrom(await probe.connect(), to, 0)))).toEqual([]);
    reader.destroy();
    expect(await hashesIn(probe, to)).toHaveLength(1);
  });
});
