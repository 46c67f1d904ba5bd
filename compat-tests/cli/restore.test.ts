import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, startEtcd, waitFor } from '../../scripts/cluster/index.js';
import type { ClusterStatus } from '../../src/service/cluster-admin.js';
import type { TopicDetails } from '../../src/service/topic-admin.js';
import { AlterPartitionReassignments } from '../../wire/generated/alter-partition-reassignments.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { quorateAlone, quorateJson } from '../support/cli.js';
import { STURDY_LEADERS } from '../support/deployment.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf, range } from '../support/values.js';
import { directoryFor, nodeOf, probeOf } from './rig.js';

const shared = {
  settings: {
    'offsets.topic.num.partitions': 2,
    ...STURDY_LEADERS,
    'auto.replica.rebalance.enable': false,
    'super.users': 'User:ANONYMOUS',
  },
  moreListeners: ['sasl_plaintext'],
} as const;

test('an old backup restores a cluster whose topics have since been created, deleted, grown and moved', async () => {
  const [lost, fresh] = await Promise.all([startEtcd(), startEtcd()]);
  for (const etcd of [lost, fresh]) onTestFinished(() => etcd.stop());
  const directories = await Promise.all(range(5).map(() => directoryFor('restored')));
  const nodesOn = (etcd: typeof lost) =>
    Promise.all(directories.map((dataDir, nodeId) => nodeOf(etcd, nodeId, { ...shared, dataDir })));
  const start = (some: readonly BrokerNode[]) => Promise.all(some.map((node) => node.restart()));
  const settled = (node: BrokerNode) =>
    waitFor(
      'the cluster to settle',
      async () => (await quorateJson<ClusterStatus>(node, 'cluster status')).partitions.moving === 0,
    );
  const at = (topic: string, partition = 0) => ({ topic, partition });
  const outlined = async (topic: string) => {
    for (const directory of directories)
      await waitFor('the outline to be saved', async () =>
        (await readFile(join(directory, 'outline'), 'utf8')).includes(`default/${topic}`),
      );
  };

  let nodes = await nodesOn(lost);
  let probe = probeOf(nodes);
  await start(nodes.slice(0, 3));
  const ann = await createUser(nodes.slice(0, 3), 'acme', 'ann');
  const moved = {
    name: 'moved',
    numPartitions: -1,
    replicationFactor: -1,
    assignments: [{ partitionIndex: 0, brokerIds: [0, 1, 2] }],
  };
  await (await probe.anyClient()).send(CreateTopics, 7, { topics: [moved], timeoutMs: 30_000 });
  for (const topic of ['grown', 'deleted']) await probe.createTopic(topic, 1, { 'retention.ms': 3_600_000 });
  for (const topic of ['moved', 'grown', 'deleted']) await probe.append(at(topic), batchOf(['old']));
  const file = join(await directoryFor('backup'), 'metadata.json');
  await quorateJson(nodes[1]!, `cluster backup ${file}`);
  expect((await stat(file)).mode & 0o777).toBe(0o600);

  // Two of the three replicas go to nodes that the backup has never heard of.
  await start(nodes.slice(3));
  await waitFor('the move to be accepted', async () => {
    const topics = [{ name: 'moved', partitions: [{ partitionIndex: 0, replicas: [3, 4, 2] }] }];
    const reply = await (await probe.anyClient()).send(AlterPartitionReassignments, 1, { topics });
    return reply.responses[0]!.partitions[0]!.errorCode === 0;
  });
  await settled(nodes[0]!);
  await quorateJson(nodes[0]!, 'topic delete deleted');
  await quorateJson(nodes[0]!, 'topic alter grown --partitions 2 --set retention.ms=30d');
  await probe.createTopic('created', 1, { 'cleanup.policy': 'delete' });
  for (const to of [at('moved'), at('grown', 1), at('created')]) await probe.append(to, batchOf(['new']));
  await quorateJson(nodes[0]!, 'group reset billing --topic created --offset 1');
  const producerIds = [(await probe.newProducer()).producerId];
  const { epoch } = await probe.leader(at('moved'));
  await outlined('created');
  await Promise.all([lost.kill(), ...nodes.map((node) => node.kill())]);

  nodes = await nodesOn(fresh);
  probe = probeOf(nodes);
  await expect(nodes[3]!.restart()).rejects.toThrow('the metadata store is empty');
  const restore = `cluster restore ${file} --etcd ${fresh.endpoints.join()} --json`;
  expect(await quorateAlone(`${restore} --timeout 1ms`)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('no report from node 0, 1, 2'),
  });
  const [restored] = await Promise.all([quorateAlone(restore), start(nodes)]);
  expect(JSON.parse(restored.stdout)).toMatchObject({
    nodeIds: [0, 1, 2, 3, 4],
    topicsCreatedSince: ['default/created'],
    topicsDeletedSince: ['default/deleted'],
    topicsWithoutName: [],
    partitionsWithoutMajority: [],
  });

  const expectEverything = async (last: string[]) => {
    expect(await probe.readTexts(at('moved'))).toEqual(['old', 'new', ...last]);
    expect(
      await Promise.all([at('grown'), at('grown', 1), at('created')].map((from) => probe.readTexts(from))),
    ).toEqual([['old'], ['new'], ['new']]);
    expect(await probe.committedOffset('billing', at('created'))).toBe(1);
    const { producerId } = await probe.newProducer();
    expect(producerId).toBeGreaterThan(Math.max(...producerIds) + 1e9);
    producerIds.push(producerId);
  };
  await expectEverything([]);
  expect((await probe.leader(at('moved'))).epoch).toBeGreaterThan(epoch);
  expect((await quorateJson<TopicDetails>(nodes[4]!, 'topic describe grown')).config).toEqual({
    'retention.ms': '30d',
  });
  expect((await probeAs(nodes, ann).metadata()).topics).toEqual([]);
  await probe.createTopic('after');
  await probe.append(at('moved'), batchOf(['newer']));
  await probe.append(at('after'), batchOf(['first']));
  await outlined('after');
  await settled(nodes[0]!);

  // Once more from the same file, over the running cluster, and with a node that never comes back.
  expect(await quorateAlone(restore)).toMatchObject({ status: 1, stderr: expect.stringContaining('--replace') });
  const again = quorateAlone(`${restore} --replace --without 3`);
  await waitFor('every node to stop', () => nodes.every((node) => !node.isRunning));
  expect(nodes[0]!.child.tail()).toContain('being restored');
  await start(nodes.filter(({ nodeId }) => nodeId !== 3));
  expect(JSON.parse((await again).stdout)).toMatchObject({ nodeIds: [0, 1, 2, 4], partitionsWithoutMajority: [] });
  probe.close();
  await expectEverything(['newer']);
  expect(await probe.readTexts(at('after'))).toEqual(['first']);
}, 300_000);

