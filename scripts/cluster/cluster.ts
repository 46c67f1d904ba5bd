import { randomBytes } from 'node:crypto';
import { type Etcd, type EtcdOptions, startEtcd } from './etcd.js';
import { type BrokerNode, coreCountOf, type NodeOptions, prepareNode } from './node.js';
import { freePort } from './ports.js';

export const ZONES = ['zone-a', 'zone-b', 'zone-c'];

export interface ClusterOptions extends Omit<NodeOptions, 'dataDir' | 'port' | 'httpPort' | 'membership'> {
  etcd?: EtcdOptions;
  /** Options for one node, which replace the shared ones of the same name. */
  perNode?: (nodeId: number) => NodeOptions & { peerPort?: number };
}

export interface Cluster {
  etcd: Etcd;
  /** One in each zone. A node's id is its index. */
  nodes: BrokerNode[];
  /** host:port of every Kafka listener. */
  addresses: string[];
  /** Kills everything and removes the scratch directories. */
  stop(): Promise<void>;
}

/** Starts etcd and a node in each of three zones, and waits until all are ready. */
export async function startCluster({ etcd: etcdOptions, perNode, ...shared }: ClusterOptions = {}): Promise<Cluster> {
  const etcd = await startEtcd(etcdOptions);
  const secret = randomBytes(32).toString('hex');
  const nodes: BrokerNode[] = [];
  const stop = async () => {
    await Promise.all(nodes.map((node) => node.stop()));
    await etcd.stop();
  };
  try {
    for (const [nodeId, zone] of ZONES.entries()) {
      const { peerPort = await freePort(coreCountOf(shared)), ...own } = perNode?.(nodeId) ?? {};
      const membership = { etcdEndpoints: etcd.endpoints, nodeId, zone, secret, peerPort };
      nodes.push(await prepareNode({ ...shared, ...own, membership }));
    }
    await Promise.all(nodes.map((node) => node.restart()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { etcd, nodes, addresses: nodes.map((node) => node.address), stop };
}
