import { readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Kafka, logLevel } from 'kafkajs';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import {
  type BrokerNode,
  Child,
  cliPath,
  freePort,
  LOOPBACK,
  makeScratchDir,
  type NodeOptions,
  prepareNode,
  removeDir,
  startCluster,
  waitFor,
} from '../scripts/cluster/index.js';
import type { NodeStatus } from '../src/service/nodes.js';
import { ErrorCode } from '../wire/errors.js';
import { CreateTopics } from '../wire/generated/create-topics.js';
import { QUICK_GROUPS } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { startWireLoad } from './support/load.js';
import { scrape } from './support/metrics.js';
import { Probe } from './support/probe.js';
import { batchOf, first, range } from './support/values.js';

const SECOND_CORE = 1_000_000;
const SETTINGS = { ...QUICK_GROUPS, 'admin.token': 'secret', 'memory.budget.bytes': '8MiB' };
const CLEAN_EXIT = { code: 0, signal: null };

/** A data directory and ports, to be run with one core or two. */
async function prepareHost() {
  const dataDir = await makeScratchDir('cores');
  onTestFinished(() => removeDir(dataDir));
  const port = await freePort(2);
  async function launch(cores: number, options: NodeOptions = {}): Promise<BrokerNode> {
    const node = await prepareNode({ dataDir, port, settings: SETTINGS, args: ['--cores', String(cores)], ...options });
    onTestFinished(() => node.stop());
    onTestFailed(() => console.error(node.child.tail(15)));
    node.launch();
    return node;
  }
  async function start(cores: number): Promise<BrokerNode> {
    const node = await launch(cores);
    await node.ready();
    return node;
  }
  return { dataDir, port, launch, start, probe: probeFor([{ nodeId: 0, port }]) };
}

function probeFor(hosts: readonly { nodeId: number; port: number }[]): Probe {
  const addresses: string[] = [];
  for (const { nodeId, port } of hosts)
    for (const core of [0, 1]) addresses[nodeId + core * SECOND_CORE] = `${LOOPBACK}:${port + core}`;
  const probe = new Probe(addresses);
  onTestFinished(() => probe.close());
  return probe;
}

function administer({ httpUrl }: BrokerNode, method: string, path = ''): Promise<Response> {
  return fetch(`${httpUrl}/v1/cluster/nodes${path}`, { method, headers: { authorization: 'Bearer secret' } });
}

async function listNodes(node: BrokerNode): Promise<NodeStatus[]> {
  return ((await (await administer(node, 'GET')).json()) as { nodes: NodeStatus[] }).nodes;
}

async function drain(node: BrokerNode, nodeId: number): Promise<void> {
  expect((await administer(node, 'PUT', `/${nodeId}/drain`)).status).toBe(204);
  const isEmpty = (status: NodeStatus): boolean => status.nodeId === nodeId && status.replicas === 0;
  await waitFor('the drain to end', async () => (await listNodes(node)).some(isEmpty));
}

async function expectFailure({ child }: BrokerNode, mention: RegExp): Promise<void> {
  expect((await child.exited).code).toBe(1);
  expect(child.lines.filter((line) => line.startsWith('quorate: '))).toEqual([expect.stringMatching(mention)]);
}

function secondCorePid({ logs }: BrokerNode): number {
  return (JSON.parse(first(logs.filter((line) => line.includes('"core":1')))) as { pid: number }).pid;
}

/** Reads `count` values as a group, and commits them. */
async function consume(kafka: Kafka, topic: string, count: number): Promise<string[]> {
  const consumer = kafka.consumer({ groupId: 'readers', maxWaitTimeInMs: 50 });
  const values: string[] = [];
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => void values.push(String(message.value)) });
  await waitFor(`${count} records`, () => values.length >= count).finally(() => consumer.disconnect());
  return values.sort();
}