test('every core of a host reports, and a backup can be read from etcd itself', async () => {
  const etcd = await startEtcd();
  onTestFinished(() => etcd.stop());
  const dataDir = await directoryFor('cores');
  const options = { ...shared, dataDir, args: ['--cores', '2'] };
  const single = await nodeOf(undefined, 0, options);
  await single.restart();
  await quorateJson(single, 'topic create orders --partitions 2');
  await single.kill();
  const etcdFlag = `--etcd ${etcd.endpoints.join()}`;
  const file = join(await directoryFor('backup'), 'metadata.json');
  expect(await quorateAlone(`cluster grow --data-dir ${dataDir} ${etcdFlag}`)).toMatchObject({ status: 0 });
  expect(await quorateAlone(`cluster backup ${file} ${etcdFlag}`)).toMatchObject({ status: 0 });

  const restore = `cluster restore ${file} ${etcdFlag} --set etcd.prefix=/second/ --json`;
  expect(await quorateAlone(`${restore} --timeout 1ms`)).toMatchObject({ status: 1 });
  const node = await nodeOf(etcd, 0, { ...options, settings: { ...shared.settings, 'etcd.prefix': '/second/' } });
  const [restored] = await Promise.all([quorateAlone(restore), node.restart()]);
  expect(JSON.parse(restored.stdout)).toMatchObject({ nodeIds: [0, 1_000_000] });
  await waitFor('every partition to have a leader', () => quorateJson(node, 'cluster status'));
}, 120_000);
