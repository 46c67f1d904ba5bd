import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { deleteRecords } from '../support/admin-requests.js';
import { administer } from '../support/administer.js';
import { CODECS, type Message } from '../support/clients/client.js';
import { registerKafkajsCodecs } from '../support/clients/kafkajs-codecs.js';
import { kafkajsAdmin, kafkajsProducer, produceWithKafkajs } from '../support/clients/kafkajs.js';
import { produceWithLibrdkafka, startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { asAdmin, basic, call } from '../support/http.js';
import { persist, publish, readAll, type ReadReply, type Result } from '../support/http-messages.js';
import { createUser, probeAs } from '../support/users.js';
import { range } from '../support/values.js';

const deployment = useDeployment(3, {
  settings: { ...QUICK_GROUPS, ...STURDY_LEADERS },
  moreListeners: ['sasl_plaintext'],
});

async function newTopic(partitions: number, config: Record<string, string> = {}): Promise<string> {
  const topic = uniqueName('http');
  await deployment.probe.createTopic(topic, partitions, config);
  return topic;
}

const placesOf = (results: readonly Result[]) => results.map(({ partition, offset }) => [partition, offset]);
const storedCount = async (topic: string) => {
  const { probe } = deployment;
  const ends = await Promise.all((await probe.partitionsOf(topic)).map((each) => probe.endOffset(each)));
  return ends.reduce((sum, end) => sum + end, 0);
};

test('what is published through any node reaches librdkafka whole, in the partitions that kafkajs would choose', async () => {
  const topic = await newTopic(6);
  const valueOf = (index: number) => (index % 10 === 0 ? null : Buffer.alloc(index, index));
  const messages = range(300).map((index) => ({
    key: Buffer.from(`ключ-${index % 37}`).toString('base64'),
    value: valueOf(index)?.toString('base64') ?? null,
    headers: { twice: [btoa('1'), btoa('2')] },
    id: `id-${index}`,
    timestamp: Date.now() - index,
  }));
  const results: Result[] = [];
  for (const node of deployment.nodes)
    results.push(
      ...(await publish(node, topic, messages.slice(results.length, results.length + 100), { encoding: 'base64' })),
    );

  const consumer = await startLibrdkafkaConsumer({ ...deployment, topic, groupId: topic }, { 'check.crcs': true });
  await waitFor('every record', () => consumer.messages.length >= messages.length);
  const byPlace = new Map(consumer.messages.map((each) => [`${each.partition} ${each.offset}`, each]));
  expect(results.map(({ partition, offset }) => byPlace.get(`${partition} ${offset}`))).toMatchObject(
    messages.map(({ id, timestamp }, index) => ({
      key: `ключ-${index % 37}`,
      value: valueOf(index),
      headers: [
        ['twice', '1'],
        ['twice', '2'],
        ['message-id', id],
      ],
      timestampMs: timestamp,
    })),
  );
  const producer = await kafkajsProducer(deployment.addresses);
  for (const index of range(12)) {
    const [sent] = await producer.send({ topic, messages: [{ key: `ключ-${index}`, value: '' }] });
    expect(sent!.partition).toBe(results[index]!.partition);
  }
});

test('what Kafka clients write with each codec is read over HTTP, in replies smaller than its batches', async () => {
  await registerKafkajsCodecs();
  const topic = await newTopic(3);
  const sent = new Map<string, Message>();
  for (const [client, produce] of Object.entries({ produceWithKafkajs, produceWithLibrdkafka })) {
    for (const codec of CODECS) {
      const messages = range(100).map((index): Message => {
        const value = Buffer.alloc(200, index % 2 === 0 ? 'é' : 0xff);
        return { key: `${client} ${codec} ${index}`, value, headers: [['a', 'b']], timestampMs: Date.now() - index };
      });
      for (const message of messages) sent.set(message.key, message);
      await produce(deployment.addresses, topic, codec, messages);
    }
  }
  const read = await readAll(deployment.node(1), topic, sent.size, { maxBytes: 8000 });
  const decoded = read.map(({ key, value, headers, timestamp, encoding }) => ({
    key: Buffer.from(key!, encoding).toString(),
    value: Buffer.from(value!, encoding),
    headers: Object.entries(headers).map(([name, text]) => [name, Buffer.from(text as string, encoding).toString()]),
    timestampMs: timestamp,
  }));
  expect(decoded).toEqual(decoded.map(({ key }) => sent.get(key)));
  expect(new Set(decoded.map(({ key }) => key)).size).toBe(sent.size);
  expect(read.filter(({ encoding }) => encoding === 'base64')).toHaveLength(sent.size / 2);
});

test('a read shows committed transactions only, and says what was deleted before it', async () => {
  const topic = await newTopic(1);
  const producer = await kafkajsProducer(deployment.addresses, {
    transactionalId: topic,
    maxInFlightRequests: 1,
    idempotent: true,
  });
  for (const [value, end] of [
    ['a', 'commit'],
    ['b', 'abort'],
    ['c', 'commit'],
    ['d', 'abort'],
    ['e', undefined],
  ] as const) {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ value }] });
    if (end !== undefined) await transaction[end]();
  }
  const read = async (body: object) =>
    persist<ReadReply>(deployment.node(2), `POST topics/${topic}/messages:read`, { waitMs: 0, ...body });
  await waitFor('the last marker', async () => (await read({})).body.offsets[0]!.offset === 8);
  expect((await read({})).body.messages).toMatchObject([
    { value: 'a', offset: 0, id: `${topic}:0:0` },
    { value: 'c', offset: 4 },
  ]);
  expect((await read({ from: 'latest' })).body).toMatchObject({ messages: [], offsets: [{ partition: 0, offset: 8 }] });
  expect(await read({ offsets: [{ partition: 0, offset: 99 }] })).toMatchObject({
    status: 409,
    body: { code: 'OffsetOutOfRange' },
  });

  const place = { topic, partition: 0 };
  await deleteRecords((await deployment.probe.leader(place)).client, place, 3);
  expect((await read({ offsets: [{ partition: 0, offset: 0 }] })).body).toMatchObject({
    messages: [{ value: 'c' }],
    skipped: [{ ...place, fromOffset: 0, toOffset: 3 }],
  });
});

