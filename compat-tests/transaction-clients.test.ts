import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ensureLibrdkafkaPython } from '../scripts/tools/index.js';
import type { Subscription } from './support/clients/client.js';
import { BRISK_KAFKAJS, kafkajsProducer, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { QUICK_GROUPS, SHAPES, uniqueName, useDeployment } from './support/deployment.js';
import { expectAtomicThroughKills, spawnTransactionRun, type TransactionRun } from './support/transaction-run.js';
import { range } from './support/values.js';

const LIBRDKAFKA_SCRIPT = fileURLToPath(new URL('support/clients/librdkafka-transactions.py', import.meta.url));
const BRISK_RETRIES = { retry: { initialRetryTime: 20, maxRetryTime: 200, retries: 20 } };

/** Bootstrapping again when the only node is down can stall librdkafka; see the script. */
const startConsumer = (subscription: Subscription) =>
  startLibrdkafkaConsumer(subscription, { 'metadata.recovery.strategy': 'none' });

type Producer = Awaited<ReturnType<typeof kafkajsProducer>>;

async function transact(producer: Producer, topic: string, number: number): Promise<string> {
  const transaction = await producer.transaction();
  // Offsets go first: this is the call that kafkajs does not retry after CONCURRENT_TRANSACTIONS.
  await transaction.sendOffsets({
    consumerGroupId: topic,
    topics: [{ topic, partitions: [{ partition: 0, offset: String(number) }] }],
  });
  // One at a time, because kafkajs can drop a partition from a send that spans brokers when its leader changes.
  for (const partition of range(3)) await transaction.send({ topic, messages: [{ partition, value: String(number) }] });
  await (number % 3 === 2 ? transaction.abort() : transaction.commit());
  return number % 3 === 2 ? 'aborted' : 'committed';
}

/** kafkajs gives up on a transaction whose coordinator dies, so an application starts a new producer. */
function startKafkajsRun(addresses: readonly string[], topic: string): TransactionRun {
  const outcomes: string[] = [];
  const state = { isStopped: false };
  const connect = () =>
    waitFor('a producer', () =>
      kafkajsProducer(addresses, { transactionalId: topic, idempotent: true, ...BRISK_RETRIES }),
    );
  const finished = (async () => {
    for (let producer = await connect(); !state.isStopped;) {
      outcomes.push(await transact(producer, topic, outcomes.length).catch(() => 'unknown'));
      if (outcomes.at(-1) === 'unknown') producer = await connect();
    }
  })();
  return { outcomes, finished, stop: () => void (state.isStopped = true) };
}

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: QUICK_GROUPS });

  test('kafkajs runs transactions back to back without an error, and reads only the committed ones', async () => {
    const { addresses, probe } = deployment;
    const { topic } = await probe.createTopic(uniqueName('kafkajs'), 3);
    const consumer = await startKafkajsConsumer({ addresses, topic, groupId: `${topic}-readers` }, BRISK_KAFKAJS);
    const producer = await kafkajsProducer(addresses, { transactionalId: topic, idempotent: true });
    for (const number of range(31)) await transact(producer, topic, number);
    const seen = () => consumer.messages.filter(({ partition }) => partition === 1).map(({ value }) => Number(value));
    await waitFor('the last record', () => seen().includes(30));
    expect(seen()).toEqual(range(31).filter((number) => number % 3 !== 2));
  });

  test('the transactions of kafkajs are atomic through kills', () =>
    expectAtomicThroughKills(deployment, (topic) => startKafkajsRun(deployment.addresses, topic), startConsumer));

  test('the transactions of librdkafka are atomic through kills', async () => {
    const { command, env } = await ensureLibrdkafkaPython();
    const start = (topic: string) =>
      spawnTransactionRun([command, LIBRDKAFKA_SCRIPT, deployment.addresses.join(','), topic], env);
    await expectAtomicThroughKills(deployment, start, startConsumer);
  });
});
