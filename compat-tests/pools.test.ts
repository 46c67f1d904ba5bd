import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { ZONES } from '../scripts/cluster/cluster.js';
import { cliPath, freePort, prepareNode } from '../scripts/cluster/index.js';
import type { NodeStatus } from '../src/service/nodes.js';
import type { PoolStatus } from '../src/service/pools.js';
import { useDeployment } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { startLibrdkafkaLoad } from './support/load.js';

const TOPIC = 'pinned';
const PARTITION_COUNT = 6;
const OFFSETS_PARTITION_COUNT = 3;
const RECORDS_BETWEEN_STEPS = 200;
const PATIENCE = { timeout: 60_000, interval: 100 };

const secret = randomBytes(32).toString('hex');
const options = {
  env: { QUORATE_CLUSTER_SECRET: secret, QUORATE_ADMIN_TOKEN: randomBytes(32).toString('hex') },
  settings: {
    'offsets.topic.num.partitions': OFFSETS_PARTITION_COUNT,
    'replica.moves.max': 4,
    // So that the controller also asks every node for its traffic.
    'traffic.rebalance.delay.ms': 5000,
  },
};
const deployment = useDeployment(3, options);

/** Asks node 1, which is not the controller. */
async function quorate(...words: string[]): Promise<string> {
  const args = [cliPath(), ...words, '--url', deployment.node(1).httpUrl];
  return (await promisify(execFile)(process.execPath, args, { env: { ...process.env, ...options.env } })).stdout;
}

async function get<Answer>(path: string): Promise<Answer> {
  const headers = { authorization: `Bearer ${options.env.QUORATE_ADMIN_TOKEN}` };
  return (await (await fetch(`${deployment.node(1).httpUrl}/v1/${path}`, { headers })).json()) as Answer;
}

const listNodes = async () => (await get<{ nodes: NodeStatus[] }>('cluster/nodes')).nodes;

async function addPoolNodes(zones: readonly string[]): Promise<void> {
  const added = [];
  for (const zone of zones) {
    const nodeId = deployment.nodes.length;
    const membership = { etcdEndpoints: deployment.etcd!.endpoints, nodeId, zone, secret, peerPort: await freePort() };
    const node = await prepareNode({ ...options, membership, args: ['--pool', 'gold'] });
    onTestFinished(() => node.stop());
    deployment.nodes.push(node);
    deployment.addresses.push(node.address);
    added.push(node);
  }
  await Promise.all(added.map((node) => node.restart()));
  const liveCount = async () => (await listNodes()).filter(({ live }) => live).length;
  await expect.poll(liveCount, PATIENCE).toBe(deployment.nodes.length);
}

async function expectMoved(onShared: number, onPool: number): Promise<void> {
  const stages = async () => (await get<PoolStatus>('tenants/default/pool')).partitions;
  await expect.poll(stages, PATIENCE).toEqual({ placed: PARTITION_COUNT, moving: 0, waiting: 0, stuck: 0 });
  const counts = (await listNodes()).map(({ replicas }) => replicas);
  expect(counts).toEqual([...ZONES.map(() => OFFSETS_PARTITION_COUNT + onShared), ...ZONES.map(() => onPool)]);
}

test('a tenant moves to a pool and back while a producer writes, and nothing is lost', async () => {
  const { addresses, probe } = deployment;
  await addPoolNodes(ZONES.slice(0, 2));
  await expect(quorate('tenant', 'pin', 'default', 'gold')).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringContaining('only 2 broker(s)'),
  });
  await addPoolNodes(ZONES.slice(2));
  await probe.createTopic(TOPIC, PARTITION_COUNT);
  await expectMoved(PARTITION_COUNT, 0);
  const ledger = new Ledger(TOPIC);
  const load = await startLibrdkafkaLoad(addresses, ledger);
  await load.progress(RECORDS_BETWEEN_STEPS);

  expect(await quorate('tenant', 'pin', 'default', 'gold')).toMatch(/pool: +gold\nnodes: +3, 4, 5\n/);
  await deployment.node(1).waitForLog('tenant pinned');
  await expectMoved(0, PARTITION_COUNT);
  await load.progress(RECORDS_BETWEEN_STEPS);
  expect(await quorate('tenant', 'pool', 'default')).toContain(`${PARTITION_COUNT} placed, 0 moving`);

  expect(JSON.parse(await quorate('tenant', 'unpin', 'default', '--json'))).toMatchObject({ pool: null });
  await expectMoved(PARTITION_COUNT, 0);
  await load.progress(RECORDS_BETWEEN_STEPS);
  await load.stop();
  await expectIntact(ledger, probe);
});
