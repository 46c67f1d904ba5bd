import { cp } from 'node:fs/promises';
import { expect, vi } from 'vitest';
import { type BrokerNode, makeScratchDir, removeDir } from '../../scripts/cluster/index.js';
import { unmatchedLogs } from './checkers/replicas.js';
import type { Deployment } from './deployment.js';
import { digestStoredLogs } from './stored-logs.js';

/** What the node would recover if it were killed now. */
export async function logsOnDisk(node: BrokerNode) {
  const copy = await makeScratchDir('copy');
  try {
    node.freeze();
    await cp(node.dataDir, copy, { recursive: true }).finally(() => node.thaw());
    return await digestStoredLogs(copy);
  } finally {
    await removeDir(copy);
  }
}

/** Waits until every node's disk holds the same log for every partition, internal ones too, and all of `topic`. */
export async function expectIdenticalReplicas(deployment: Deployment, topic: string): Promise<void> {
  const { probe } = deployment;
  await probe.waitUntilInSync(topic);
  const { topicId } = await probe.describeTopic(topic);
  const endOffsets = await Promise.all((await probe.partitionsOf(topic)).map((of) => probe.endOffset(of)));

  await vi.waitFor(
    async () => {
      const reference = await logsOnDisk(deployment.node(0));
      expect(reference.filter((log) => log.topicId === topicId).map((log) => log.endOffset)).toEqual(endOffsets);
      for (const node of deployment.nodes.slice(1)) {
        expect(unmatchedLogs(await logsOnDisk(node), reference), `the logs of node ${node.nodeId}`).toEqual([]);
      }
    },
    { timeout: 45_000, interval: 500 },
  );
}
