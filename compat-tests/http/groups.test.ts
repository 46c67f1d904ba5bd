import { once } from 'node:events';
import { Agent } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import type { Survey } from '../../src/service/connection-survey.js';
import { administer } from '../support/administer.js';
import { quorate, quorateJson } from '../support/cli.js';
import { startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { basic, call } from '../support/http.js';
import { type Delivered, type FetchReply, HttpMember, persist, publish, succeeded } from '../support/http-messages.js';
import { createUser, probeAs } from '../support/users.js';
import { range } from '../support/values.js';

const deployment = useDeployment(3, {
  settings: { ...QUICK_GROUPS, ...STURDY_LEADERS },
  moreListeners: ['sasl_plaintext'],
});

/** Each partition holds the values from 0 up. A group of the same name has a member at each node. */
async function stage(partitionCount: number, countEach: number) {
  const topic = uniqueName('http');
  await deployment.probe.createTopic(topic, partitionCount);
  const messages = range(partitionCount).flatMap((partition) =>
    range(countEach).map((value) => ({ partition, value: String(value) })),
  );
  await publish(deployment.node(0), topic, messages);
  const [a, b, c] = deployment.nodes.map((node) => new HttpMember(node, topic, topic)) as [
    HttpMember,
    HttpMember,
    HttpMember,
  ];
  return { topic, a, b, c };
}

const offsetsOf = (messages: readonly Delivered[], partition = 0) =>
  messages.filter((each) => each.partition === partition).map(({ offset }) => offset);

test('a new group starts at the earliest record, moves on without a commit, and resumes from its commit', async () => {
  const { topic, a, b } = await stage(3, 20);
  const messages: Delivered[] = [];
  for (let turn = 0; messages.length < 60; turn++) {
    a.node = deployment.node(turn % 3);
    // Without a receipt, as the simplest client would.
    messages.push(
      ...(await a.fetchAtLeast(1, { maxBytes: 1000, receipt: undefined })).filter(
        ({ id }) => !messages.some((each) => each.id === id),
      ),
    );
  }
  for (const partition of range(3)) expect(offsetsOf(messages, partition)).toEqual(range(20));
  expect(messages).toContainEqual({
    topic,
    partition: 1,
    offset: 7,
    id: `${topic}:1:7`,
    timestamp: expect.any(Number),
    key: null,
    value: '7',
    headers: {},
  });

  expect((await a.commit(messages.filter(({ offset }) => offset === 14))).status).toBe(204);
  expect(await deployment.probe.committedOffset(topic, { topic, partition: 2 })).toBe(15);
  expect((await a.send('members:leave')).status).toBe(204);
  expect(await a.commit(messages)).toMatchObject({ status: 409, body: { code: 'UnknownMemberId' } });
  expect(offsetsOf(await b.fetchAtLeast(15))).toEqual([15, 16, 17, 18, 19]);
});

test('members own partitions exclusively, and a stale generation can neither fetch nor commit', async () => {
  const { topic, a, b } = await stage(4, 1);
  await a.fetchAtLeast(4);
  const stale = a.claim;
  const shared: number[] = [];
  await waitFor('the partitions to be shared', async () => {
    await b.fetch();
    shared.push(...b.partitions.filter((partition) => a.partitions.includes(partition)));
    await a.fetch();
    return a.partitions.length === 2 && b.partitions.length === 2;
  });
  expect(shared).toEqual([]);
  expect([...a.partitions, ...b.partitions].sort((x, y) => x - y)).toEqual(range(4));
  const offsets = [{ topic, partition: a.partitions[0]!, offset: 0 }];
  expect(await a.send('messages:fetch', stale)).toMatchObject({ status: 409, body: { code: 'StaleMemberEpoch' } });
  expect(await a.send('offsets:commit', { ...stale, offsets })).toMatchObject({
    status: 409,
    body: { code: 'StaleMemberEpoch' },
  });
  expect(await b.commit(offsets)).toMatchObject({ status: 409, body: { code: 'FencedMemberEpoch' } });
  expect((await a.commit(offsets)).status).toBe(204);
});

test('a silent member expires, and a reset fences a live one', async () => {
  const { topic, a, b } = await stage(1, 5);
  await a.fetchAtLeast(5);
  await a.fetch({ sessionTimeoutMs: 1000, waitMs: 0 });
  const messages = await b.fetchAtLeast(5);
  expect((await a.commit(messages)).status).toBe(409);
  expect((await b.commit(messages)).status).toBe(204);
  succeeded(await persist(b.node, `POST groups/${topic}/offsets:reset`, { topic, offset: 3 }));
  expect((await b.commit(messages)).status).toBe(409);
  expect(offsetsOf(await b.fetchAtLeast(2))).toEqual([3, 4]);
});

test('a fetch waits for a record, and neither a hang-up nor a lost reply loses one', async () => {
  const { topic, a } = await stage(1, 1);
  // With commits, since an abandoned fetch that arrives late makes the member join again.
  await a.commit(await a.fetchAtLeast(1));
  for (const [offset, node] of deployment.nodes.entries()) {
    a.node = node;
    const hangUp = new AbortController();
    const abandoned = call(
      node,
      `POST groups/${topic}/messages:fetch`,
      { ...a.claim, waitMs: 30_000 },
      { signal: hangUp.signal },
    ).catch(() => 'hung up');
    // It answers on the same port, so the fetch has most likely arrived by then. The rest holds either way.
    await a.commit([]);
    hangUp.abort();
    expect(await abandoned).toBe('hung up');
    const waiting = a.fetchAtLeast(1, { waitMs: 30_000 });
    await publish(node, topic, [{ value: 'late' }]);
    expect(offsetsOf(await waiting)).toEqual([offset + 1]);
    await a.commit(await waiting);
  }

  await publish(a.node, topic, [{ value: 'lost' }]);
  const { receipt } = a;
  await waitFor(
    'a reply to lose',
    async () => (await a.send<FetchReply>('messages:fetch', { receipt })).body.messages.length > 0,
  );
  expect(await a.fetchAtLeast(1)).toMatchObject([{ value: 'lost' }]);
  expect(await a.fetch()).toEqual([]);
});

test('without receipts, a reply comes again if its connection is then reset', async () => {
  const { topic, a } = await stage(1, 1);
  await a.commit(await a.fetchAtLeast(1));
  // There, a commit that has been answered shows that an earlier reset has been seen too.
  a.node = deployment.node((await deployment.probe.coordinator(topic)).nodeId);
  await publish(a.node, topic, [{ value: 'unread' }]);
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  await waitFor('a reply to lose', async () => {
    const { body } = await call<FetchReply>(a.node, `POST groups/${topic}/messages:fetch`, a.claim, { agent });
    return body.messages.length > 0;
  });
  const socket = await waitFor('the connection to be idle', async () => Object.values(agent.freeSockets).flat()[0]);
  await once(socket.resetAndDestroy(), 'close');
  succeeded(await a.commit([]));
  await publish(a.node, topic, [{ value: 'later' }]);
  expect((await a.fetchAtLeast(1, { receipt: undefined }))[0]).toMatchObject({ value: 'unread' });
});

test('the survey of connections has those over HTTP', async () => {
  const node = deployment.node(1);
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const headers = basic(await createUser(deployment.nodes, 'surveyed', 'ann'));
  let isBusy = true;
  const traffic = (async () => {
    while (isBusy) await call(node, 'GET topics', undefined, { agent, headers });
  })();
  const busiest = await waitFor('a sample that has the traffic', async () => {
    const survey = await quorateJson<Survey>(
      deployment.node(0),
      'cluster connections --tenant surveyed --sample 200ms',
    );
    return survey.connections.find(
      (each) => each.requestsPerSecond * each.bytesInPerSecond * each.bytesOutPerSecond > 0,
    );
  }).finally(() => {
    isBusy = false;
    return traffic;
  });
  expect(busiest).toMatchObject({ nodeId: 1, tenant: 'surveyed', user: 'ann', clientId: 'quorate-http' });
});

test('a group can have HTTP and Kafka members together', async () => {
  const { topic, a } = await stage(4, 10);
  await a.commit((await a.fetchAtLeast(40)).filter(({ offset }) => offset === 4));
  const consumer = await startLibrdkafkaConsumer({ ...deployment, topic, groupId: topic });
  await waitFor('the Kafka member to read on from the commit', async () => {
    await a.fetch();
    return consumer.messages.length >= 10;
  });
  expect([...a.partitions, ...consumer.assignment].sort((x, y) => x - y)).toEqual(range(4));
  expect(Math.min(...consumer.messages.map(({ offset }) => offset))).toBe(5);
});

test('a member needs Read on the group and the topic, and loses its records with the right', async () => {
  const { nodes } = deployment;
  const owner = await createUser(nodes, 'shop', 'owner');
  const options = { headers: basic(await createUser(nodes, 'shop', 'clerk')) };
  await probeAs(nodes, owner).createTopic('orders');
  const messages = range(9).map(() => ({ value: 'secret' }));
  succeeded(await persist(nodes[0]!, 'POST topics/orders/messages:publish', { messages }, { headers: basic(owner) }));
  const clerk = new HttpMember(nodes[1]!, 'till', 'orders', options);
  const allow = (resourceType: string, resourceName: string) =>
    administer(nodes[0]!, 'POST', 'tenants/shop/acls', {
      acls: [{ resourceType, resourceName, principal: 'User:clerk', operation: 'Read' }],
    });
  const codeOf = async (body: object) => (await clerk.send('messages:fetch', body)).body.code;
  expect(await codeOf({ topics: ['orders'] })).toBe('GroupAuthorizationFailed');
  await allow('Group', 'till');
  await expect.poll(() => codeOf({ topics: ['orders'] }), { timeout: 30_000 }).toBe('TopicAuthorizationFailed');
  await allow('Topic', 'orders');
  const [first] = await clerk.fetchAtLeast(1, { maxBytes: 1 });
  await administer(nodes[0]!, 'DELETE', 'tenants/shop/acls?resourceType=Topic');
  await expect.poll(() => codeOf({ maxBytes: 1, waitMs: 0 }), { timeout: 30_000 }).toBe('TopicAuthorizationFailed');
  expect((await clerk.commit([first!])).status).toBe(403);
  // The same names mean nothing in another tenant.
  expect(
    (await new HttpMember(nodes[1]!, 'till', 'orders').send('messages:fetch', { topics: ['orders'] })).status,
  ).toBe(404);
});

test('the command line stores lines and prints them back', async () => {
  const [node, topic] = [deployment.node(1), uniqueName('cli')];
  await deployment.probe.createTopic(topic, 2, { 'max.message.bytes': 300 });
  const lines = range(40)
    .map((index) => `k:${index} é: ${index === 3 ? '\u001b[2J' : ''}\n`)
    .join('');
  const input = `\ufeff${lines}k:crlf\r\n\r\n \nk:last`;
  const produce = `topic produce ${topic} --key-separator : --header a=b`;
  expect(await quorate(node, produce, { input })).toMatchObject({
    status: 0,
    stdout: `Stored 42 records in topic ${topic}.\n`,
  });
  expect(await quorate(node, `topic consume ${topic} --key-separator :`)).toEqual({
    status: 0,
    stdout: `${lines}k:crlf\nk:last\n`,
    stderr: '',
  });
  const { stdout } = await quorate(node, `topic consume ${topic} --count 1 --json --follow`);
  expect(JSON.parse(stdout)).toMatchObject({ offset: 0, key: 'k', value: '0 é: ', headers: { a: 'b' } });
  expect(await quorate(node, produce, { input: '\nno key\n' })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('line 2'),
  });
  expect(await quorate(node, 'topic produce absent')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('no topic "absent"'),
  });
});

test("when the coordinator is killed, a member keeps its place in the group and reads on from the group's commit", async () => {
  const { topic, a } = await stage(1, 10);
  const coordinator = deployment.node((await deployment.probe.coordinator(topic)).nodeId);
  a.node = deployment.othersThan(coordinator)[0]!;
  succeeded(await a.commit((await a.fetchAtLeast(10)).slice(0, 6)));
  const { memberId } = a.claim;
  await coordinator.kill();
  expect(offsetsOf(await a.fetchAtLeast(4))).toEqual([6, 7, 8, 9]);
  expect(a.claim.memberId).toBe(memberId);
});
