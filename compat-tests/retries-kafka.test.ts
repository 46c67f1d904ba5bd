// Kafka consumers that opt in to retries, and `quorate dlq`.
import { setTimeout as sleep } from 'node:timers/promises';
import { Kafka, logLevel, type Message } from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Child, waitFor } from '../scripts/cluster/index.js';
import { ensureLibrdkafkaPython } from '../scripts/tools/index.js';
import { NotRetriableError, type RetriedMessagePayload, type RetryOptions, withRetries } from '../src/kafkajs/index.js';
import { decodeBatch } from '../wire/records.js';
import { quorate } from './support/cli.js';
import { BRISK_KAFKAJS, kafkajsAdmin, kafkajsProducer } from './support/clients/kafkajs.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from './support/deployment.js';
import { asAdmin, call } from './support/http.js';
import { scrape } from './support/metrics.js';
import { setQuotas } from './support/quotas.js';

const deployment = useDeployment(1, { settings: { ...QUICK_GROUPS, 'retry.backoff.ms': 50 } });

/** A topic, and a group of the same name. `send('a:x b')` sends key a with value x, and key b. */
async function start(config: Record<string, string> = {}, numPartitions = 1) {
  const topic = uniqueName('orders');
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
  await (await kafkajsAdmin(deployment.addresses)).createTopics({ topics: [{ topic, numPartitions, configEntries }] });
  const producer = await kafkajsProducer(deployment.addresses);
  const send = (records: string, more: Partial<Message> = {}) =>
    producer.send({
      topic,
      messages: records
        .split(' ')
        .map((each) => ({ key: each.split(':')[0]!, value: each.split(':')[1] ?? '', partition: 0, ...more })),
    });
  const summary = async () => {
    const { body } = await call<{ groups: Record<string, string | number>[] }>(deployment.node(0), 'GET dead-letters');
    return body.groups.find(({ group }) => group === topic);
  };
  const until = (expected: object) =>
    waitFor(JSON.stringify(expected), async () => (expect(await summary()).toMatchObject(expected), true));
  const dlq = (words: string) => quorate(deployment.node(0), `dlq ${words}`);
  return { topic, send, until, dlq, summary };
}

/** `done` lists the offsets that have succeeded. */
async function consume(
  topic: string,
  handle: (payload: RetriedMessagePayload) => unknown,
  groupId = topic,
  options?: Partial<RetryOptions>,
) {
  const kafka = new Kafka({ brokers: deployment.addresses, logLevel: logLevel.NOTHING });
  const consumer = withRetries(kafka.consumer({ groupId, ...BRISK_KAFKAJS }), {
    url: deployment.node(0).httpUrl,
    ...options,
  });
  onTestFinished(() => consumer.disconnect());
  const done: number[] = [];
  const crashes: Error[] = [];
  consumer.on(consumer.events.CRASH, ({ payload }) => crashes.push(payload.error));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    partitionsConsumedConcurrently: 4,
    async eachMessage(payload) {
      await handle(payload);
      done.push(Number(payload.message.offset));
    },
  });
  const hasDone = async (...offsets: number[]) => {
    await waitFor(`${offsets.length} records`, () => done.length >= offsets.length);
    expect(done).toEqual(offsets);
  };
  return { consumer, done, hasDone, crashes };
}

async function deleteRecords(topic: string): Promise<void> {
  const admin = await kafkajsAdmin(deployment.addresses);
  const [{ high }] = (await admin.fetchTopicOffsets(topic)) as unknown as [{ high: string }];
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: high }] });
}

function rejectPoison({ message }: RetriedMessagePayload): void {
  if (String(message.value) === 'poison') throw new NotRetriableError('it cannot be parsed');
}

