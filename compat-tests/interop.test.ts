import { readFile } from 'node:fs/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { batchCompression, batchRecordCount } from '../wire/batch.js';
import { compareByKey } from './support/checkers/contents.js';
import { type Codec, CODECS, type GroupConsumer, type Message, type Subscription } from './support/clients/client.js';
import { registerKafkajsCodecs } from './support/clients/kafkajs-codecs.js';
import { BRISK_KAFKAJS, produceWithKafkajs, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { consumeWithKcat, kcat, produceWithKcat } from './support/clients/kcat.js';
import { produceWithLibrdkafka, startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { QUICK_GROUPS, SHAPES, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import type { Probe } from './support/probe.js';
import { range } from './support/values.js';

const RECORD_COUNT = 100_000;
const RECORDS_PER_CODEC = RECORD_COUNT / CODECS.length;
const PARTITION_COUNT = 6;
const KEY_COUNT = 251;
/** librdkafka sends a batch as it is when compression would make it larger, which only a tiny one does. */
const COMPRESSIBLE_RECORD_COUNT = 20;

/** Binary, null and empty values, headers of every count from 0 to 2, and times that are out of order. */
function variedMessage(codec: Codec, index: number, nowMs: number): Message {
  const binary = Buffer.concat([Buffer.from(`${codec} ${index} `), Buffer.alloc(index % 64, index)]);
  const headers: Message['headers'] = [
    ['index', String(index)],
    ['naïve', '✓'],
  ];
  return {
    key: `key-${index % KEY_COUNT}`,
    value: index % 97 === 0 ? null : index % 89 === 0 ? Buffer.alloc(0) : binary,
    headers: headers.slice(0, index % 3),
    timestampMs: nowMs - ((index * 7919) % 600_000),
  };
}

function lineMessage(codec: Codec, index: number): Message {
  const value = Buffer.from(`${codec} ${index} ${'é'.repeat(index % 32)}`);
  return {
    key: `key-${index % KEY_COUNT}`,
    value,
    headers: [
      ['codec', codec],
      ['from', 'kcat'],
    ],
    timestampMs: 0,
  };
}

const PRODUCERS = [
  { client: 'kafkajs', send: produceWithKafkajs, message: variedMessage, choosesTimes: true },
  { client: 'kcat', send: produceWithKcat, message: lineMessage, choosesTimes: false },
  { client: 'librdkafka', send: produceWithLibrdkafka, message: variedMessage, choosesTimes: true },
];

async function drain(starting: Promise<GroupConsumer>) {
  const consumer = await starting;
  // A slow machine may take its time, as long as records keep coming.
  for (let count = 0; count < RECORD_COUNT && consumer.fatalErrors.length === 0; count = consumer.messages.length) {
    await waitFor(`record ${count}`, () => consumer.messages.length > count || consumer.fatalErrors.length > 0);
  }
  await consumer.stop();
  expect(consumer.fatalErrors).toEqual([]);
  return consumer.messages;
}

const CONSUMERS = {
  kafkajs: (subscription: Subscription) => drain(startKafkajsConsumer(subscription, BRISK_KAFKAJS)),
  kcat: (subscription: Subscription) => consumeWithKcat(subscription, RECORD_COUNT),
  librdkafka: (subscription: Subscription) => drain(startLibrdkafkaConsumer(subscription, { 'check.crcs': true })),
};

/** Checks that the newest batches of every partition are stored in the codec that they were sent in. */
async function expectStoredAs(codec: Codec, probe: Probe, topic: string, batchesSeen: Map<number, number>) {
  const codecs = new Set<Codec | undefined>();
  for (const from of await probe.partitionsOf(topic)) {
    const batches = await probe.readBatches(from);
    const added = batches.slice(batchesSeen.get(from.partition));
    batchesSeen.set(from.partition, batches.length);
    expect(added.length, `batches in partition ${from.partition}`).toBeGreaterThan(0);
    for (const batch of added) {
      if (batchRecordCount(batch, 0) >= COMPRESSIBLE_RECORD_COUNT) codecs.add(CODECS[batchCompression(batch, 0)]);
    }
  }
  expect([...codecs]).toEqual([codec]);
}

/** Fills in the times that kcat chose. They are read from the log, and must fall within its run. */
async function adoptStoredTimes(sent: Message[], probe: Probe, topic: string, startMs: number) {
  const times = new Map((await probe.readTopic(topic)).map((record) => [String(record.value), record.timestampMs]));
  const endMs = Date.now();
  for (const message of sent) message.timestampMs = times.get(String(message.value)) ?? 0;
  expect(sent.find(({ timestampMs }) => timestampMs < startMs || timestampMs > endMs)).toBeUndefined();
}

beforeAll(registerKafkajsCodecs);

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });

  test.each(PRODUCERS)(
    '100,000 records from $client, in every codec, reach all three clients unchanged',
    async (producer) => {
      const { addresses, probe } = deployment;
      const { topic } = await probe.createTopic(uniqueName(producer.client), PARTITION_COUNT);
      const startMs = Date.now();
      const batchesSeen = new Map<number, number>();
      let sent: Message[] = [];
      for (const codec of CODECS) {
        const messages = range(RECORDS_PER_CODEC).map((index) => producer.message(codec, index, startMs));
        await producer.send(addresses, topic, codec, messages);
        await expectStoredAs(codec, probe, topic, batchesSeen);
        sent = sent.concat(messages);
      }
      if (!producer.choosesTimes) await adoptStoredTimes(sent, probe, topic, startMs);

      await Promise.all(
        Object.entries(CONSUMERS).map(async ([client, consume]) => {
          const groupId = uniqueName(client);
          expect(compareByKey(sent, await consume({ addresses, topic, groupId })), `read by ${client}`).toEqual([]);
        }),
      );
    },
  );

  test('a real file, sent line by line with kcat, comes back byte for byte', async () => {
    const { addresses, probe } = deployment;
    // It has no blank lines, which kcat would skip.
    const file = await readFile(new URL('../package-lock.json', import.meta.url));
    const to = await probe.createTopic(uniqueName('file'));

    await kcat(addresses, ['-P', '-t', to.topic], file);
    const returned = await kcat(addresses, ['-C', '-t', to.topic, '-e', '-q']);

    expect(await probe.endOffset(to)).toBe(file.toString().split('\n').length - 1);
    expect(returned.toString('latin1')).toBe(file.toString('latin1'));
  });

  test('kcat lists the cluster, and reads an empty topic to its end', async () => {
    const { addresses, probe } = deployment;
    const { topic } = await probe.createTopic(uniqueName('empty'), 2);

    const listing = JSON.parse(String(await kcat(addresses, ['-L', '-J', '-t', topic]))) as {
      brokers: { name: string }[];
    };
    expect(listing.brokers.map(({ name }) => name).sort()).toEqual(addresses.toSorted());
    expect(listing).toMatchObject({ topics: [{ topic, partitions: [{ partition: 0 }, { partition: 1 }] }] });
    expect(await kcat(addresses, ['-C', '-t', topic, '-e', '-q'])).toHaveLength(0);
  });
});
