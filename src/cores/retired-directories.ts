import { readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { nodeIdOfCore } from '../config/cores.js';
import type { Settings } from '../config/settings.js';
import { readIdentity } from '../control/identity.js';
import { lockDirectory } from '../platform/directory-lock.js';
import { NodeDisk } from '../platform/node-disk.js';
import type { Logger } from '../telemetry/logger.js';

/**
 * Frees the journals and ballast of the cores that the host no longer runs. Call only after the first core has
 * registered, which it refuses to do while any of them holds a replica.
 */
export async function removeRetiredDirectories(settings: Settings, clusterId: string, logger: Logger): Promise<void> {
  const dataDir = settings['data.dir'];
  // A crash must not leave half a directory for a later core of that number to open, so it is renamed first.
  const retired = join(dataDir, `retired-core-of-${clusterId}`);
  await rm(retired, { recursive: true, force: true });
  for (const entry of await readdir(dataDir, { withFileTypes: true })) {
    const core = Number(/^core-([1-9]\d*)$/.exec(entry.name)?.[1] ?? 0);
    if (core < settings.cores || !entry.isDirectory()) continue;
    const directory = join(dataDir, entry.name);
    const owner = await readIdentity(new NodeDisk(directory)).catch(() => undefined);
    if (owner?.clusterId !== clusterId || owner.nodeId !== nodeIdOfCore(settings['node.id'], core)) continue;
    const lock = await lockDirectory(directory);
    await rename(directory, retired).finally(() => lock.release());
    await rm(retired, { recursive: true });
    logger.info({ directory }, 'deleted the directory of a core that was drained');
  }
}
