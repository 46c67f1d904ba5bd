import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { nodeIdOfCore } from '../config/cores.js';
import { defaultSettings } from '../config/settings.js';
import { readIdentity, writeIdentity } from '../control/identity.js';
import { StoreFiller } from '../control/restore/filler.js';
import { EmbeddedStore } from '../control/store/embedded.js';
import type { StoreOperation } from '../control/store/store.js';
import { cutShort } from '../control/store/testing/cut-short.js';
import { MemoryServer } from '../control/store/testing/memory-store.js';
import { systemClock } from '../platform/clock.js';
import { lockDirectory } from '../platform/directory-lock.js';
import { NodeDisk } from '../platform/node-disk.js';
import { Teardown } from '../platform/teardown.js';
import { growIntoCluster } from './grow.js';

const NODE_IDS = [0, nodeIdOfCore(0, 1)];
const NODE_KEYS = NODE_IDS.map((nodeId) => `nodes/${nodeId}`);

/** A stopped single node of two cores. */
async function singleNode() {
  const dataDir = await mkdtemp(join(tmpdir(), 'quorate-grow-'));
  onTestFinished(() => rm(dataDir, { recursive: true, force: true }));
  const directories = [dataDir, join(dataDir, 'core-1')];
  const disks = directories.map((directory) => new NodeDisk(directory));
  for (const [core, directory] of directories.entries()) {
    await (await lockDirectory(directory)).release();
    await writeIdentity(disks[core]!, { clusterId: 'c', nodeId: NODE_IDS[core]!, store: 'embedded', storeRevision: 1 });
  }
  const change = async (...apply: StoreOperation[]) => {
    const store = await EmbeddedStore.open(disks[0]!, () => {});
    store.watch({ reset: () => {}, change: () => {} });
    await store.transact({ expect: [], apply });
    await store.close();
  };
  await change(
    { put: 'cluster', value: '{"formatVersion":1,"clusterId":"c"}' },
    { put: 'topics/default/old', value: '{}' },
    ...NODE_IDS.map((nodeId) => ({ put: `nodes/${nodeId}`, value: JSON.stringify({ nodeId }) })),
  );
  const grow = async (etcd: MemoryServer, step = Infinity) => {
    const teardown = new Teardown();
    const settings = defaultSettings({ 'data.dir': dataDir, 'etcd.endpoints': ['http://127.0.0.1:1'] });
    const filler = new StoreFiller(cutShort(etcd.connect(), step), systemClock);
    await growIntoCluster(settings, filler, teardown, () => {}).finally(() => teardown.run());
  };
  const owners = () => Promise.all(disks.map(async (disk) => (await readIdentity(disk))?.store));
  return { disk: disks[0]!, change, grow, owners };
}

// The mark, one batch and the end. The directories change hands before step 4, and step 5 leaves nothing to do.
test.each([0, 1, 2, 3, 4, 5])('a grow that is cut short at step %i is completed by running it again', async (step) => {
  const [node, etcd] = [await singleNode(), new MemoryServer()];
  await expect(node.grow(etcd, step)).rejects.toThrow('run the command again');
  const canRunAlone = step < 4;
  expect(await node.owners()).toEqual(NODE_IDS.map(() => (canRunAlone ? 'embedded' : 'etcd')));
  if (canRunAlone) await node.change({ delete: 'topics/default/old' }, { put: 'topics/default/new', value: '{}' });

  if (step < 5) await node.grow(etcd);
  else await expect(node.grow(etcd)).rejects.toThrow('start it with --etcd');
  const stored = new Map(etcd.table.entries().map(({ key, value }) => [key, value]));
  expect([...stored.keys()].sort()).toEqual(['cluster', ...NODE_KEYS, `topics/default/${canRunAlone ? 'new' : 'old'}`]);
  expect(stored.get('cluster')).not.toContain('filling');
  expect(await node.owners()).toEqual(['etcd', 'etcd']);
});

test('an abandoned grow is not taken up again once the node has run in a cluster on another etcd', async () => {
  const [node, abandoned, used] = [await singleNode(), new MemoryServer(), new MemoryServer()];
  await expect(node.grow(abandoned, 2)).rejects.toThrow('run the command again');
  await node.grow(used);
  const { revisionBase } = new StoreFiller(used.connect(), systemClock).cluster!;
  await writeIdentity(node.disk, { ...(await readIdentity(node.disk))!, storeRevision: revisionBase! + 1 });
  await expect(node.grow(abandoned)).rejects.toThrow('a cluster node already');
});
