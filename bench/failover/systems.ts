import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Network, partyOf, runningParties } from '../../compat-tests/chaos/rig/network.js';
import { prepareProxiedCluster } from '../../compat-tests/chaos/rig/proxied-cluster.js';
import { freePort, LOOPBACK, makeScratchDir, removeDir, startCluster } from '../../scripts/cluster/index.js';
import type { Server } from '../../scripts/cluster/server.js';
import { KafkaNode, startKafka } from '../../scripts/cluster/kafka.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';

export const SYSTEM_NAMES = ['quorate', 'kafka'] as const;
export type SystemName = (typeof SYSTEM_NAMES)[number];

/** Three nodes on their defaults. A node's id is its index. */
export interface System {
  nodes: Server[];
  addresses: string[];
  /** Only if it was asked for: through a proxy, a dead node would accept connections. */
  network?: Network;
  stop(): Promise<void>;
}

export async function startSystem(name: SystemName, isProxied: boolean, cli: string): Promise<System> {
  if (name === 'kafka') return isProxied ? startProxiedKafka() : startKafka({ nodeCount: 3 });
  const etcd = { members: 3 } as const;
  if (!isProxied) return startCluster({ cli, etcd });
  const cluster = await prepareProxiedCluster({ etcd, nodeOptions: () => ({ cli }) });
  await Promise.all(cluster.nodes.map((node) => node.restart()));
  return cluster;
}

/** Brokers and controllers are both known by the addresses of their proxies. */
async function startProxiedKafka(): Promise<System> {
  const classPath = await ensureKafka();
  const directory = await makeScratchDir('kafka');
  const nodes: KafkaNode[] = [];
  const network = new Network(() => runningParties(nodes));
  const listener = async (nodeId: number) => {
    const port = await freePort();
    return { own: `${LOOPBACK}:${port}`, known: `${LOOPBACK}:${await network.proxy(partyOf(nodeId), port)}` };
  };
  const brokers = await Promise.all([0, 1, 2].map(listener));
  const controllers = await Promise.all([0, 1, 2].map(listener));
  for (const [nodeId, broker] of brokers.entries()) {
    const controller = controllers[nodeId]!;
    const file = join(directory, `node-${nodeId}.properties`);
    const properties = [
      'process.roles=broker,controller',
      `node.id=${nodeId}`,
      `controller.quorum.voters=${controllers.map(({ known }, id) => `${id}@${known}`).join()}`,
      'controller.listener.names=CONTROLLER',
      `listeners=PLAINTEXT://${broker.own},CONTROLLER://${controller.own}`,
      `advertised.listeners=PLAINTEXT://${broker.known},CONTROLLER://${controller.known}`,
      `log.dirs=${join(directory, `node-${nodeId}`)}`,
    ];
    await writeFile(file, properties.join('\n'));
    nodes.push(new KafkaNode(classPath, file, { java: await ensureJava() }));
  }
  const clusterId = randomBytes(16).toString('base64url');
  await Promise.all(nodes.map((node) => node.format(clusterId)));
  await Promise.all(nodes.map((node) => node.restart()));
  const stop = async () => {
    await Promise.all(nodes.map((node) => node.kill()));
    network.close();
    await removeDir(directory);
  };
  return { nodes, addresses: brokers.map(({ known }) => known), network, stop };
}
