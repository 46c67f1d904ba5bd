import { onTestFailed, onTestFinished } from 'vitest';
import { type BrokerNode, type Etcd, type NodeOptions, prepareNode } from '../../scripts/cluster/index.js';
import { freePort } from '../../scripts/cluster/ports.js';
import { makeScratchDir, removeDir } from '../../scripts/cluster/scratch.js';
import { Probe } from '../support/probe.js';

const ZONES = ['zone-a', 'zone-b', 'zone-c'];

/** A directory that outlives the nodes that use it, until the end of the test. */
export async function directoryFor(label: string): Promise<string> {
  const directory = await makeScratchDir(label);
  onTestFinished(() => removeDir(directory));
  return directory;
}

/** Not started yet. It is stopped after the test. */
export async function nodeOf(etcd: Etcd | undefined, nodeId: number, options: NodeOptions): Promise<BrokerNode> {
  const membership = etcd && {
    etcdEndpoints: etcd.endpoints,
    nodeId,
    zone: ZONES[nodeId % ZONES.length]!,
    secret: 'secret of this test',
    peerPort: await freePort(2),
  };
  const node = await prepareNode({ ...options, membership });
  onTestFinished(() => node.stop());
  onTestFailed(() => console.error(`Node ${nodeId} last logged:\n${node.child.tail(15)}`));
  return node;
}

export function probeOf(nodes: readonly BrokerNode[]): Probe {
  const probe = new Probe(nodes.map(({ address }) => address));
  onTestFinished(() => probe.close());
  return probe;
}
