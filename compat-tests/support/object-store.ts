import { afterAll, afterEach, beforeAll } from 'vitest';
import { S3Proxy } from '../../scripts/cluster/s3-proxy.js';
import { type S3Server, startS3 } from '../../scripts/cluster/s3.js';
import type { ObjectStore } from '../../src/objects/store.js';

/** The fields are set once the tests start. */
export interface S3Rig {
  server: S3Server;
  proxy: S3Proxy;
  /** Goes around the proxy. */
  store: ObjectStore;
}

/** Call before `useDeployment`. It adds to `settings` what sends a node through the proxy, which each test finds healed. */
export function useS3(settings: Record<string, string | number | boolean> = {}): S3Rig {
  const rig: Partial<S3Rig> = {};
  beforeAll(async () => {
    rig.server = await startS3();
    rig.proxy = await S3Proxy.start(rig.server.port);
    rig.store = rig.server.openStore();
    Object.assign(settings, rig.server.settings(rig.proxy.endpoint));
  });
  afterEach(() => rig.proxy?.heal());
  afterAll(async () => {
    rig.store?.close();
    rig.proxy?.close();
    await rig.server?.stop();
  });
  return rig as S3Rig;
}

/** Sorted. With `part`, only those that contain it, such as a topic's id. */
export async function keysIn(store: ObjectStore, part = '', prefix = ''): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of store.list(prefix)) if (key.includes(part)) keys.push(key);
  return keys.sort();
}
