import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { type BrokerNode, startNode } from '../scripts/cluster/index.js';
import { freePort } from '../scripts/cluster/ports.js';
import { expectLog, metric } from './chaos/rig/inspect.js';
import { administer } from './support/administer.js';
import { kafkajsAdmin } from './support/clients/kafkajs.js';
import { useDeployment } from './support/deployment.js';

const PATIENTLY = { timeout: 90_000, interval: 100 };
const secret = randomBytes(32).toString('hex');
const options = {
  // As if unset, since being on is a cluster's default.
  env: { QUORATE_CLUSTER_SECRET: secret, QUORATE_CANARY_ENABLE: undefined },
  settings: { 'canary.interval.ms': 50, 'offsets.topic.num.partitions': 3, 'leader.return.delay.ms': 200 },
};
const deployment = useDeployment(3, options);

const probes = (node: BrokerNode, outcome: string) => metric(node, 'quorate_canary_probes_total', { outcome });

async function expectCleanProbes(nodes: BrokerNode[]): Promise<void> {
  for (const node of nodes) {
    const before = await probes(node, 'ok');
    await expect.poll(() => probes(node, 'ok'), PATIENTLY).toBeGreaterThan(before + 2);
    expect(await metric(node, 'quorate_canary_lost_total')).toBe(0);
    expect(await metric(node, 'quorate_canary_duplicates_total')).toBe(0);
  }
}

test('every node of a cluster probes itself, unseen by clients', async () => {
  await expectCleanProbes(deployment.nodes);
  expect(await metric(deployment.node(0), 'quorate_canary_latency_seconds_count')).toBeGreaterThan(2);
  const admin = await kafkajsAdmin(deployment.addresses);
  expect(await admin.listTopics()).toEqual([]);
  expect((await admin.listGroups()).groups).toEqual([]);
});

test('failovers and restarts raise no false alarm', async () => {
  for (const node of deployment.nodes) {
    await node.kill();
    await expectCleanProbes(deployment.othersThan(node));
    await node.restart();
    await expectCleanProbes(deployment.nodes);
  }
});

test('a node without a majority fails its probes, and recovers', async () => {
  const node = deployment.node(0);
  await expectCleanProbes([node]);
  const failures = await probes(node, 'failed');
  const logged = expectLog(node, 'the canary is failing');
  for (const other of deployment.othersThan(node)) other.freeze();
  await logged();
  expect(await probes(node, 'failed')).toBeGreaterThan(failures);
  for (const other of deployment.othersThan(node)) other.thaw();
  await expectCleanProbes(deployment.nodes);
});

test('a new node is probed, and canaries do not hold up its drain', async () => {
  const etcdEndpoints = deployment.etcd!.endpoints;
  const membership = { etcdEndpoints, nodeId: 3, zone: 'zone-a', secret, peerPort: await freePort() };
  const added = await startNode({ ...options, membership });
  onTestFinished(() => added.stop());
  await expectCleanProbes([added]);

  expect((await administer(added, 'PUT', 'cluster/nodes/3/drain')).status).toBe(204);
  await vi.waitFor(async () => {
    expect(await metric(added, 'quorate_replicas')).toBe(0);
    expect(await metric(added, 'quorate_canary_last_success_timestamp_seconds')).toBe(0);
  }, PATIENTLY);
  await expectCleanProbes(deployment.nodes);
});

test('a single node probes only when asked to', async () => {
  const [asked, unasked] = await Promise.all([
    startNode({ settings: { ...options.settings, 'canary.enable': true } }),
    startNode(options),
  ]);
  for (const node of [asked, unasked]) onTestFinished(() => node.stop());
  await expectCleanProbes([asked]);
  expect(await probes(unasked, 'ok')).toBe(0);
});
