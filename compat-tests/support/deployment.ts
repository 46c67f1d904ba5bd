import { afterAll, afterEach, beforeAll, beforeEach, expect } from 'vitest';
import {
  type BrokerNode,
  type ClusterOptions,
  type Etcd,
  startCluster,
  startNode,
} from '../../scripts/cluster/index.js';
import { metric } from '../chaos/rig/inspect.js';
import { Probe } from './probe.js';

/** Running nodes, shared by the tests of one file or `describe` block. The fields are set once those tests start. */
export interface Deployment {
  /** A node's id is its index. */
  nodes: BrokerNode[];
  addresses: string[];
  probe: Probe;
  /** Only in a cluster. */
  etcd?: Etcd;
  node(nodeId: number): BrokerNode;
  othersThan(node: BrokerNode): BrokerNode[];
}

/** Set by `npm run test:image`. Nodes are then containers of this image. */
const IMAGE = process.env.BROKER_IMAGE;

export const SHAPES = [
  { shape: 'one node', nodeCount: 1 },
  { shape: 'three nodes', nodeCount: 3 },
] as const;

/** Saves three seconds for every new group. */
export const QUICK_GROUPS = { 'group.initial.rebalance.delay.ms': 0, 'group.min.session.timeout.ms': 100 };

/** For tests that hold on to a leader: it then changes only when they cause a fault. */
export const STEADY_LEADERS = { 'auto.leader.rebalance.enable': false };

/** They also outlast a stall of a busy machine. A kill is still seen at once, but a frozen node is not. */
export const STURDY_LEADERS = { ...STEADY_LEADERS, 'peer.timeout.ms': 30_000 };

/** Every test begins with all nodes running and in touch, and one that fails prints what the nodes last logged. */
export function useDeployment(nodeCount: 1 | 3, options: ClusterOptions = {}): Deployment {
  let stop: (() => Promise<void>) | undefined;
  const deployment: Deployment = {
    nodes: [],
    addresses: [],
    probe: new Probe([]),
    node(nodeId) {
      const node = deployment.nodes[nodeId];
      if (node === undefined) throw new Error(`there is no node ${nodeId}`);
      return node;
    },
    othersThan: (node) => deployment.nodes.filter((other) => other !== node),
  };

  beforeAll(async () => {
    if (nodeCount === 1) {
      const start = IMAGE === undefined ? startNode : (await import('../image/container-node.js')).startContainerNode;
      const node = await start({ ...options, ...options.perNode?.(0) });
      deployment.nodes = [node];
      stop = () => node.stop();
    } else {
      if (IMAGE !== undefined) throw new Error('only tests of one node can run against the image');
      const cluster = await startCluster(options);
      deployment.nodes = cluster.nodes;
      deployment.etcd = cluster.etcd;
      stop = () => cluster.stop();
    }
    deployment.addresses = deployment.nodes.map((node) => node.address);
    deployment.probe = new Probe(deployment.addresses);
  });

  beforeEach(async ({ onTestFailed }) => {
    onTestFailed(() => {
      for (const node of deployment.nodes) console.error(`Node ${node.nodeId} last logged:\n${node.child.tail(15)}`);
    });
    for (const node of deployment.nodes) node.thaw();
    await Promise.all(deployment.nodes.filter((node) => !node.isRunning).map((node) => node.restart()));
    if (nodeCount === 1) return;
    // A partition that is created while a node is unheard changes its epoch once that node joins it.
    for (const node of deployment.nodes) {
      await node.child.waitUntil(
        `node ${node.nodeId} to hear the others`,
        async () => (await metric(node, 'quorate_heard_peers')) >= nodeCount - 1,
      );
    }
  });

  afterEach(() => {
    deployment.probe.close();
    const crashed = deployment.nodes.filter((node) => !node.isRunning && (node.child.exit?.code ?? 0) !== 0);
    expect(
      crashed.map((node) => node.child.tail(10)),
      'nodes that stopped by themselves',
    ).toEqual([]);
  });

  afterAll(() => stop?.());
  return deployment;
}

let namesGiven = 0;

/** Keeps tests that share a deployment apart. */
export function uniqueName(prefix: string): string {
  return `${prefix}-${++namesGiven}`;
}
