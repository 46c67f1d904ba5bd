import { expect, onTestFinished, test } from 'vitest';
import { AssignmentWriter } from '../control/assignment-writer.js';
import { MetadataRig } from '../control/testing/metadata-rig.js';
import { TopicCatalog } from '../control/topics.js';
import { Access } from '../service/access.js';
import { Audit } from '../service/audit.js';
import { MoveService } from '../service/moves.js';
import { NodeService, type NodeStatus } from '../service/nodes.js';
import { silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { startHttpServer } from './server.js';
import { serverOptions } from './testing/server-options.js';

/** One internal partition is on nodes 0, 1 and 2. Node 3 shares a zone with node 0. */
async function start() {
  const rig = new MetadataRig(['a', 'b', 'c', 'a']);
  const node = { ...rig.connect(), logger: silentLogger, audit: new Audit(silentLogger), hasJoined: true };
  const spec = { tenant: SYSTEM_TENANT, name: 'a', config: {}, partitionCount: 1, replicaCount: 3 };
  await rig.finish(new TopicCatalog(node).create([spec], 1000));
  const partition = node.view.topic(SYSTEM_TENANT, 'a')!.partitions[0]!;
  await rig.elect(partition);
  const metrics = new Metrics();
  const writer = new AssignmentWriter(node.store, node.view, rig.clock, (error) => {
    throw error;
  });
  const access = new Access({ view: node.view, settings: { 'super.users': [] } });
  const moves = new MoveService({ ...node, access, metrics, writer, requestHandover() {}, isStopped: () => false });
  const services = { nodes: new NodeService(node), moves };
  const server = await startHttpServer({
    ...serverOptions(),
    services: () => (node.hasJoined ? services : undefined),
  });
  onTestFinished(() => server.close());
  const send = (method: string, path: string, token = 'admin') =>
    fetch(`http://127.0.0.1:${server.address.port}/v1/cluster/${path}`, {
      method,
      headers: { authorization: `Bearer ${token}` },
    });
  const statusOf = async (...args: Parameters<typeof send>) => (await send(...args)).status;
  const list = async () => ((await (await send('GET', 'nodes')).json()) as { nodes: NodeStatus[] }).nodes;
  return { rig, node, partition, send, statusOf, list };
}

async function expectProblem(sending: Promise<Response>, status: number, detail: string): Promise<void> {
  const response = await sending;
  expect([response.status, response.headers.get('content-type')]).toEqual([status, 'application/problem+json']);
  expect(await response.json()).toEqual({ status, title: expect.any(String), detail: expect.stringContaining(detail) });
}

test('only the admin token is let in, and wrong requests are explained', async () => {
  const { node, send } = await start();
  await expectProblem(send('GET', 'nodes', 'reader'), 401, 'admin.token');
  await expectProblem(send('PUT', 'nodes/0/drain', ''), 401, 'admin.token');
  await expectProblem(send('PUT', 'nodes/x/drain'), 404, 'numeric id');
  await expectProblem(send('PUT', 'nodes/9/drain'), 404, 'Node 9 is not registered');
  await expectProblem(send('POST', 'nodes/0/drain'), 405, 'PUT or DELETE');
  node.store.away = true;
  await expectProblem(send('PUT', 'nodes/0/drain'), 503, 'metadata store');
  node.hasJoined = false;
  await expectProblem(send('GET', 'nodes'), 503, 'starting or stopping');
  expect(node.view.drains.size).toBe(0);
});

test('a drain can be repeated and withdrawn, and the list follows its progress', async () => {
  const { rig, partition, statusOf, list } = await start();
  expect([await statusOf('PUT', 'nodes/0/drain'), await statusOf('PUT', 'nodes/0/drain')]).toEqual([204, 204]);
  await rig.elect(partition, { nodeIds: [3, 1, 2] });
  const [first, , , last] = await list();
  const stuck = { noQuorum: 0, noTarget: 0 };
  const state = { nodeId: 0, zone: 'a', pool: null, live: true, draining: true, acceptsReplicas: false };
  expect(first).toEqual({ ...state, replicas: 1, leaders: 1, arriving: 0, departing: 1, stuck });
  expect(last).toMatchObject({ acceptsReplicas: true, replicas: 1, leaders: 0, arriving: 1, departing: 0 });
  await rig.elect(partition);
  expect((await list()).map(({ replicas }) => replicas)).toEqual([0, 1, 1, 1]);
  expect([await statusOf('DELETE', 'nodes/0/drain'), await statusOf('DELETE', 'nodes/0/drain')]).toEqual([204, 204]);
  expect((await list())[0]).toMatchObject({ draining: false, acceptsReplicas: true });
});

test('the list says why a drain cannot proceed', async () => {
  const { rig, statusOf, list } = await start();
  await statusOf('PUT', 'nodes/0/drain');
  rig.fullNodeIds.add(3);
  expect((await list())[0]?.stuck).toEqual({ noQuorum: 0, noTarget: 1 });
  rig.deadNodeIds.add(1).add(2);
  expect((await list())[0]?.stuck).toEqual({ noQuorum: 1, noTarget: 0 });
});

test('an unclean election of the internal topics spares healthy ones, and says what holds it up', async () => {
  const { rig, send } = await start();
  const elect = () => send('POST', 'internal-topics/unclean-election');
  expect(await (await elect()).json()).toEqual({ elected: [] });
  rig.deadNodeIds.add(0).add(1);
  await expectProblem(elect(), 409, 'a-0: Broker 0 is down');
});

test('only a dead node that holds nothing is forgotten, and its drain with it', async () => {
  const { rig, node, send, statusOf, list } = await start();
  await statusOf('PUT', 'nodes/3/drain');
  await expectProblem(send('DELETE', 'nodes/3'), 409, 'is running');
  rig.deadNodeIds.add(0).add(3);
  await expectProblem(send('DELETE', 'nodes/0'), 409, 'holds 1 replica');
  expect([await statusOf('DELETE', 'nodes/3'), await statusOf('DELETE', 'nodes/3')]).toEqual([204, 404]);
  expect((await list()).map(({ nodeId }) => nodeId)).toEqual([0, 1, 2]);
  expect(node.view.drains.size).toBe(0);
});
