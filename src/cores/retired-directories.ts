import { readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { lockDirectory } from '../platform/directory-lock.js';

/**
 * Frees the journals and ballast of the cores that the host no longer runs. Call only after the first core has
 * registered, which it refuses to do while any of them holds a replica.
 */
export async function removeRetiredDirectories(dataDir: string, coreCount: number): Promise<void> {
  for (const name of await readdir(dataDir)) {
    const [, core, suffix] = /^core-([1-9]\d*)(\.retired)?$/.exec(name) ?? [];
    if (core === undefined || (suffix === undefined && Number(core) < coreCount)) continue;
    const retired = join(dataDir, `core-${core}.retired`);
    await rm(retired, { recursive: true, force: true });
    if (suffix !== undefined) continue;
    // A crash must not leave half a directory for a later core of that number to open.
    const lock = await lockDirectory(join(dataDir, name));
    await rename(join(dataDir, name), retired).finally(() => lock.release());
    await rm(retired, { recursive: true });
  }
}