test('two cores serve kafkajs, and keep records and committed offsets through kill -9', async () => {
  const { port, start, probe } = await prepareHost();
  const node = await start(2);
  const { topic } = await probe.createTopic('orders', 4);
  const leaderIds = (await probe.describeTopic(topic)).partitions.map(({ leaderId }) => leaderId);
  expect(leaderIds.sort((a, b) => a - b)).toEqual([0, 0, SECOND_CORE, SECOND_CORE]);

  const kafka = new Kafka({ brokers: [`${LOOPBACK}:${port + 1}`], logLevel: logLevel.NOTHING });
  async function write(prefix: string): Promise<string[]> {
    const messages = range(100).map((index) => ({ partition: index % 4, value: `${prefix}-${index}` }));
    const producer = kafka.producer();
    await producer.connect();
    await producer.send({ topic, messages }).finally(() => producer.disconnect());
    return messages.map(({ value }) => value).sort();
  }
  const early = await write('early');
  expect(await consume(kafka, topic, 100)).toEqual(early);
  const late = await write('late');

  const series = await scrape(node);
  const produced = [0, 1].map((core) => series.get(`quorate_produced_records_total{tenant="default",core="${core}"}`));
  expect(produced).toEqual([100, 100]);
  expect((await fetch(`${node.httpUrl}/readyz`)).status).toBe(200);

  // The output closes, and the restart goes on, only once the second core is gone too.
  await node.restart();
  expect(await consume(kafka, topic, 100)).toEqual(late);

  // As from a terminal, the signal reaches both processes.
  process.kill(secondCorePid(node), 'SIGTERM');
  expect(await node.terminate()).toEqual(CLEAN_EXIT);
});

test("a core's lost directory stops the start, and what merely has a core's name is left alone", async () => {
  const { dataDir, launch, start, probe } = await prepareHost();
  const node = await start(2);
  const kept = await probe.createTopic('kept', 4);
  await node.terminate();
  await rename(join(dataDir, 'core-1'), join(dataDir, 'core-7'));
  await writeFile(join(dataDir, 'core-4242'), 'a core dump');
  await expectFailure(await launch(2), /directory of node 1000000 is missing or empty, but it should hold \d+ part/);

  await removeDir(join(dataDir, 'core-1'));
  await rename(join(dataDir, 'core-7'), join(dataDir, 'core-1'));
  await start(2);
  for (const to of await probe.partitionsOf(kept.topic)) await probe.append(to, batchOf(['written']));
  expect(await readFile(join(dataDir, 'core-4242'), 'utf8')).toBe('a core dump');
});

test('a host grows under load, refuses to shrink until it is drained, and can grow again', async () => {
  const { dataDir, launch, start, probe } = await prepareHost();
  const single = await start(1);
  const busy = await probe.createTopic('busy', 2);
  const ledger = new Ledger(busy.topic);
  const { topic } = await probe.createTopic('growing', 16);
  const partitions = await probe.partitionsOf(topic);
  for (const to of partitions) await probe.append(to, batchOf([`old-${to.partition}`]));
  const expectOldRecords = async (): Promise<void> => {
    for (const from of partitions) expect(await probe.readTexts(from)).toEqual([`old-${from.partition}`]);
  };
  await single.terminate();

  const grown = await start(2);
  const shape = { recordBytes: 100, recordsPerBatch: 2, batchesInFlight: 1 };
  const loads = [0, 1].map((partition) =>
    startWireLoad(probe, ledger, { writer: `w${partition}`, partition, ...shape }),
  );
  await waitFor('partitions to reach the second core, a busy one among them', async () => {
    const [, second] = await listNodes(grown);
    const leaderIds = (await probe.describeTopic(busy.topic)).partitions.map(({ leaderId }) => leaderId);
    return second!.leaders >= 12 && second!.arriving === 0 && leaderIds.includes(SECOND_CORE);
  });
  for (const load of loads) await load.progress(10);
  for (const load of loads) await load.stop();
  expect(await grown.terminate()).toEqual(CLEAN_EXIT);

  await expectFailure(await launch(1), /cores cannot go down to 1 while node 1000000 holds \d+ .*--cores 2.*drain/);

  const draining = await start(2);
  await drain(draining, SECOND_CORE);
  await draining.terminate();

  const shrunk = await start(1);
  expect(await listNodes(shrunk)).toMatchObject([{ nodeId: 0 }]);
  expect((await readdir(dataDir)).filter((name) => name.startsWith('core-'))).toEqual([]);
  await expectOldRecords();
  await expectIntact(ledger, probe);
  await shrunk.terminate();

  expect(await listNodes(await start(2))).toMatchObject([{ nodeId: 0 }, { live: true, draining: false }]);
});

