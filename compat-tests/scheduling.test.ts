// How fast anything is belongs to the benchmark. This shows that what the scheduler holds back is all served, in order.
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { encodeRequestFrame } from '../scripts/cluster/wire-client.js';
import { batchBaseOffset } from '../wire/batch.js';
import { Fetch } from '../wire/generated/fetch.js';
import { STURDY_LEADERS, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { Probe, succeeded } from './support/probe.js';
import { quotasAt, setQuotas } from './support/quotas.js';
import { batchesIn, fetchFrom, produce } from './support/requests.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf, bulkOf, first, range } from './support/values.js';

const BATCH_COUNT = 100;
const deployment = useDeployment(3, {
  moreListeners: ['sasl_plaintext'],
  settings: { ...STURDY_LEADERS, 'memory.budget.bytes': '8MiB' },
});

test("beside a quiet tenant, a flood's writes and reads wait for their turns, and keep their order", async () => {
  const { nodes } = deployment;
  const quiet = probeAs(nodes, await createUser(nodes, 'quiet', 'app'));
  const loud = probeAs(nodes, await createUser(nodes, 'loud', 'app'));
  await setQuotas(first(nodes), { weight: 3, priority: 'low' }, 'loud');
  expect(await quotasAt(first(nodes), 'loud')).toEqual({
    tenant: 'loud',
    limits: { weight: 3, priority: 1 },
    usage: {},
  });
  const [notes, logs] = [await quiet.createTopic('topic'), await loud.createTopic('topic')];
  const { client, nodeId } = await loud.leader(logs);
  // It is company on the flood's node, wherever its own partition is led.
  await quiet.clientOf(nodeId).then((each) => fetchFrom(each, notes, 0));

  const batch = bulkOf(500_000);
  const [written] = await Promise.all([
    Promise.all(range(BATCH_COUNT).map(() => produce(client, logs, batch, { timeoutMs: 150_000 }))),
    quiet.append(notes, batchOf(['note'])),
  ]);
  expect(written.map((reply) => succeeded(reply).baseOffset)).toEqual(range(BATCH_COUNT));
  const offsets: number[] = [];
  while (offsets.length < BATCH_COUNT)
    for (const each of batchesIn(succeeded(await fetchFrom(client, logs, offsets.length))))
      offsets.push(batchBaseOffset(each, 0));
  expect([offsets, await quiet.readTexts(notes)]).toEqual([range(BATCH_COUNT), ['note']]);

  await waitFor('a delay to be counted', async () => {
    const series = await scrape(deployment.node(nodeId));
    return series.get('quorate_scheduler_delay_seconds_total{tenant="loud"}')! > 0;
  });
});

test('a tenant whose clients leave their replies unread gets no more records until they go, and others do', async () => {
  const { nodes } = deployment;
  const hoarder = new Probe(nodes.map((node) => node.address));
  onTestFinished(() => hoarder.close());
  const other = probeAs(nodes, await createUser(nodes, 'other', 'app'));
  const [logs, notes] = [await hoarder.createTopic('hoard'), await other.createTopic('topic')];
  for (const _ of range(14)) await hoarder.append(logs, bulkOf(500_000));
  const { client, nodeId } = await hoarder.leader(logs);
  const { hostname, port } = new URL(`tcp://${deployment.node(nodeId).address}`);
  const topics = [{ topic: logs.topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 8e6 }] }];
  const request = encodeRequestFrame(Fetch, 11, { replicaId: -1, maxBytes: 8e6, topics }, 0);
  const deaf: ReturnType<typeof connect>[] = [];
  const hangUp = () => deaf.splice(0).forEach((socket) => socket.destroy());
  onTestFinished(hangUp);
  const isServed = async () => batchesIn(succeeded(await fetchFrom(client, logs, 13))).length > 0;

  // The kernel takes some of each connection's replies, and the node holds at most one more.
  while (await isServed()) {
    expect(deaf.length).toBeLessThan(1000);
    const socket = connect(Number(port), hostname).on('error', () => {});
    deaf.push(socket);
    socket.write(Buffer.concat(range(8).map(() => request)));
    await once(socket, 'readable');
  }
  expect(deaf.length).toBeGreaterThan(16);
  await other.append(notes, batchOf(['note']));
  expect(await other.readTexts(notes)).toEqual(['note']);
  hangUp();
  await waitFor('records to be served again', isServed);
});
