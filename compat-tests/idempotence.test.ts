import { describe, expect, test } from 'vitest';
import { stampMaxTimestamp } from '../wire/batch.js';
import { ErrorCode } from '../wire/errors.js';
import { type Deployment, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { produce, type TopicPartition } from './support/requests.js';
import { batchOf, range } from './support/values.js';

interface Producer {
  producerId: number;
  producerEpoch: number;
}

/** The producer's batch number `index`, of two records. */
const nth = (producer: Producer, index: number) =>
  batchOf([`${index}a`, `${index}b`], { ...producer, baseSequence: 2 * index });
const storedAt = (baseOffset: number) => ({ errorCode: ErrorCode.None, baseOffset });
const refused = (errorCode: ErrorCode) => ({ errorCode, baseOffset: -1 });

async function expectStateSurvives({ probe }: Deployment, disrupt: (of: TopicPartition) => Promise<unknown>) {
  const to = await probe.createTopic(uniqueName('survives'));
  const steady = await probe.newProducer();
  const zombie = await probe.newProducer();
  const batches = range(6).map((index) => nth(steady, index));
  await probe.append(to, ...batches, nth(zombie, 0), nth({ ...zombie, producerEpoch: 1 }, 0));

  await disrupt(to);

  for (const [index, batch] of [...batches.entries()].slice(-5)) {
    expect(await probe.produce(to, batch), `retry of batch ${index}`).toMatchObject(storedAt(2 * index));
  }
  expect(await probe.produce(to, nth(zombie, 1))).toMatchObject(refused(ErrorCode.InvalidProducerEpoch));
  expect(await probe.produce(to, nth(steady, 7))).toMatchObject(refused(ErrorCode.OutOfOrderSequenceNumber));
  expect(await probe.produce(to, nth(steady, 6))).toMatchObject(storedAt(16));
  expect(await probe.endOffset(to)).toBe(18);
  expect([steady.producerId, zombie.producerId]).not.toContain((await probe.newProducer()).producerId);
}

describe('on one node', () => {
  const deployment = useDeployment(1, { settings: { 'memory.budget.bytes': '8MiB' } });

  test('a retry gets its original offset and a zombie is fenced', () =>
    expectStateSurvives(deployment, async () => {}));

  test('and after kill -9', () => expectStateSurvives(deployment, () => deployment.node(0).restart()));

  test('and after SIGTERM', () =>
    expectStateSurvives(deployment, async () => {
      await deployment.node(0).terminate();
      await deployment.node(0).restart();
    }));

  test('and after kill -9, when other writes have long since pushed its batches out of the journal', () =>
    expectStateSurvives(deployment, async () => {
      const { probe } = deployment;
      const filler = await probe.createTopic(uniqueName('filler'));
      const { client } = await probe.leader(filler);
      const batch = batchOf([Buffer.alloc(30_000)]);
      for (const _ of range(50)) await Promise.all(range(50).map(() => produce(client, filler, batch)));
      await deployment.node(0).restart();
    }));

  test('a retry pipelined right behind its original is stored once', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('pipelined'));
    const producer = await probe.newProducer();
    const { client } = await probe.leader(to);

    const replies = await Promise.all([0, 0, 1, 0, 1].map((index) => produce(client, to, nth(producer, index))));

    expect(replies).toMatchObject([0, 0, 2, 0, 2].map(storedAt));
    expect(await probe.readTexts(to)).toEqual(['0a', '0b', '1a', '1b']);
  });

  test('a producer that the partition does not know may start at any sequence, and bump its own epoch', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('forgotten'));
    const producer = await probe.newProducer();
    const bumped = { ...producer, producerEpoch: producer.producerEpoch + 1 };
    // On a partition that has never held a record, Kafka insists on sequence 0.
    await probe.append(to, batchOf(['earlier', 'records']));

    expect(await probe.produce(to, nth(producer, 40))).toMatchObject(storedAt(2));
    expect(await probe.produce(to, nth(bumped, 41))).toMatchObject(refused(ErrorCode.OutOfOrderSequenceNumber));
    expect(await probe.produce(to, nth(bumped, 0))).toMatchObject(storedAt(4));
  });

  test('sequences wrap around after 2^31 - 1', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('wrap'));
    const producer = await probe.newProducer();
    await probe.append(to, batchOf(['earlier']), batchOf(['a', 'b', 'c'], { ...producer, baseSequence: 2 ** 31 - 2 }));

    expect(await probe.produce(to, batchOf(['d'], { ...producer, baseSequence: 1 }))).toMatchObject(storedAt(4));
  });

  test('a batch with no max timestamp, as old sarama writes, is remembered like any other', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('unstamped'));
    const batch = nth(await probe.newProducer(), 0);
    stampMaxTimestamp(batch, -1);
    await probe.append(to, batch);
    await deployment.node(0).restart();

    expect(await probe.produce(to, batch)).toMatchObject(storedAt(0));
  });
});

describe('on three nodes', () => {
  const deployment = useDeployment(3, { settings: STEADY_LEADERS });

  test('a retry gets its original offset and a zombie is fenced after failover', () =>
    expectStateSurvives(deployment, async (of) => deployment.node((await deployment.probe.leader(of)).nodeId).kill()));

  test('and after all three are killed', () =>
    expectStateSurvives(deployment, async () => {
      await Promise.all(deployment.nodes.map((node) => node.kill()));
      await Promise.all(deployment.nodes.map((node) => node.restart()));
    }));
});
