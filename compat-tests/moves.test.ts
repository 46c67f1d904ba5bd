// One cluster goes through every kind of move while idempotent producers keep writing.
import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePort, startNode, waitFor } from '../scripts/cluster/index.js';
import type { NodeStatus } from '../src/service/nodes.js';
import { ErrorCode } from '../wire/errors.js';
import { AlterPartitionReassignments } from '../wire/generated/alter-partition-reassignments.js';
import { kafkajsAdmin } from './support/clients/kafkajs.js';
import { unmatchedLogs } from './support/checkers/replicas.js';
import { useDeployment } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { startKafkajsLoad, startLibrdkafkaLoad } from './support/load.js';
import { logsOnDisk } from './support/replicas.js';
import { batchOf, first, range } from './support/values.js';

const TOPIC = 'moved';
const PARTITION_COUNT = 12;
const OFFSETS_PARTITION_COUNT = 6;
const REPLICAS_PER_ZONE = PARTITION_COUNT + OFFSETS_PARTITION_COUNT;
const RECORDS_BETWEEN_STEPS = 200;
const PATIENCE_MS = 60_000;
const MiB = 1024 * 1024;
const ZONES = ['zone-a', 'zone-b', 'zone-c', 'zone-a'];

const secret = randomBytes(32).toString('hex');
const options = {
  env: { QUORATE_CLUSTER_SECRET: secret, QUORATE_ADMIN_TOKEN: randomBytes(32).toString('hex') },
  settings: {
    'offsets.topic.num.partitions': OFFSETS_PARTITION_COUNT,
    'replica.rebuild.delay.ms': 2000,
    'replica.move.bytes.per.second': MiB,
    'leader.return.delay.ms': 500,
    'memory.budget.bytes': 16 * MiB,
  },
};
const deployment = useDeployment(3, options);

/** Asks node 1, which stays up and is not the controller. */
function administer(method: string, path = ''): Promise<Response> {
  const headers = { authorization: `Bearer ${options.env.QUORATE_ADMIN_TOKEN}` };
  return fetch(`${deployment.node(1).httpUrl}/v1/cluster/nodes${path}`, { method, headers });
}

async function listNodes(): Promise<NodeStatus[]> {
  return ((await (await administer('GET')).json()) as { nodes: NodeStatus[] }).nodes;
}

/** Waits until nothing is moving, and the two nodes of the first zone are as wanted. */
async function waitForZone(description: string, isAsWanted: (old: NodeStatus, added: NodeStatus) => boolean) {
  const check = async () => {
    const nodes = await listNodes();
    const isStill = nodes.every(({ arriving, departing }) => arriving + departing === 0);
    expect(isStill && isAsWanted(nodes[0]!, nodes[3]!), `${description}, in ${JSON.stringify(nodes)}`).toBe(true);
  };
  await vi.waitFor(check, { timeout: PATIENCE_MS, interval: 100 });
}

async function addNode(): Promise<void> {
  const nodeId = deployment.nodes.length;
  const etcdEndpoints = deployment.etcd!.endpoints;
  const membership = { etcdEndpoints, nodeId, zone: ZONES[nodeId]!, secret, peerPort: await freePort() };
  const node = await startNode({ ...options, membership });
  onTestFinished(() => node.stop());
  deployment.nodes.push(node);
  deployment.addresses.push(node.address);
}

/** Notes each placement that Metadata ever shows. During a move it is the union of two, so the ISR is noted too. */
function watchPlacements() {
  const seen = new Map<string, { replicaNodes: number[]; isrNodes: number[] }>();
  let isStopping = false;
  const finished = waitFor(
    'the test to end',
    async () => {
      if (isStopping) return true;
      for (const { replicaNodes, isrNodes } of (await deployment.probe.describeTopic(TOPIC)).partitions)
        seen.set(`${replicaNodes.join()} ${isrNodes.join()}`, { replicaNodes, isrNodes });
      return false;
    },
    Infinity,
  );
  const stop = async () => {
    isStopping = true;
    await finished;
    return [...seen.values()];
  };
  onTestFinished(async () => {
    await stop();
  });
  return stop;
}

async function expectNoStrayLogs(nodeId: number): Promise<void> {
  const check = async () =>
    expect(await logsOnDisk(deployment.node(nodeId))).toHaveLength((await listNodes())[nodeId]!.replicas);
  await vi.waitFor(check, { timeout: PATIENCE_MS, interval: 500 });
}

