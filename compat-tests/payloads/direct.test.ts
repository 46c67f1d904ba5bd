import { join } from 'node:path';
import { Kafka, logLevel } from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import { NotRetriableError, Payloads, withReferences, withRetries } from '../../src/kafkajs/index.js';
import { DirectoryStore } from '../../src/objects/directory-store.js';
import type { PayloadLink } from '../../src/service/payloads/links.js';
import { deadLetterTopicOf } from '../../src/service/retries/dead-letter-topics.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { BRISK_KAFKAJS } from '../support/clients/kafkajs.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from '../support/deployment.js';
import { basic, call, type Headers } from '../support/http.js';
import { type Delivered, persist, publish, readAll, succeeded } from '../support/http-messages.js';
import { scrape } from '../support/metrics.js';
import { keysIn, useS3 } from '../support/object-store.js';
import { bodyOf, BRISK_COLLECTION, hashesIn, sha256, untilPayloadCount } from '../support/payloads.js';
import { setQuotas } from '../support/quotas.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf } from '../support/values.js';

const MB = 1_000_000;

interface Session {
  uploadId: string;
  url: string;
  headers: Headers;
}

async function open(node: BrokerNode, topic: string, value: Buffer, headers?: Headers): Promise<Session> {
  const facts = { sizeBytes: value.length, sha256: sha256(value) };
  return succeeded(await persist<Session>(node, `POST topics/${topic}/uploads`, facts, { headers }));
}

async function put({ url, headers }: Session, value: Buffer): Promise<void> {
  await waitFor('the upload', async () => (await fetch(url, { method: 'PUT', headers, body: value })).ok);
}

async function get(url: string): Promise<string> {
  return waitFor('the download', async () => {
    const response = await fetch(url);
    return response.ok && sha256(Buffer.from(await response.arrayBuffer()));
  });
}

