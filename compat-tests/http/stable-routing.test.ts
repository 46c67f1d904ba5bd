import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { stablePartitionOf, stableSeedOf } from '../../wire/key-routing.js';
import { kafkajsProducer } from '../support/clients/kafkajs.js';
import { STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { call } from '../support/http.js';
import { type Delivered, HttpMember, persist, publish, succeeded } from '../support/http-messages.js';
import { range } from '../support/values.js';

const deployment = useDeployment(3, { settings: STURDY_LEADERS });

interface Routing {
  epoch: number;
  growths: { cutovers: (number | null)[] }[];
  key: { partition: number };
}

async function stableTopic(partitions: number, config: Record<string, string> = {}): Promise<string> {
  const topic = uniqueName('stable');
  await deployment.probe.createTopic(topic, partitions, { 'key.routing': 'stable', ...config });
  return topic;
}

const routingOf = async (topic: string, query = '') =>
  succeeded(await persist<Routing>(deployment.node(0), `GET topics/${topic}/routing${query}`));

/** Resolves to the cutovers. */
async function grow(topic: string, partitions: number): Promise<(number | null)[]> {
  succeeded(await persist(deployment.node(1), `PATCH topics/${topic}`, { partitions }));
  // A node catches up with the metadata before it describes a routing.
  for (const node of deployment.nodes) succeeded(await persist(node, `GET topics/${topic}/routing`));
  return waitFor('the cutovers', async () => {
    const cutovers = (await routingOf(topic)).growths.at(-1)!.cutovers;
    return !cutovers.includes(null) && cutovers;
  });
}

function partitionOf(topic: string, key: string, partitionCount: number): number {
  return stablePartitionOf(Buffer.from(key), 0, key.length, { seed: stableSeedOf('default', topic), partitionCount });
}

/** One that a growth from one partition to two puts in `partition`. */
const keyIn = (topic: string, partition: number) =>
  range(100)
    .map((index) => `key-${index}`)
    .find((key) => partitionOf(topic, key, 2) === partition)!;

test('a topic grows from 4 to 7 partitions under load, and a group gets every key in order', async () => {
  const KEYS_EACH = 40;
  const topic = await stableTopic(4);
  const rounds = [0, 0, 0];
  let lastRound = Infinity;
  const producing = deployment.nodes.map(async (node, producer) => {
    for (; rounds[producer]! < lastRound; rounds[producer]!++) {
      const messages = range(KEYS_EACH).map((key) => ({ key: `${producer}-${key}`, value: String(rounds[producer]) }));
      await publish(node, topic, messages, { producerId: `producer-${producer}`, sequence: rounds[producer] });
    }
  });

  const handled: Delivered[] = [];
  const ids = new Set<string>();
  let isGrown = false;
  const consuming = deployment.nodes.slice(1).map(async (node) => {
    const member = new HttpMember(node, topic, topic);
    while (ids.size < lastRound * KEYS_EACH * rounds.length) {
      // They fall behind before the growth, so that the new partitions have records long before their turn.
      const messages = await member.fetch({ maxBytes: isGrown ? 20_000 : 1 });
      for (const message of messages) if (!ids.has(message.id) && ids.add(message.id)) handled.push(message);
      await member.commit(messages);
    }
  });
  const loading = Promise.all([...producing, ...consuming]);
  const growing = (async () => {
    await waitFor('load', () => Math.min(...rounds) >= 20 && handled.length > 0);
    try {
      return await grow(topic, 7);
    } finally {
      lastRound = Math.max(...rounds) + 20;
      isGrown = true;
    }
  })();
  const [cutovers] = await Promise.all([growing, loading]);

  const byKey = new Map<string, Delivered[]>();
  for (const message of handled) byKey.set(message.key!, [...(byKey.get(message.key!) ?? []), message]);
  expect(byKey.size).toBe(KEYS_EACH * rounds.length);
  for (const [key, messages] of byKey) {
    expect(
      messages.map(({ value }) => Number(value)),
      key,
    ).toEqual(range(lastRound));
    const [before, after] = [partitionOf(topic, key, 4), partitionOf(topic, key, 7)];
    expect([messages[0]!.partition, messages.at(-1)!.partition]).toEqual([before, after]);
    if (before !== after)
      expect(messages.findLast(({ partition }) => partition === before)!.offset).toBeLessThan(cutovers[before]!);
  }
  expect(new Set(handled.map(({ partition }) => partition)).size).toBe(7);
});

test('a Kafka produce is refused unless it follows the routing, which cannot be changed', async () => {
  const topic = await stableTopic(1);
  const key = keyIn(topic, 1);
  const send = async (partition: number, compression = 0, message: object = { key }) =>
    (await kafkajsProducer(deployment.addresses)).send({
      topic,
      compression,
      messages: [{ value: 'v', partition, ...message }],
    });
  await send(0);
  expect(await grow(topic, 2)).toEqual([1]);
  await deployment.probe.waitUntilServed(topic);
  expect((await routingOf(topic, `?key=${key}`)).key.partition).toBe(1);
  for (const compression of [0, 1])
    await expect(send(0, compression)).rejects.toMatchObject({ type: 'INVALID_RECORD' });
  expect(await send(1, 1)).toMatchObject([{ baseOffset: '0' }]);
  expect(await send(0, 0, {})).toMatchObject([{ baseOffset: '1' }]);

  const node = deployment.node(2);
  expect(
    (await call(node, `POST topics/${topic}/messages:publish`, { messages: [{ key, value: '', partition: 0 }] }))
      .status,
  ).toBe(400);
  expect(await persist(node, `PATCH topics/${topic}`, { config: { 'key.routing': null } })).toMatchObject({
    status: 400,
    body: { detail: expect.stringContaining('would move its keys') },
  });
});

test('a new partition opens once the old part is committed and no moved key waits, though that ends in a marker', async () => {
  const topic = await stableTopic(1, { 'retry.backoff.ms': '1' });
  const key = keyIn(topic, 1);
  const producer = await kafkajsProducer(deployment.addresses, {
    transactionalId: topic,
    maxInFlightRequests: 1,
    idempotent: true,
  });
  const transaction = await producer.transaction();
  await transaction.send({ topic, messages: [{ key, value: 'old' }] });
  await transaction.commit();
  await waitFor('the marker', async () => (await deployment.probe.endOffset({ topic, partition: 0 })) === 2);
  await grow(topic, 2);
  await publish(deployment.node(0), topic, [{ key, value: 'new' }]);

  const member = new HttpMember(deployment.node(0), topic, topic);
  const old = await member.fetchAtLeast(1);
  expect([...old, ...(await member.fetch({ waitMs: 300 }))]).toMatchObject([{ value: 'old' }]);
  succeeded(await member.send('messages:fail', { topic, partition: 0, offset: 0, error: 'not yet' }));
  const again = await member.fetchAtLeast(1);
  expect([...again, ...(await member.fetch({ waitMs: 300 }))]).toMatchObject([{ value: 'old', attempt: 2 }]);
  succeeded(await member.commit(again));
  expect(await member.fetchAtLeast(1)).toMatchObject([{ value: 'new', partition: 1 }]);
});
