import { Canary } from '../canary/canary.js';
import type { Exchange } from '../canary/client.js';
import { CanaryTopics, type CanaryTopicsParts } from '../canary/topics.js';
import type { FrontDoor } from '../kafka/front-door.js';
import type { PeerCalls } from '../replication/calls.js';
import { operatorIn } from '../tenancy/principal.js';
import { every, type NodeParts, storeKindOf } from './parts.js';

const TIDY_MS = 1000;

/** Its frames are small. A bulk call would carry them as bytes, but keep a third connection open between all nodes. */
interface CanaryCall {
  readonly tenant: string;
  readonly requestBase64: string;
  readonly timeoutMs: number;
}

/** Serves the other nodes' canaries at once. The result starts this node's own, and is for when it is ready. */
export function wireCanary(
  parts: NodeParts,
  cluster: CanaryTopicsParts & { readonly calls: PeerCalls },
  frontDoor: FrontDoor,
): () => void {
  const { settings, teardown, fail } = parts;
  const ask = cluster.calls.define('canary', async ({ tenant, requestBase64, timeoutMs }: CanaryCall) => {
    const reply = await frontDoor.exchange(operatorIn(tenant), Buffer.from(requestBase64, 'base64'), timeoutMs);
    return reply?.toString('base64');
  });
  const exchangeIn =
    (tenant: string): Exchange =>
    async (nodeId, request, timeoutMs) => {
      const reply = await ask(nodeId, { tenant, requestBase64: request.toString('base64'), timeoutMs }, timeoutMs);
      return reply === undefined ? undefined : Buffer.from(reply, 'base64');
    };
  const isCluster = storeKindOf(settings) === 'etcd';
  const topics = new CanaryTopics(cluster, isCluster ? 3 : 1);
  const isStopped = (): boolean => teardown.hasBegun;
  return () => {
    if (isStopped()) return;
    if (!(settings['canary.enable'] ?? isCluster)) return void topics.deleteOwn().catch(fail);
    const canary = new Canary({ ...parts, nodeId: cluster.nodeId, topics, exchangeIn, isStopped });
    every(parts, TIDY_MS, () => topics.deleteMisplaced());
    every(parts, settings['canary.interval.ms'], () => canary.probe());
  };
}
