// What holds for the direct path with any store.
import { expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import type { ObjectStore } from '../../src/objects/store.js';
import type { PayloadLink } from '../../src/service/payloads/links.js';
import { quorate } from '../support/cli.js';
import { type Deployment, uniqueName } from '../support/deployment.js';
import { basic, type Headers } from '../support/http.js';
import { type Delivered, HttpMember, persist, publish, readAll, succeeded } from '../support/http-messages.js';
import { bodyOf, hashesIn, sha256, untilPayloadCount } from '../support/payloads.js';
import { setQuotas } from '../support/quotas.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf } from '../support/values.js';

const MB = 1_000_000;

interface Session {
  uploadId: string;
  url: string;
  headers: Headers;
}

export async function open(node: BrokerNode, topic: string, value: Buffer, headers?: Headers): Promise<Session> {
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

/** The deployment collects briskly, and has a `sasl_plaintext` listener. */
export function testDirectPath(deployment: Deployment, store: () => ObjectStore): void {
  const [near, far] = [() => deployment.node(0), () => deployment.nodes.at(-1)!];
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

  test('a member of a group gets a URL, and `quorate topic consume` the value itself', async () => {
    const { topic } = await newTopic();
    const large = Buffer.from(bodyOf(300_000).toString('hex'));
    const session = await open(near(), topic, large);
    await put(session, large);
    await publish(near(), topic, [{ value: 'before' }, { uploadId: session.uploadId }, { value: 'after' }]);

    const messages = await new HttpMember(far(), uniqueName('group'), topic).fetchAtLeast(3);
    expect(messages.map(({ value }) => value)).toEqual(['before', null, 'after']);
    const { payload } = messages[1] as Delivered & { payload: PayloadLink };
    expect([payload.sha256, await get(payload.url)]).toEqual([sha256(large), sha256(large)]);

    const { status, stdout, stderr } = await quorate(far(), `topic consume ${topic} --count 3 --follow`);
    expect([status, stderr]).toEqual([0, '']);
    expect(sha256(Buffer.from(stdout))).toBe(sha256(Buffer.from(`before\n${large.toString()}\nafter\n`)));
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
}