test('replicas follow a new node, reassignments, a drain and a death, and nothing is lost', async () => {
  const { addresses, probe } = deployment;
  await probe.createTopic(TOPIC, PARTITION_COUNT);
  const ledger = new Ledger(TOPIC);
  const stopWatching = watchPlacements();
  const loads = [
    // When one broker refuses its share of a send, kafkajs may repeat another's under new sequence numbers.
    await startKafkajsLoad(addresses, ledger, 1),
    await startLibrdkafkaLoad(addresses, ledger),
  ];
  const expectProgress = () => Promise.all(loads.map((load) => load.progress(RECORDS_BETWEEN_STEPS)));
  const admin = await kafkajsAdmin(addresses);
  const reassign = (topic: string, partition: number, replicas: number[]) =>
    admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment: [{ partition, replicas }] }] });
  // The balancer's moves are listed too, and it may start one at any time.
  const ongoing = async (topic: string) =>
    // kafkajs declares a field `topic`, and gives `name`.
    (await admin.listPartitionReassignments({})).topics.filter((each) => 'name' in each && each.name === topic);
  await expectProgress();

  await addNode();
  await waitForZone(
    'the new node to get its share',
    (old, added) => old.replicas - added.replicas <= 3 && added.leaders >= 3,
  );
  await expectProgress();

  const { partitions } = await probe.describeTopic(TOPIC);
  const partition = first(partitions.filter(({ replicaNodes }) => replicaNodes.includes(0))).partitionIndex;
  await expect(reassign(TOPIC, partition, [0, 1, 3])).rejects.toMatchObject({
    errors: [{ code: ErrorCode.InvalidReplicaAssignment }],
  });
  await reassign(TOPIC, partition, [3, 2, 1]);
  await waitFor('the reassignment to end', async () => (await ongoing(TOPIC)).length === 0);
  await waitFor('the new node to lead', async () => (await probe.leader({ topic: TOPIC, partition })).nodeId === 3);
  expect((await probe.describePartition({ topic: TOPIC, partition })).replicaNodes).toEqual([3, 2, 1]);
  await expectProgress();

  // It does not fit in memory and takes many seconds to copy, so the cancellation finds it under way.
  const bulky = { topic: 'bulky', partition: 0 };
  await admin.createTopics({
    topics: [{ topic: bulky.topic, replicaAssignment: [{ partition: 0, replicas: [0, 1, 2] }] }],
  });
  await probe.append(bulky, ...range(48).map(() => batchOf([randomBytes(MiB / 2)])));
  await reassign(bulky.topic, 0, [3, 1, 2]);
  await expectProgress();
  expect(await ongoing(bulky.topic)).toEqual([
    {
      name: bulky.topic,
      partitions: [{ partition: 0, replicas: [3, 1, 2, 0], addingReplicas: [3], removingReplicas: [0] }],
    },
  ]);
  // kafkajs refuses to send the null that cancels.
  const cancellation = { topics: [{ name: bulky.topic, partitions: [{ partitionIndex: 0, replicas: null }] }] };
  const { responses } = await (await probe.clientOf(2)).send(AlterPartitionReassignments, 1, cancellation);
  expect(responses).toMatchObject([{ partitions: [{ errorCode: ErrorCode.None }] }]);
  expect(await ongoing(bulky.topic)).toEqual([]);
  expect((await probe.describePartition(bulky)).replicaNodes.toSorted((a, b) => a - b)).toEqual([0, 1, 2]);
  await probe.append(bulky, batchOf(['after']));
  expect(await probe.endOffset(bulky)).toBe(49);
  await expectNoStrayLogs(3);
  await admin.deleteTopics({ topics: [bulky.topic] });

  expect((await administer('PUT', '/3/drain')).status).toBe(204);
  await waitForZone('the drain to end', (_, added) => added.replicas === 0);
  await expectNoStrayLogs(3);
  await expectProgress();

  expect((await administer('DELETE', '/3/drain')).status).toBe(204);
  await deployment.node(0).kill();
  expect((await administer('DELETE', '/0')).status).toBe(409);
  await waitForZone('the rebuild to end', (old, added) => old.replicas === 0 && added.replicas === REPLICAS_PER_ZONE);
  expect((await administer('DELETE', '/0')).status).toBe(204);
  expect((await listNodes()).map(({ nodeId }) => nodeId)).toEqual([1, 2, 3]);
  await expectProgress();

  await Promise.all(loads.map((load) => load.stop()));
  await expectIntact(ledger, probe);
  await probe.waitUntilInSync(TOPIC);
  const unmatched = async () =>
    unmatchedLogs(await logsOnDisk(deployment.node(3)), await logsOnDisk(deployment.node(1)));
  await expect.poll(unmatched, { timeout: PATIENCE_MS, interval: 500 }).toEqual([]);
  const placements = await stopWatching();
  expect(
    placements.some(({ replicaNodes }) => replicaNodes.length === 4),
    'a move was seen',
  ).toBe(true);
  const zoneCount = (nodeIds: number[]): number => new Set(nodeIds.map((nodeId) => ZONES[nodeId])).size;
  expect(
    placements.filter(
      ({ replicaNodes, isrNodes }) => zoneCount(replicaNodes.slice(0, 3)) < 3 || zoneCount(isrNodes) < isrNodes.length,
    ),
    'placements with two replicas in a zone',
  ).toEqual([]);
}, 360_000);
