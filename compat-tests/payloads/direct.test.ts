import { join } from 'node:path';
import { Kafka, logLevel } from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { NotRetriableError, Payloads, withReferences, withRetries } from '../../src/kafkajs/index.js';
import { DirectoryStore } from '../../src/objects/directory-store.js';
import { deadLetterTopicOf } from '../../src/service/retries/dead-letter-topics.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { BRISK_KAFKAJS } from '../support/clients/kafkajs.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from '../support/deployment.js';
import { call } from '../support/http.js';
import { persist, succeeded } from '../support/http-messages.js';
import { scrape } from '../support/metrics.js';
import { keysIn } from '../support/object-store.js';
import { bodyOf, BRISK_COLLECTION, hashesIn, sha256, untilPayloadCount } from '../support/payloads.js';
import { open, testDirectPath } from './direct-cases.js';

const MB = 1_000_000;

describe('one node with a directory', () => {
  const settings = { ...BRISK_COLLECTION, ...QUICK_GROUPS };
  const deployment = useDeployment(1, { settings, moreListeners: ['sasl_plaintext'] });
  testDirectPath(deployment, () => new DirectoryStore(join(deployment.node(0).dataDir, 'objects')));
});

describe('a node whose sessions are short', () => {
  const deployment = useDeployment(1, { settings: { ...BRISK_COLLECTION, 'payload.url.expiry.ms': 2000 } });

  test('an upload that was never published expires with its session', async () => {
    const node = deployment.node(0);
    const { topic } = await deployment.probe.createTopic('forgotten');
    const value = bodyOf(300_000);
    const session = await waitFor('an upload within its session', async () => {
      const opened = await open(node, topic, value);
      return (await fetch(opened.url, { method: 'PUT', body: value })).ok && opened;
    });
    const store = new DirectoryStore(join(node.dataDir, 'objects'));
    await waitFor('the upload to be deleted', async () => (await keysIn(store)).length === 0);
    expect((await fetch(session.url, { method: 'PUT', body: 'late' })).status).toBe(403);
    const { uploadId } = session;
    expect((await call(node, `POST topics/${topic}/messages:publish`, { messages: [{ uploadId }] })).status).toBe(400);
  });
});

describe('quorate/kafkajs', () => {
  const deployment = useDeployment(1, { settings: { ...BRISK_COLLECTION, ...QUICK_GROUPS } });
  const store = () => new DirectoryStore(join(deployment.node(0).dataDir, 'objects'));

  async function consumerOf(topic: string, clientId: string, groupId = uniqueName('group')) {
    const kafka = new Kafka({ clientId, brokers: deployment.addresses, logLevel: logLevel.NOTHING });
    const consumer = kafka.consumer({ groupId, ...BRISK_KAFKAJS });
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    return consumer;
  }

  test('sends in the order of its calls, and reads by reference what it can verify', async () => {
    const node = deployment.node(0);
    const { topic } = await deployment.probe.createTopic('both-sides');
    let spoilsNext = true;
    const spoiling: typeof fetch = async (url, options) => {
      const response = await fetch(url, options);
      if (options !== undefined || !spoilsNext) return response;
      spoilsNext = false;
      return new Response(Buffer.from(await response.arrayBuffer()).fill(0, 0, 100));
    };
    const payloads = new Payloads({ url: node.httpUrl, fetch: spoiling });
    const forged = { 'quorate-payload': '{"sizeBytes":1}' };
    const messages = [
      { key: 'large', value: bodyOf(12 * MB), headers: { a: 'b', ...forged } },
      { key: 'forged', value: Buffer.alloc(0), headers: forged },
      { key: 'small', value: Buffer.from('small'), headers: {} },
    ];
    const sent = await Promise.all(messages.map((message) => payloads.send({ topic, messages: [message] })));
    expect(sent.flat().map(({ offset }) => offset)).toEqual([0, 1, 2]);

    const fetchedBytes = async () => (await scrape(node)).get('quorate_fetched_bytes_total{tenant="default"}')!;
    const before = await fetchedBytes();
    const consumer = await consumerOf(topic, withReferences('viewer'));
    onTestFinished(() => consumer.disconnect());
    const seen: object[] = [];
    const brief = ({ value, headers = {} }: { value: Buffer | null; headers?: object }) => ({
      hash: sha256(value),
      headers: Object.entries(headers).join(),
    });
    await consumer.run({ eachMessage: payloads.eachMessage(async ({ message }) => void seen.push(brief(message))) });
    await waitFor('every message', () => seen.length >= 3);
    expect(seen).toEqual(messages.map(brief));
    expect(spoilsNext).toBe(false);
    expect((await fetchedBytes()) - before).toBeLessThan(MB);
  });

  test('a dead letter keeps its payload after its record has gone, until it is redriven', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const to = await probe.createTopic('failing', 1, { 'failure.policy': 'pause-key' });
    const values = [bodyOf(2 * MB), bodyOf(2 * MB)];
    const payloads = new Payloads({ url: node.httpUrl });
    await payloads.send({ topic: to.topic, messages: values.map((value, at) => ({ key: `key ${at}`, value })) });
    const consumer = withRetries(await consumerOf(to.topic, 'plain', 'handlers'), { url: node.httpUrl });
    onTestFinished(() => consumer.disconnect());
    const handled: string[] = [];
    let isBroken = true;
    await consumer.run({
      async eachMessage({ message }) {
        if (isBroken && message.offset === '0') throw new NotRetriableError('not yet');
        handled.push(sha256(message.value));
      },
    });
    await waitFor('the healthy record', () => handled.length > 0);
    const copies = { topic: deadLetterTopicOf(to.topic), partition: 0 };
    await waitFor('the copy of the dead letter', async () => (await probe.endOffset(copies)) > 0);
    expect((await hashesIn(probe, copies))[0]).toBe(sha256(values[0]!));

    const topics = [{ name: to.topic, partitions: [{ partitionIndex: 0, offset: 2 }] }];
    await (await probe.leader(to)).client.send(DeleteRecords, 2, { topics, timeoutMs: 30_000 });
    await untilPayloadCount(store(), probe, to.topic, 1);
    isBroken = false;
    succeeded(await persist(node, 'POST groups/handlers/dead-letters:redrive', { topic: to.topic }));
    await waitFor('the redelivery', () => handled.length > 1);
    expect(handled).toEqual([values[1]!, values[0]!].map(sha256));
    await untilPayloadCount(store(), probe, to.topic, 0);
    expect((await hashesIn(probe, copies))[0]).toBe(sha256(values[0]!));
  });
});