test('a repeated request gets its first offsets from any node, also after a growth, and an old one is refused', async () => {
  const topic = await newTopic(4);
  const messages = range(40).map((index) => ({ key: index % 4 === 0 ? null : `key-${index}`, value: String(index) }));
  const producer = { producerId: 'billing', epoch: 1, sequence: 10 };
  const first = await publish(deployment.node(0), topic, messages, producer);
  const repeat = async () => {
    for (const node of deployment.nodes) {
      const again = await publish(node, topic, messages, producer);
      expect(again).toEqual(first.map((result) => ({ ...result, status: 'duplicate' })));
    }
  };
  await repeat();
  const next = await publish(deployment.node(1), topic, messages, { ...producer, sequence: 20 });
  expect(placesOf(next)).not.toEqual(placesOf(first));
  await (await kafkajsAdmin(deployment.addresses)).createPartitions({ topicPartitions: [{ topic, count: 7 }] });
  await deployment.probe.waitUntilServed(topic);
  await repeat();

  const keyed = messages.filter(({ key }) => key !== null);
  for (const [stale, code] of [
    [{ sequence: 15 }, 'OutOfOrderSequenceNumber'],
    [{ epoch: 0, sequence: 30 }, 'InvalidProducerEpoch'],
  ] as const) {
    const answer = await persist(deployment.node(2), `POST topics/${topic}/messages:publish`, {
      messages: keyed,
      ...producer,
      ...stale,
    });
    expect(answer).toMatchObject({
      status: 409,
      body: { code, results: keyed.map(() => ({ offset: null, status: 'refused' })) },
    });
  }
  expect(await storedCount(topic)).toBe(80);
});