describe('quorate/kafkajs', () => {
  test('a retry reaches an idle partition with the same bytes and id, and its key follows in order', async () => {
    const { topic, send, summary } = await start();
    const value = Buffer.from([0xff, 0]);
    await send('a', { value, timestamp: String(Date.now()), headers: { 'message-id': 'first', tag: ['x', 'y'] } });
    await send('b a b a');
    const tries: RetriedMessagePayload[] = [];
    let isLastPassed = false;
    const { hasDone } = await consume(topic, (payload) => {
      isLastPassed ||= payload.message.offset === '3';
      if (payload.message.offset === '0' && (tries.push(payload) < 3 || !isLastPassed)) throw new RangeError('not yet');
    });
    await hasDone(1, 3, 0, 2, 4);
    expect(tries.map(({ delivery }) => delivery)).toEqual(
      tries.map((_, at) => ({ id: 'first', attempt: at + 1, version: undefined })),
    );
    const { key, headers, timestamp } = tries[0]!.message;
    expect(tries[2]!.message).toMatchObject({ key, value, headers, timestamp, offset: '0' });
    await waitFor('nothing to wait', async () => (await summary()) === undefined);
  });

  test("a redelivery never runs beside its partition's handler, and healthy records cost no call", async () => {
    const { topic, send, until } = await start();
    await send('a:flaky b:slow');
    const calls: string[] = [];
    const counting: typeof fetch = async (url, options) => {
      const response = await fetch(url, options);
      const { messages = [] } = (await response.clone().json()) as { messages?: unknown[] };
      calls.push(`${(url as string).split('/').at(-1)}${messages.length > 0 ? ' with messages' : ''}`);
      return response;
    };
    let [running, most, hasSlowBegun] = [0, 0, false];
    const handle = async (payload: RetriedMessagePayload): Promise<void> => {
      const value = String(payload.message.value);
      if (value === 'flaky' && !hasSlowBegun) throw new Error('not yet');
      rejectPoison(payload);
      most = Math.max(most, ++running);
      if (value === 'slow') {
        hasSlowBegun = true;
        await waitFor('the redelivery to arrive', () =>
          calls
            .filter((verb) => /with messages|fail/.test(verb))
            .at(-1)
            ?.endsWith('messages'),
        );
        await sleep(100);
      }
      running -= 1;
    };
    const { hasDone, done } = await consume(topic, handle, topic, { fetch: counting });
    await hasDone(1, 0);
    expect(most).toBe(1);

    await send('c:poison');
    await until({ deadLetters: 1, waiting: 1 });
    calls.length = 0;
    await send(Array(200).fill('d').join(' '));
    await waitFor('the healthy records', () => done.length === 202);
    expect(calls.filter((verb) => verb === 'retries:hold')).toEqual([]);
  });

  test.each<[string, Record<string, string>, number[]]>([
    ['pause-partition', { 'failure.policy': 'pause-partition' }, []],
    ['a bound', { 'retry.max.waiting.records': '2' }, [1]],
  ])('under %s the partition waits uncommitted, and goes on after a skip', async (_, config, before) => {
    const { topic, send, until, dlq } = await start(config);
    await send('a:poison b a a a');
    const { hasDone, consumer } = await consume(topic, rejectPoison);
    await until({ pausedPartitions: 1 });
    await waitFor('kafkajs to stop fetching', () => consumer.paused().length > 0);
    await hasDone(...before);
    expect(await deployment.probe.committedOffset(topic, { topic, partition: 0 })).toBeLessThanOrEqual(
      2 * before.length + 1,
    );
    expect(await dlq(`skip ${topic} --all`)).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('Skipped 1.') as string,
    });
    await hasDone(1, 2, 3, 4);
  });

  test('under versioned a late retry has the lower version, also once the topic has grown', async () => {
    const { topic, send } = await start({ 'failure.policy': 'versioned' });
    await (await kafkajsAdmin(deployment.addresses)).createPartitions({ topicPartitions: [{ topic, count: 2 }] });
    await send('a:flaky a');
    await send('a', { partition: 1 });
    const versions = new Map<string, number | undefined>();
    await consume(topic, ({ partition, message, delivery }) => {
      if (String(message.value) === 'flaky' && versions.size < 2) throw new Error('later');
      versions.set(`${partition}:${message.offset}`, delivery.version);
    });
    await waitFor('all three', () => versions.size === 3);
    expect(Object.fromEntries(versions)).toEqual({ '0:0': 0, '0:1': 1, '1:0': 2 ** 43 });
  });

  test('a refusal that will not pass crashes the consumer, with nothing committed', async () => {
    const { topic, send } = await start();
    await send('a');
    const { crashes, done } = await consume(topic, () => {}, topic, { token: 'not-the-admin-token' });
    await waitFor('the crash', () => crashes.length > 0);
    expect([crashes[0]!.message, done]).toEqual([expect.stringContaining('retries:describe'), []]);
    expect(() => withRetries({} as never, { url: 'localhost:9644' })).toThrow('HTTP address');
  });
});

