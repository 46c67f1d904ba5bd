import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  Child,
  cliPath,
  freePort,
  type NodeOptions,
  prepareNode,
  startEtcd,
  waitFor,
} from '../scripts/cluster/index.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { ignoreClosedConnection, startWireLoad } from './support/load.js';
import { scrape, seriesRaisedBy } from './support/metrics.js';
import { fetchFrom } from './support/requests.js';
import { batchOf } from './support/values.js';

const deployment = useDeployment(1);

async function launch(options: NodeOptions) {
  const node = await prepareNode(options);
  onTestFinished(() => node.stop());
  node.launch();
  return node;
}

async function expectRefusal(options: NodeOptions, ...mentions: (string | RegExp)[]): Promise<void> {
  const { child } = await launch(options);
  await waitFor('the node to give up', () => !child.isRunning);
  expect(child.exit?.code).toBeGreaterThan(0);
  for (const mention of mentions) expect(child.tail()).toMatch(mention);
  expect(child.tail(), 'a stack trace').not.toMatch(/^\s+at /m);
}

const statusOf = async (url: string) => (await fetch(url)).status;

describe('a start is refused', () => {
  test.each([
    ['num.partitions', '0', /allowed: .*1/],
    ['log.retention.ms', 'soon', /allowed: /],
    ['log.message.timestamp.type', 'Wallclock', /CreateTime.*LogAppendTime/],
    ['default.replication.factor', '3', /allowed: 1/],
  ])('for %s=%s, naming the key, the value and what is allowed', (key, value, allowed) =>
    expectRefusal({ settings: { [key]: value } }, key, value, allowed),
  );

  test('for a misspelt key', () => expectRefusal({ settings: { 'num.partition': 3 } }, 'did you mean num.partitions'));

  test('for a bad variable', () =>
    expectRefusal({ env: { QUORATE_NUM_PARTITIONS: 'many' } }, 'QUORATE_NUM_PARTITIONS', 'many'));

  test('on a port that is taken', () => {
    const { port } = deployment.node(0);
    return expectRefusal({ port }, String(port), 'in use');
  });

  test('on a data directory that is in use, whose owner carries on', async () => {
    const { dataDir, pid } = deployment.node(0);
    const to = await deployment.probe.createTopic(uniqueName('locked'));
    await deployment.probe.append(to, batchOf(['before']));

    await expectRefusal({ dataDir }, dataDir, 'in use', String(pid));

    await deployment.probe.append(to, batchOf(['after']));
    expect(await deployment.probe.readTexts(to)).toEqual(['before', 'after']);
  });

  test("on another node's data directory", async () => {
    await deployment.node(0).terminate();
    await expectRefusal({ dataDir: deployment.node(0).dataDir, settings: { 'node.id': 5 } }, /node.* 0/, /5/);
  });
});

test('SIGTERM under load ends the process cleanly, with a fetch waiting, and loses nothing', async () => {
  const { probe } = deployment;
  const node = deployment.node(0);
  const { topic } = await probe.createTopic(uniqueName('sigterm'), 2);
  const ledger = new Ledger(topic);
  const load = startWireLoad(probe, ledger, {
    writer: 'w',
    partition: 0,
    recordBytes: 500,
    recordsPerBatch: 10,
    batchesInFlight: 8,
  });
  const waiting = fetchFrom(await probe.connect(), { topic, partition: 1 }, 0, { maxWaitMs: 600_000 }).catch(
    ignoreClosedConnection,
  );
  await load.progress(2000);

  expect(await node.terminate()).toEqual({ code: 0, signal: null });
  expect(node.logs.map((line) => (JSON.parse(line) as { msg: string }).msg).at(-1)).toBe('stopped');
  await waiting;

  await node.restart();
  await load.progress(100);
  await load.stop();
  await expectIntact(ledger, probe);
});

describe('HTTP', () => {
  test('a running node is healthy and ready', async () => {
    const { httpUrl } = deployment.node(0);
    expect(await Promise.all(['healthz', 'readyz', 'other'].map((path) => statusOf(`${httpUrl}/${path}`)))).toEqual([
      200, 200, 404,
    ]);
  });

  test('a cluster node that is alone is healthy but not ready, and still stops on SIGTERM', async () => {
    const etcd = await startEtcd();
    onTestFinished(() => etcd.stop());
    const membership = {
      etcdEndpoints: etcd.endpoints,
      nodeId: 0,
      zone: 'a',
      secret: 's'.repeat(32),
      peerPort: await freePort(),
    };
    const node = await launch({ membership });
    await node.waitForLog('listening');

    expect([await statusOf(`${node.httpUrl}/healthz`), await statusOf(`${node.httpUrl}/readyz`)]).toEqual([200, 503]);
    expect(await node.terminate()).toEqual({ code: 0, signal: null });
  });

  test('/metrics follows the traffic, by tenant', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const to = await probe.createTopic(uniqueName('measured'));
    const ofTenant = expect.stringMatching(/^quorate_\w+bytes_total\{.*tenant="default"/);

    expect(await seriesRaisedBy(node, () => probe.append(to, batchOf(['x'])))).toContainEqual(ofTenant);
    expect(await seriesRaisedBy(node, () => probe.readTexts(to))).toContainEqual(ofTenant);
    expect([...(await scrape(node))].filter(([, value]) => Number.isNaN(value))).toEqual([]);
  });
});

test('startBroker() serves kafkajs, and after stop() nothing keeps the process alive', async () => {
  const library = pathToFileURL(join(dirname(cliPath()), 'index.js')).href;
  const script = `
    import { Kafka, logLevel } from 'kafkajs';
    import { startBroker } from ${JSON.stringify(library)};

    const broker = await startBroker();
    const kafka = new Kafka({ brokers: broker.bootstrapServers, logLevel: logLevel.NOTHING });
    const [producer, consumer] = [kafka.producer(), kafka.consumer({ groupId: 'group', maxWaitTimeInMs: 100 })];
    await Promise.all([producer.connect(), consumer.connect()]);
    await producer.send({ topic: 'topic', messages: [{ value: 'hello' }] });
    await consumer.subscribe({ topic: 'topic', fromBeginning: true });
    const value = await new Promise((resolve) => consumer.run({ eachMessage: async ({ message }) => resolve(message.value) }));
    await fetch(broker.httpUrl + '/metrics');
    await Promise.all([producer.disconnect(), consumer.disconnect()]);
    await broker.stop();
    console.log(String(value));
  `;
  const child = new Child([process.execPath, '--input-type=module', '-e', script]);
  onTestFinished(() => child.signal('SIGKILL'));

  await waitFor('the process to end by itself', () => !child.isRunning);
  expect([child.exit?.code, child.lines]).toEqual([0, ['hello']]);
});
