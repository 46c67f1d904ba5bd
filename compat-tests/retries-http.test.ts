// Failures of members that fetch over HTTP, with each call going to another node.
import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { quorate } from './support/cli.js';
import { STURDY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { call } from './support/http.js';

interface Message {
  offset: number;
  id: string;
  value: string;
  attempt?: number;
  version?: number;
}

const deployment = useDeployment(3, { settings: STURDY_LEADERS });
let turn = 0;

/** Repeats a call that finds no coordinator or leader. */
function ask<Body>(route: string, body?: object) {
  return waitFor(route, async () => {
    const running = deployment.nodes.filter((node) => node.isRunning);
    const answer = await call<Body>(running[turn++ % running.length]!, route, body);
    return answer.status !== 503 && answer;
  });
}

/** A topic with one record for each letter, and a member of a group of the same name. */
async function start(keys: string, config: Record<string, string>) {
  const topic = uniqueName('orders');
  await ask('POST topics', { name: topic, partitions: 1, config });
  await deployment.probe.waitUntilInSync(topic);
  let sequence = 0;
  // Numbered, so that asking again after a 503 stores nothing twice.
  const publish = (letters: string) =>
    ask(`POST topics/${topic}/messages:publish`, {
      messages: Array.from(letters, (key) => ({ key, value: `of ${key}` })),
      producerId: topic,
      sequence: sequence++,
    });
  await publish(keys);
  let claim = {};
  // Without receipts, a reply comes twice if its node takes a second to say that it was sent.
  let receipt: string | undefined;
  const post = <Body>(verb: string, body: object) => ask<Body>(`POST groups/${topic}/${verb}`, { ...claim, ...body });
  const fetch = async (waitMs = 0): Promise<Message[]> => {
    type Reply = { memberId: string; generation: number; receipt: string; messages: Message[] };
    const request = { topics: [topic], waitMs, sessionTimeoutMs: 120_000, receipt };
    const { body } = await post<Reply>('messages:fetch', request);
    receipt = body.receipt;
    claim = { memberId: body.memberId, generation: body.generation };
    return body.messages;
  };
  return {
    topic,
    publish,
    fetch,
    next: () => waitFor('messages', () => fetch(5000).then((messages) => messages.length > 0 && messages)),
    fail: (offset: number, more = {}) =>
      post('messages:fail', { topic, partition: 0, offset, error: 'Slow: later', ...more }),
    commit: (offset: number) => post('offsets:commit', { offsets: [{ topic, partition: 0, offset }] }),
  };
}

const offsetsOf = (messages: Message[]): number[] => messages.map(({ offset }) => offset);

test('a paused key and its dead letter outlast their coordinator, and a redrive releases the key in order', async () => {
  const { topic, publish, fetch, next, fail, commit } = await start('abab', {
    'retry.backoff.ms': '300',
    'retry.max.attempts': '2',
  });
  const first = await next();
  expect(offsetsOf(first)).toEqual([0, 1, 2, 3]);
  const beforeMs = performance.now();
  expect((await fail(0)).body).toMatchObject({ status: 'retrying', paused: 'key', attempts: 1 });
  expect((await fail(0, { generation: 1000 })).status).toBe(409);
  expect((await fail(0, { retriable: 'no' })).status).toBe(400);
  await commit(4);
  expect(await next()).toMatchObject([{ ...first[0], attempt: 2 }]);
  expect(performance.now() - beforeMs).toBeGreaterThanOrEqual(300);
  expect((await fail(0)).body).toMatchObject({ status: 'dead', attempts: 2 });

  const coordinator = deployment.node((await deployment.probe.coordinator(topic)).nodeId);
  await coordinator.kill();
  await publish('ab');
  expect(offsetsOf(await next())).toEqual([5]);
  await commit(6);
  expect(await fetch()).toEqual([]);
  expect((await ask(`GET groups/${topic}/dead-letters/${topic}/0/0`)).body).toMatchObject({
    id: first[0]!.id,
    othersWaiting: 2,
    history: [{ errorClass: 'Slow' }, { errorClass: 'Slow' }],
  });

  expect(await quorate(deployment.othersThan(coordinator)[0]!, `dlq redrive ${topic}`)).toMatchObject({ status: 0 });
  expect(await next()).toMatchObject([{ id: first[0]!.id, attempt: 3 }]);
  await commit(1);
  expect(offsetsOf(await next())).toEqual([2, 4]);
  await commit(5);
  expect((await ask('GET dead-letters')).body).toEqual({ groups: [] });
  expect(await deployment.probe.committedOffset(topic, { topic, partition: 0 })).toBe(6);
});

test('under versioned the key goes on, and the retry has the older version', async () => {
  const { publish, next, fail, commit } = await start('a', { 'failure.policy': 'versioned', 'retry.backoff.ms': '0' });
  expect(await next()).toMatchObject([{ version: 0 }]);
  expect((await fail(0)).body).toMatchObject({ paused: 'none' });
  expect(await next()).toMatchObject([{ version: 0, attempt: 2 }]);
  await publish('a');
  expect(await next()).toMatchObject([{ version: 1 }]);
  await commit(1);
});