test('dead letters are listed, shown, copied to a topic, shadowed, and redriven to their group alone after retention', async () => {
  const { topic, send, until, dlq } = await start();
  const node = deployment.node(0);
  await send('a:poison b a c:poison');
  const [broken, other] = [await consume(topic, rejectPoison), await consume(topic, () => {}, uniqueName('other'))];
  await until({ deadLetters: 2, waiting: 3, pausedKeys: 2 });
  await Promise.all([broken.hasDone(1), other.hasDone(0, 1, 2, 3)]);
  await broken.consumer.disconnect();
  await deleteRecords(topic);
  expect((await scrape(node)).get(`quorate_dead_letters{tenant="default",group="${topic}",topic="${topic}"}`)).toBe(2);

  expect((await dlq('list')).stdout).toMatch(new RegExp(`${topic} +${topic} +2 +0 +3 +2 +0`));
  expect((await dlq(`list ${topic}`)).stdout).toMatch(/ 0 +a +dead +1 +NotRetriableError +1 .*\n.* 3 +c +dead /);
  expect((await dlq(`show ${topic} ${topic} 0 0`)).stdout).toMatch(/Value: +poison\n.*it cannot be parsed/s);
  expect(await dlq(`show ${topic} ${topic} 0 1`)).toMatchObject({ status: 1 });
  expect(await dlq(`skip ${topic}`)).toMatchObject({ status: 2 });
  expect(await dlq(`list ${topic} --partition 0`)).toMatchObject({ status: 2 });
  expect((await dlq(`redrive ${topic} --dry-run`)).stdout).toContain('Would redrive 2.');

  const shadow = await deployment.probe.createTopic(uniqueName('shadow'));
  expect((await dlq(`redrive ${topic} --shadow ${shadow.topic}`)).stdout).toContain('is done: 2 of 2 copied');
  for (const copies of [shadow, { topic: `__dlq.${topic}`, partition: 0 }]) {
    await waitFor('the copies', async () => (await deployment.probe.endOffset(copies)) >= 2);
    const records = (await Promise.all((await deployment.probe.readBatches(copies)).map(decodeBatch))).flat();
    const ids = records.map(({ headers }) => String(headers.find(({ key }) => key === 'message-id')!.value));
    expect(ids).toEqual([`${topic}:0:0`, `${topic}:0:3`]);
  }
  expect((await call(node, 'POST topics', { name: '__dlq.mine' })).status).toBe(400);

  const mended = await consume(topic, () => {});
  const { id } = JSON.parse((await dlq(`redrive ${topic} --key a --no-wait --json`)).stdout) as { id: string };
  expect((await dlq(`redrive ${topic} --resume ${id}`)).stdout).toContain('is done: 1 of 1 released');
  await mended.hasDone(0, 2);
  expect(await dlq(`skip ${topic} --topic ${topic} --partition 0 --offset 3`)).toMatchObject({ status: 0 });
  await send('c');
  await Promise.all([mended.hasDone(0, 2, 4), other.hasDone(0, 1, 2, 3, 4)]);
  const audited = new RegExp(`"${topic}".*"audit":true.*"(redrive started|dead letters skipped)"`);
  await waitFor('the audit lines', () => node.logs.filter((line) => audited.test(line)).length === 3);
});

test("waiting records count against the tenant's storage", async () => {
  const { topic, send, until, summary } = await start();
  const node = deployment.node(0);
  await send('a:poison');
  await send('a a a a', { value: Buffer.alloc(100_000) });
  await consume(topic, rejectPoison);
  await until({ waiting: 5 });
  expect((await summary())!['waitingBytes']).toBeGreaterThan(400_000);
  await deleteRecords(topic);
  await setQuotas(node, { 'storage.bytes': 1e9 });
  const headers = await asAdmin(node);
  const isUsed = (test: (bytes: number) => boolean) => async () =>
    test(
      (await call<{ usage: Record<string, number> }>(node, 'GET tenants/default/quotas', undefined, { headers })).body
        .usage['storage.bytes']!,
    );
  await waitFor(
    'the copies alone to count',
    isUsed((bytes) => bytes > 400_000 && bytes < 500_000),
  );
  await (await kafkajsAdmin(deployment.addresses)).deleteTopics({ topics: [topic] });
  await waitFor(
    'them to go with their topic',
    isUsed((bytes) => bytes < 100_000),
  );
});

test.each(['pause-key', 'pause-partition'])('the librdkafka example keeps the order of %s', async (policy) => {
  const { topic, send, until, dlq } = await start({ 'failure.policy': policy });
  await send('a:flaky a c:poison c b');
  const { command, env } = await ensureLibrdkafkaPython();
  const { address, httpUrl } = deployment.node(0);
  const child = new Child([command, 'examples/librdkafka/retries.py', address, httpUrl, topic, topic], { env });
  onTestFinished(() => child.end('SIGKILL').then(() => {}));
  const done = () =>
    child.lines.filter((line) => line.startsWith('{')).map((line) => (JSON.parse(line) as { offset: number }).offset);
  const early = policy === 'pause-key' ? [0, 1, 4] : [0, 1];
  await child.waitUntil('all that need not wait', () => done().length === early.length);
  await until({ deadLetters: 1 });
  expect([done().toSorted((a, b) => a - b), done().filter((offset) => offset < 2)]).toEqual([early, [0, 1]]);
  await dlq(`skip ${topic} --key c`);
  await child.waitUntil('the rest', () => done().length === 4);
  expect(done()[early.length]).toBe(3);
});