describe.each([
  { shape: 'one node with a directory', nodeCount: 1 },
  { shape: 'three nodes with an S3 store', nodeCount: 3 },
] as const)('$shape', ({ nodeCount }) => {
  const settings = { ...BRISK_COLLECTION };
  const s3 = nodeCount === 3 ? useS3(settings) : undefined;
  const deployment = useDeployment(nodeCount, { settings, moreListeners: ['sasl_plaintext'] });
  const store = () => s3?.store ?? new DirectoryStore(join(deployment.node(0).dataDir, 'objects'));
  const [near, far] = [() => deployment.node(0), () => deployment.node(nodeCount - 1)];
  const newTopic = (config = {}) => deployment.probe.createTopic(uniqueName('direct'), 1, config);
  const offer = (topic: string, uploadId: string, headers?: Headers) =>
    persist(far(), `POST topics/${topic}/messages:publish`, { messages: [{ uploadId }] }, { headers });

  test('an upload reaches Kafka consumers as a value and HTTP readers as a URL, and cannot change afterwards', async () => {
    const to = await newTopic();
    const value = bodyOf(9 * MB);
    const session = await open(near(), to.topic, value);
    await put(session, value);
    await publish(far(), to.topic, [
      { value: 'before' },
      { key: 'scan', uploadId: session.uploadId, headers: { a: 'b' } },
    ]);
    await put(session, bodyOf(9 * MB));

    expect(await hashesIn(deployment.probe, to)).toEqual([sha256(Buffer.from('before')), sha256(value)]);
    const [, message] = (await readAll(near(), to.topic, 2)) as (Delivered & { payload: PayloadLink })[];
    const payload = { sizeBytes: value.length, sha256: sha256(value) };
    expect(message).toMatchObject({ key: 'scan', value: null, headers: { a: 'b' }, payload });
    expect(await get(message!.payload.url.replace(near().httpUrl, far().httpUrl))).toBe(sha256(value));
  });

  test('a large value from a Kafka producer or in a publish has a URL too, and a small one has none', async () => {
    const to = await newTopic();
    const values = [bodyOf(2 * MB), bodyOf(2 * MB)];
    await waitFor(
      'the produce',
      async () => (await deployment.probe.produce(to, batchOf([values[0]!]))).errorCode === 0,
    );
    await publish(far(), to.topic, [{ value: values[1]!.toString('base64'), encoding: 'base64' }]);
    await publish(far(), to.topic, [{ value: '', headers: { 'quorate-payload': '{}' } }]);
    const locate = (offset: number) =>
      persist<{ payload: PayloadLink | null }>(far(), `POST topics/${to.topic}/payloads:locate`, {
        partition: 0,
        offset,
      });
    for (const [offset, value] of values.entries())
      expect(await get(succeeded(await locate(offset)).payload!.url)).toBe(sha256(value));
    expect(succeeded(await locate(2))).toEqual({ payload: null });
    expect((await locate(3)).status).toBe(404);
  });

  test('an upload that is missing or has other bytes is not published, and leaves no payload', async () => {
    const to = await newTopic();
    const session = await open(near(), to.topic, bodyOf(MB));
    expect(await offer(to.topic, session.uploadId)).toMatchObject({
      status: 400,
      body: { detail: expect.stringContaining('Nothing has been uploaded') },
    });
    await put(session, bodyOf(MB));
    const answer = await offer(to.topic, session.uploadId);
    expect([answer.status, answer.body.detail]).toEqual([400, expect.stringContaining('SHA-256')]);
    expect(await deployment.probe.endOffset(to)).toBe(0);
    await untilPayloadCount(store(), deployment.probe, to.topic, 0);
  });

  test('an id of another topic or tenant, a made-up id and an altered URL reach nothing', async () => {
    const [to, other] = [await newTopic(), await newTopic()];
    const value = bodyOf(MB);
    const session = await open(near(), to.topic, value);
    await put(session, value);
    const user = await createUser(deployment.nodes, uniqueName('rival'), 'boss');
    await probeAs(deployment.nodes, user).createTopic(to.topic);
    const answers = [
      await offer(other.topic, session.uploadId),
      await offer(to.topic, session.uploadId, basic(user)),
      await offer(to.topic, 'A'.repeat(22)),
      await offer(to.topic, `../${session.uploadId}`),
    ];
    for (const { status, body } of answers)
      expect([status, body.detail]).toEqual([400, expect.stringContaining('no such upload')]);

    succeeded(await offer(to.topic, session.uploadId));
    const { url } = ((await readAll(near(), to.topic, 1)) as (Delivered & { payload: PayloadLink })[])[0]!.payload;
    const at = url.length - 100;
    const altered = url.slice(0, at) + (url[at] === 'A' ? 'B' : 'A') + url.slice(at + 1);
    expect((await fetch(altered)).status).toBe(403);
    expect((await fetch(url, { method: 'PUT', body: 'other' })).status).toBe(405);
  });

  test('a session is refused at once above a limit or a quota', async () => {
    const [to, limited] = [await newTopic(), await newTopic({ 'max.message.bytes': MB })];
    const ask = async (topic: string, sizeBytes: number) => {
      const { status, body } = await persist(near(), `POST topics/${topic}/uploads`, {
        sizeBytes,
        sha256: '0'.repeat(64),
      });
      return `${status} ${body.detail ?? ''}`;
    };
    expect(await ask(to.topic, 100 * MB)).toBe('201 ');
    expect(await ask(to.topic, 100 * MB + 1)).toMatch(/^413 .*payload\.max\.bytes/);
    expect(await ask(limited.topic, MB + 1)).toMatch(/^413 .*max\.message\.bytes/);
    onTestFinished(() => setQuotas(near(), null));
    await setQuotas(near(), { 'object.storage.bytes': '50MB' });
    expect(await ask(to.topic, 60 * MB)).toMatch(/^429 .*object\.storage\.bytes/);
  });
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