test('a mistake in one message stores none, and a request may be larger than a batch', async () => {
  const topic = await newTopic(2, { 'cleanup.policy': 'compact', 'max.message.bytes': '2000' });
  const send = (messages: object[], more = {}, to = topic) =>
    call<{ results: Result[] }>(deployment.node(0), `POST topics/${to}/messages:publish`, { messages, ...more });
  const good = range(50).map((index) => ({ key: `key-${index}`, value: 'x'.repeat(500) }));
  const refusal = (status: number, detail: string) => ({ status, body: { detail: expect.stringContaining(detail) } });
  expect(await send([...good, { value: 'no key' }])).toMatchObject(refusal(400, 'messages.50 has no key'));
  expect(await send([...good, { key: 'k', value: '', partition: 2 }])).toMatchObject(refusal(400, 'partition 2'));
  expect(await send([...good, { key: 'k', value: 'x'.repeat(2000) }])).toMatchObject(refusal(413, 'messages.50'));
  expect(await send(good, { producerId: 'p', sequence: 0 })).toMatchObject(refusal(413, 'Send fewer'));
  expect(await send(good, {}, 'absent')).toMatchObject(refusal(404, 'no topic "absent"'));
  expect(await storedCount(topic)).toBe(0);

  const { results } = (await send(good)).body;
  for (const partition of [0, 1]) {
    const offsets = results.filter((result) => result.partition === partition).map(({ offset }) => offset);
    expect(offsets).toEqual(range(offsets.length));
  }
});

test('requests and replies of megabytes, all at once through every node, keep their bytes', async () => {
  const topic = await newTopic(3);
  // Each has a length of its own, so that memory which is reused too early shows.
  const valueOf = (id: number): string => `${id} "é"\n`.repeat(2000 + id);
  const publishing = range(6).map(async (request) => {
    const messages = range(100).map((at) => ({ key: String(100 * request + at), value: valueOf(100 * request + at) }));
    const route = `POST topics/${topic}/messages:publish`;
    await persist(deployment.node(request % 3), route, { messages });
  });
  const reading = deployment.nodes.map((node) => readAll(node, topic, 600, { maxBytes: 3_000_000 }));
  const [read] = await Promise.all([Promise.all(reading), Promise.all(publishing)]);
  expect(
    read
      .flat()
      .filter(({ key, value }) => value !== valueOf(Number(key)))
      .map(({ id }) => id),
  ).toEqual([]);
});

test.each([
  ['produce.bytes', 'publish'],
  ['produce.records', 'publish'],
  ['storage.bytes', 'publish'],
  ['fetch.bytes', 'read'],
])('a tenant that is over %s gets 429, with the time to wait', async (quota, verb) => {
  const [node, tenant] = [deployment.node(0), uniqueName('limited')];
  const user = await createUser(deployment.nodes, tenant, 'ann');
  await probeAs(deployment.nodes, user).createTopic('a');
  // The admin token is held to the quotas too, where it moves records.
  const options = { headers: verb === 'read' ? basic(user) : { ...(await asAdmin(node)), 'quorate-tenant': tenant } };
  const messages = range(500).map(() => ({ value: 'x'.repeat(1000) }));
  messages[0] = { value: 'x'.repeat(200_000) };
  await persist(node, 'POST topics/a/messages:publish', { messages }, options);
  expect(
    (await administer(node, 'PATCH', `tenants/${tenant}/quotas`, { [quota]: quota === 'produce.records' ? 10 : 1024 }))
      .ok,
  ).toBe(true);
  const answer = await waitFor('a refusal', async () => {
    const each = await persist(node, `POST topics/a/messages:${verb}`, verb === 'publish' ? { messages } : {}, options);
    return each.status !== 200 && each;
  });
  expect(answer).toMatchObject({
    status: 429,
    body: { code: 'ThrottlingQuotaExceeded', detail: expect.stringContaining(quota) },
  });
  expect(Number(answer.headers['retry-after'])).toBeGreaterThanOrEqual(1);
});

test('a producer that numbers its requests stores each once, in order, while a leader is killed', async () => {
  const topic = await newTopic(3);
  const victim = deployment.node((await deployment.probe.leader({ topic, partition: 0 })).nodeId);
  const [door] = deployment.othersThan(victim);
  let killing: Promise<unknown> | undefined;
  for (const sequence of range(30)) {
    const messages = range(3).map((partition) => ({ partition, value: String(sequence) }));
    if (sequence === 10) killing = victim.kill();
    await publish(door!, topic, messages, { producerId: 'p', sequence });
  }
  await killing;
  const read = await readAll(door!, topic, 90);
  for (const partition of range(3))
    expect(read.filter((each) => each.partition === partition).map(({ value }) => Number(value))).toEqual(range(30));
});
