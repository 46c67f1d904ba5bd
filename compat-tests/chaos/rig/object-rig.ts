import { S3Proxy } from '../../../scripts/cluster/s3-proxy.js';
import { startS3 } from '../../../scripts/cluster/s3.js';
import type { ObjectStore } from '../../../src/objects/store.js';

/** Short, so that objects come and go within one fault. */
const SETTINGS = {
  'object.store.grace.ms': 3000,
  'object.store.timeout.ms': 2000,
  'object.catalog.num.partitions': 3,
  'remote.log.manager.task.interval.ms': 250,
  'log.retention.check.interval.ms': 500,
};

export interface ObjectRig {
  /** One for each node, by its id, so that a fault knows whose call it has caught. */
  readonly proxies: readonly S3Proxy[];
  /** Goes around them. */
  readonly store: ObjectStore;
  settingsOf(nodeId: number): Record<string, string | number>;
}

/** A real S3 server, which lasts as long as this process. */
export async function prepareObjectRig(nodeCount: number): Promise<ObjectRig> {
  const server = await startS3();
  const proxies = await Promise.all(Array.from({ length: nodeCount }, () => S3Proxy.start(server.port)));
  const settingsOf = (nodeId: number) => ({ ...SETTINGS, ...server.settings(proxies[nodeId]!.endpoint) });
  return { proxies, store: server.openStore(), settingsOf };
}
