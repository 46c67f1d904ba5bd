import { randomBytes } from 'node:crypto';
import {
  type BrokerNode,
  type Cluster,
  type EtcdOptions,
  freePort,
  LOOPBACK,
  type NodeOptions,
  prepareNode,
  startEtcd,
} from '../../../scripts/cluster/index.js';
import { ETCD, Network, partyOf, runningParties } from './network.js';

export interface ProxiedClusterOptions {
  etcd: EtcdOptions;
  nodeOptions: (nodeId: number) => NodeOptions;
  /** Resolves to the port that clients are sent to. By default it is one more proxy of the network. */
  front?: (nodeId: number, kafkaPort: number) => Promise<number>;
}

/** Its `addresses` are the advertised ones. A node's own `address` is behind the proxies. */
export interface ProxiedCluster extends Cluster {
  network: Network;
}

/** Three nodes that reach each other and etcd only through a network that can be cut. They are not yet launched. */
export async function prepareProxiedCluster(options: ProxiedClusterOptions): Promise<ProxiedCluster> {
  const nodes: BrokerNode[] = [];
  const addresses: string[] = [];
  const network = new Network(() => runningParties(nodes));
  const { front = (nodeId, kafkaPort) => network.proxy(partyOf(nodeId), kafkaPort) } = options;
  const etcd = await startEtcd(options.etcd);
  const etcdEndpoints = await Promise.all(
    etcd.endpoints.map(async (url) => `http://${LOOPBACK}:${await network.proxy(ETCD, Number(new URL(url).port))}`),
  );
  const secret = randomBytes(32).toString('hex');
  for (const [nodeId, zone] of ['zone-a', 'zone-b', 'zone-c'].entries()) {
    const [port, peerPort] = [await freePort(), await freePort()];
    const address = `${LOOPBACK}:${await front(nodeId, port)}`;
    const own = options.nodeOptions(nodeId);
    const settings = {
      ...own.settings,
      'advertised.listeners': address,
      'advertised.peer.listener': `${LOOPBACK}:${await network.proxy(partyOf(nodeId), peerPort)}`,
    };
    addresses.push(address);
    const membership = { etcdEndpoints, nodeId, zone, secret, peerPort };
    nodes.push(await prepareNode({ ...own, settings, port, membership }));
  }
  const stop = async () => {
    await Promise.all(nodes.map((node) => node.stop()));
    await etcd.stop();
    network.close();
  };
  return { etcd, nodes, addresses, network, stop };
}
