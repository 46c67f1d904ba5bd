import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { removeDir, startEtcd, waitFor } from '../../scripts/cluster/index.js';
import type { ClusterStatus } from '../../src/service/cluster-admin.js';
import { quorate, quorateAlone, quorateJson } from '../support/cli.js';
import { STURDY_LEADERS } from '../support/deployment.js';
import { listOffset, SpecialTime } from '../support/requests.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf, range } from '../support/values.js';
import { directoryFor, nodeOf, probeOf } from './rig.js';

const shared = {
  settings: {
    'offsets.topic.num.partitions': 3,
    ...STURDY_LEADERS,
    'auto.replica.rebalance.enable': false,
  },
  moreListeners: ['sasl_plaintext'],
} as const;

test('a single node of two cores grows into three zones, and can then be lost', async () => {
  const etcd = await startEtcd();
  onTestFinished(() => etcd.stop());
  const first = { ...shared, dataDir: await directoryFor('grown'), args: ['--cores', '2'] };
  const single = await nodeOf(undefined, 0, first);
  await single.restart();
  const ann = await createUser([single], 'acme', 'ann');
  await quorateJson(single, 'topic create orders --tenant acme --partitions 6 --set retention.ms=7d');
  const probeBefore = probeAs([single], ann);
  const to = await waitFor('a partition on the first core', async () => {
    const found = (await probeBefore.describeTopic('orders')).partitions.find(({ leaderId }) => leaderId === 0);
    return found && { topic: 'orders', partition: found.partitionIndex };
  });
  await probeBefore.append(to, batchOf(['a', 'b']));
  const { producerId } = await probeBefore.newProducer();
  await quorateJson(single, `group reset billing --tenant acme --topic orders --partition ${to.partition} --offset 1`);

  const grow = `cluster grow --data-dir ${first.dataDir} --etcd ${etcd.endpoints.join()}`;
  expect(await quorateAlone(grow)).toMatchObject({ status: 1, stderr: expect.stringContaining('in use') });
  await single.kill();
  expect(await quorateAlone(grow)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('--node-id 0 --cores 2'),
  });
  expect(await quorateAlone(grow)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('cluster node already'),
  });

  const nodes = await Promise.all(range(3).map((nodeId) => nodeOf(etcd, nodeId, nodeId === 0 ? first : shared)));
  await nodes[0]!.restart();
  expect(await quorate(nodes[0]!, 'cluster replicate')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('cannot have 3 replicas'),
  });
  await Promise.all(nodes.slice(1).map((node) => node.restart()));
  await waitFor('the replicas to be copied', async () => (await quorate(nodes[1]!, 'cluster replicate')).status === 0);
  const { partitions } = await waitFor('a healthy cluster', () =>
    quorateJson<ClusterStatus>(nodes[1]!, 'cluster status'),
  );
  expect(partitions).toMatchObject({ moving: 0, fewerThanThreeReplicas: 0 });

  // All leaders are still on the first host, as balancing is off.
  const leadersOnSecond = async () => (await quorateJson<ClusterStatus>(nodes[2]!, 'cluster status')).nodes[1]!.leaders;
  expect((await quorateJson<{ moves: unknown[] }>(nodes[2]!, 'cluster rebalance --dry-run')).moves).not.toEqual([]);
  await quorateJson(nodes[2]!, 'cluster rebalance');
  await waitFor('a leader on the second node', async () => (await leadersOnSecond()) > 0);
  expect(await quorateJson(nodes[1]!, 'cluster drain 1000000')).toMatchObject({ draining: true, replicas: 0 });
  expect(await quorate(nodes[1]!, 'cluster drain 2 --timeout 1ms')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('no other node can take'),
  });
  expect(await quorateJson(nodes[1]!, 'cluster drain 2 --cancel')).toMatchObject({ draining: false });

  await nodes[0]!.kill();
  const probe = probeAs(nodes, ann);
  await probe.append(to, batchOf(['c']));
  expect(await probe.readTexts(to)).toEqual(['a', 'b', 'c']);
  expect(await probe.committedOffset('billing', to)).toBe(1);
  expect((await probe.newProducer()).producerId).toBeGreaterThan(producerId);
  expect((await probeOf(nodes).metadata(['orders'])).topics[0]?.partitions).toEqual([]);
}, 240_000);

test('records that only the object store has are copied to the one that the cluster shares', async () => {
  const etcd = await startEtcd();
  onTestFinished(() => etcd.stop());
  const dataDir = await directoryFor('tiered');
  const settings = { 'log.retention.check.interval.ms': 50, 'offsets.topic.num.partitions': 1 };
  const single = await nodeOf(undefined, 0, { settings, dataDir });
  await single.restart();
  const before = probeOf([single]);
  const to = await before.createTopic('old', 1, {
    'remote.storage.enable': 'true',
    'segment.ms': 1,
    'local.retention.ms': 1,
  });
  await before.append(to, batchOf(['tiered']));
  await waitFor(
    'the record to leave the disk',
    async () => {
      await before.append(to, batchOf(['later']));
      return (await listOffset((await before.leader(to)).client, to, SpecialTime.EarliestLocal, 8)).offset > 0;
    },
    60_000,
    200,
  );
  await single.kill();

  const grow = `cluster grow --data-dir ${dataDir} --etcd ${etcd.endpoints.join()}`;
  expect(await quorateAlone(grow)).toMatchObject({ status: 2, stderr: expect.stringContaining('object.store.url') });
  const url = pathToFileURL(await directoryFor('bucket')).href;
  expect(await quorateAlone(`${grow} --set object.store.url=${url}`)).toMatchObject({ status: 0 });
  await removeDir(join(dataDir, 'objects'));
  const grown = await nodeOf(etcd, 0, { settings: { ...settings, 'object.store.url': url }, dataDir });
  await grown.restart();
  expect((await probeOf([grown]).readTexts(to))[0]).toBe('tiered');
}, 120_000);