test('a core that cannot start, or dies, stops the host with its reason', async () => {
  const { dataDir, launch, start } = await prepareHost();
  const node = await start(2);
  process.kill(secondCorePid(node), 'SIGKILL');
  await expectFailure(node, /core 1 \(node 1000000\) failed: its process ended with SIGKILL/);

  for (const name of ['identity', 'identity.copy']) await writeFile(join(dataDir, 'core-1', name), 'garbage');
  await expectFailure(await launch(2), /core 1 \(node 1000000\) failed: .*identity/);
});

test('in a cluster, replicas stay on different hosts, and a host can die or give up a core', async () => {
  const dataDir = await makeScratchDir('cores');
  onTestFinished(() => removeDir(dataDir));
  const settings = { ...SETTINGS, cores: 2 };
  const cluster = await startCluster({ settings });
  onTestFinished(() => cluster.stop());
  const [survivor, victim] = [cluster.nodes[0]!, cluster.nodes[2]!];
  const probe = probeFor(cluster.nodes);
  await waitFor('six live nodes', async () => (await listNodes(survivor)).filter(({ live }) => live).length === 6);

  const { topic } = await probe.createTopic('spread', 6);
  const placement = (await probe.describeTopic(topic)).partitions.map(({ replicaNodes }) => replicaNodes);
  expect(new Set(placement.flat()).size).toBe(6);
  for (const nodeIds of placement) expect(new Set(nodeIds.map((nodeId) => nodeId % SECOND_CORE)).size).toBe(3);
  const crowded = { name: 'crowded', numPartitions: 1, replicationFactor: 5 };
  const reply = await (await probe.anyClient()).send(CreateTopics, 7, { topics: [crowded], timeoutMs: 10_000 });
  expect(reply.topics).toMatchObject([
    { errorCode: ErrorCode.InvalidReplicationFactor, errorMessage: expect.stringContaining('only 3 host(s)') },
  ]);

  const partitions = await probe.partitionsOf(topic);
  for (const to of partitions) await probe.append(to, batchOf(['before']));
  await victim.kill();
  for (const from of partitions) expect(await probe.readTexts(from)).toEqual(['before']);

  const membership = {
    etcdEndpoints: cluster.etcd.endpoints,
    zone: 'zone-a',
    secret: 'any',
    peerPort: await freePort(),
  };
  const intruder = await prepareNode({ dataDir, membership: { ...membership, nodeId: SECOND_CORE } });
  onTestFinished(() => intruder.stop());
  intruder.launch();
  await expectFailure(intruder, /node id 1000000 belongs to a core of the host with node.id 0/);

  await victim.restart();
  await drain(survivor, SECOND_CORE + victim.nodeId);
  expect(await victim.terminate()).toEqual(CLEAN_EXIT);
  settings.cores = 1;
  await victim.restart();
  expect((await listNodes(survivor)).map(({ nodeId }) => nodeId)).toEqual([0, 1, 2, SECOND_CORE, SECOND_CORE + 1]);
  for (const from of partitions) expect(await probe.readTexts(from)).toEqual(['before']);
});

test('startBroker() runs three cores on free ports, and after stop() nothing keeps the process alive', async () => {
  const library = pathToFileURL(join(dirname(cliPath()), 'index.js')).href;
  const script = `
    import { Kafka, logLevel } from 'kafkajs';
    import { startBroker } from ${JSON.stringify(library)};

    const broker = await startBroker({ settings: { cores: 3, 'num.partitions': 3 } });
    const kafka = new Kafka({ brokers: broker.bootstrapServers, logLevel: logLevel.NOTHING });
    const [producer, admin] = [kafka.producer(), kafka.admin()];
    await Promise.all([producer.connect(), admin.connect()]);
    const written = await producer.send({ topic: 't', messages: [0, 1, 2].map((partition) => ({ partition, value: 'v' })) });
    const { topics } = await admin.fetchTopicMetadata({ topics: ['t'] });
    await Promise.all([producer.disconnect(), admin.disconnect()]);
    await broker.stop();
    console.log(String(written.length), topics[0].partitions.map(({ leader }) => leader).sort().join());
  `;
  const child = new Child([process.execPath, '--input-type=module', '-e', script]);
  onTestFinished(() => child.signal('SIGKILL'));

  await waitFor('the process to end by itself', () => !child.isRunning);
  expect([child.exit?.code, child.lines]).toEqual([0, ['3 0,1000000,2000000']]);
});
