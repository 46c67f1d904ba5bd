// Turns a stopped single node into the first node of a cluster. Its records stay where they are.
import { join } from 'node:path';
import { CORE_ID_STEP } from '../config/cores.js';
import { SettingError, type Settings } from '../config/settings.js';
import { type Identity, readIdentity, writeIdentity } from '../control/identity.js';
import { keys, type NodeRecord } from '../control/records.js';
import { StoreFiller } from '../control/restore/filler.js';
import type { Snapshot } from '../control/restore/snapshot.js';
import { EmbeddedStore } from '../control/store/embedded.js';
import { openObjectStore } from '../objects/open-store.js';
import { systemClock } from '../platform/clock.js';
import { lockDirectory } from '../platform/directory-lock.js';
import type { Disk } from '../platform/disk.js';
import { NodeDisk } from '../platform/node-disk.js';
import type { Teardown } from '../platform/teardown.js';

/** A deletion leaves no entry with its revision, so the store may be a little ahead of its newest. */
const REVISION_MARGIN = 1e9;

export interface Grown {
  readonly clusterId: string;
  readonly nodeId: number;
  readonly cores: number;
  readonly records: number;
  readonly objects: number;
}

/**
 * The directories change hands while etcd is still marked as unfinished. So wherever this is cut short, the node starts
 * either as it was or not at all, and running this again completes it.
 */
export async function growIntoCluster(
  settings: Settings,
  etcd: StoreFiller,
  teardown: Teardown,
  onProgress: (text: string) => void,
): Promise<Grown> {
  const dataDir = settings['data.dir'];
  const first = await claim(dataDir, teardown);
  const { clusterId, nodeId, store, storeRevision } = first.identity;
  await etcd.sync();
  const isResumed = etcd.cluster?.clusterId === clusterId && etcd.cluster.filling === 'grow';
  // The mark may be that of an attempt which was given up for another etcd. The node's own store is then out of date.
  const hasRunInCluster = storeRevision >= REVISION_MARGIN;
  if (store === 'etcd' && (!isResumed || hasRunInCluster))
    throw new Error(`${dataDir} belongs to a cluster node already; start it with --etcd`);
  if (!isResumed && etcd.cluster !== undefined)
    throw new Error(`etcd holds cluster ${etcd.cluster.clusterId} already; choose another etcd or etcd.prefix`);

  const { entries, revision } = await readEmbedded(first.disk);
  const cores = [first];
  for (const [key, value] of entries) {
    const core = key.startsWith('nodes/') ? ((JSON.parse(value) as NodeRecord).nodeId - nodeId) / CORE_ID_STEP : 0;
    if (core > 0) cores.push(await claim(join(dataDir, `core-${core}`), teardown));
  }
  const objects = await shareObjects(settings, clusterId, teardown, onProgress);
  await etcd.begin(clusterId, 'grow');
  const records = entries.filter(([key]) => key !== keys.cluster);
  await etcd.fill(records, (done, total) => onProgress(`Wrote ${done} of ${total} records`));
  for (const { disk, identity } of cores) await writeIdentity(disk, { ...identity, store: 'etcd' });
  await etcd.finish(clusterId, revision + REVISION_MARGIN);
  return { clusterId, nodeId, cores: cores.length, records: records.length, objects };
}

/** Tiered segments and large payloads in the data directory would be out of the other nodes' reach. Returns their number. */
async function shareObjects(
  settings: Settings,
  clusterId: string,
  teardown: Teardown,
  onProgress: (text: string) => void,
): Promise<number> {
  const own = (await openObjectStore({ ...settings, 'etcd.endpoints': [], 'object.store.url': undefined }))!;
  const shared = settings['object.store.url'] === undefined ? undefined : await openObjectStore(settings);
  teardown.add(() => shared?.close());
  let count = 0;
  for await (const { key, sizeBytes } of own.list(`${clusterId}/`)) {
    if (shared === undefined)
      throw new SettingError(
        'the node has tiered segments or large payloads; set the object.store.url to copy them to',
      );
    if ((await shared.stat(key)) === undefined) await shared.put(key, own.get(key), sizeBytes);
    onProgress(`Objects copied: ${++count}`);
  }
  return count;
}

async function claim(directory: string, teardown: Teardown): Promise<{ disk: Disk; identity: Identity }> {
  const disk = new NodeDisk(directory);
  // Looked at first, because locking would create the directory.
  if ((await disk.readFile('lock')) === undefined) throw new Error(`${directory} is not a Quorate data directory`);
  const lock = await lockDirectory(directory);
  teardown.add(() => lock.release());
  const identity = await readIdentity(disk);
  if (identity === undefined) throw new Error(`${directory} has never been used by a node`);
  return { disk, identity };
}

async function readEmbedded(disk: Disk): Promise<Snapshot> {
  // Nothing is written, so nothing can fail later.
  const store = await EmbeddedStore.open(disk, () => {});
  try {
    return new StoreFiller(store, systemClock).snapshot();
  } finally {
    await store.close();
  }
}
