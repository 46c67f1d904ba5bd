import { describe, expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { SLOW_DOWN } from '../../scripts/cluster/s3-proxy.js';
import { Latch } from '../../src/platform/latch.js';
import { ErrorCode } from '../../wire/errors.js';
import { BRISK_KAFKAJS, kafkajsProducer, startKafkajsConsumer } from '../support/clients/kafkajs.js';
import { QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { useS3 } from '../support/object-store.js';
import * as payloads from '../support/payloads.js';
import { fetchFrom, produce, type TopicPartition } from '../support/requests.js';
import { batchOf } from '../support/values.js';
import { testDirectPath } from './direct-cases.js';

const { bodyOf, hashesIn, sha256 } = payloads;
const MB = 1_000_000;

describe('three nodes with an S3 store', () => {
  const settings = { ...payloads.BRISK_COLLECTION, ...QUICK_GROUPS, ...STURDY_LEADERS };
  const s3 = useS3(settings);
  const deployment = useDeployment(3, { settings, moreListeners: ['sasl_plaintext'] });
  const newTopic = () => deployment.probe.createTopic(uniqueName('large'));
  const keysOf = ({ topic }: TopicPartition) => payloads.payloadKeysOf(s3.store, deployment.probe, topic);
  /** A client retries what the store or the catalog could not take just then. */
  const append = (to: TopicPartition, value: Buffer) =>
    waitFor('a value to be taken', async () => (await deployment.probe.produce(to, batchOf([value]))).errorCode === 0);

  describe('the direct path', () => {
    testDirectPath(deployment, () => s3.store);
  });

  test("100 MB go from kafkajs to librdkafka and back, and each replica's log grows by less than 10 KB", async () => {
    const { probe, addresses } = deployment;
    const [there, back] = [await newTopic(), await newTopic()];
    const value = bodyOf(100 * MB);
    const producer = await kafkajsProducer(addresses, { idempotent: true });
    await producer.send({ topic: there.topic, timeout: 120_000, messages: [{ key: 'scan', value }] });
    expect(await payloads.relayWithLibrdkafka(addresses, there.topic, back.topic, 1)).toEqual([sha256(value)]);
    const consumer = await startKafkajsConsumer(
      { addresses, topic: back.topic, groupId: uniqueName('group') },
      BRISK_KAFKAJS,
    );
    await waitFor('the value to be back', () => consumer.messages.length > 0, 120_000);
    expect(sha256(consumer.messages[0]!.value)).toBe(sha256(value));

    for (const of of [there, back]) {
      for (const { nodeId } of deployment.nodes) {
        const sizeBytes = await waitFor(
          'the copy',
          async () => (await payloads.logBytesOn(probe, nodeId, of)) || false,
        );
        expect(sizeBytes).toBeLessThan(10_000);
      }
    }
  });

  test('while the store is down, what fits the log is taken, and the rest can be retried', async () => {
    const { probe } = deployment;
    const to = await newTopic();
    const values = [bodyOf(2 * MB), bodyOf(500_000), bodyOf(2 * MB)];
    await append(to, values[0]!);
    s3.proxy.fault = () => SLOW_DOWN;
    expect((await probe.produce(to, batchOf([values[2]!]))).errorCode).toBe(ErrorCode.KafkaStorageError);
    await append(to, values[1]!);
    const { client } = await probe.leader(to);
    expect((await fetchFrom(client, to, 0)).errorCode).toBe(ErrorCode.KafkaStorageError);
    expect((await fetchFrom(client, to, 1)).errorCode).toBe(ErrorCode.None);

    s3.proxy.heal();
    await append(to, values[2]!);
    expect(await hashesIn(probe, to)).toEqual(values.map(sha256));
    await payloads.untilPayloadCount(s3.store, probe, to.topic, 2);
  });

  test.each([
    ['are appended in order', undefined, [1, 2, 3, 4]],
    ['are refused with it', SLOW_DOWN, [-1, -1, -1, -1]],
  ])('requests behind one whose upload is slow begin theirs, and %s', async (_what, fate, offsets) => {
    const { probe } = deployment;
    const to = await newTopic();
    const values = [2 * MB, 1_100_000, 1_100_001, 10, 1_100_002].map(bodyOf);
    await append(to, values[0]!);
    const producer = await probe.newProducer();
    const othersStored = new Latch();
    let storedCount = 0;
    s3.proxy.fault = ({ method, headers }) =>
      method === 'PUT' && headers['content-length'] === '1100000' ? othersStored.opened.then(() => fate) : undefined;
    s3.proxy.afterwards = ({ method, key }) => {
      if (method === 'PUT' && key.endsWith('.payload') && ++storedCount === 2) othersStored.open();
      return undefined;
    };
    const client = await probe.connect((await probe.leader(to)).nodeId);
    const replies = values
      .slice(1)
      .map((value, baseSequence) => produce(client, to, batchOf([value], { ...producer, baseSequence })));
    expect((await Promise.all(replies)).map(({ baseOffset }) => baseOffset)).toEqual(offsets);
    expect(await hashesIn(probe, to)).toEqual((fate ? values.slice(0, 1) : values).map(sha256));
    await payloads.untilPayloadCount(s3.store, probe, to.topic, fate ? 1 : 4);
  });

  test('the object of a leader that dies after its upload is collected, and the published ones stay', async () => {
    const { probe } = deployment;
    const to = await newTopic();
    const value = bodyOf(2 * MB);
    await append(to, value);
    await payloads.untilPayloadCount(s3.store, probe, to.topic, 1);
    const published = await keysOf(to);
    const { nodeId } = await probe.leader(to);
    const killed = new Latch();
    s3.proxy.afterwards = ({ method, key }) =>
      method === 'PUT' && key.endsWith('.payload') ? killed.opened : undefined;
    const lost = produce(await probe.connect(nodeId), to, batchOf([bodyOf(2 * MB)]), { timeoutMs: 120_000 }).catch(
      () => 'lost',
    );
    await payloads.untilPayloadCount(s3.store, probe, to.topic, 2);
    await deployment.node(nodeId).kill();
    killed.open();
    await lost;

    await payloads.untilPayloadCount(s3.store, probe, to.topic, 1);
    expect(await keysOf(to)).toEqual(published);
    expect(await hashesIn(probe, to)).toEqual([sha256(value)]);
  });
});

describe('three nodes without a store', () => {
  const deployment = useDeployment(3);

  test('take what fits max.message.bytes, and name the setting that lifts it', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('inline'));
    await probe.append(to, batchOf([bodyOf(900_000)]));
    const reply = await probe.produce(to, batchOf([bodyOf(2 * MB)]));
    expect(reply.errorCode).toBe(ErrorCode.MessageTooLarge);
    expect(reply.errorMessage).toMatch(/max\.message\.bytes.*object\.store\.url/);
  });
});
