// What a broker that writes through the page cache needs for a fair run.
import { closeSync, ftruncateSync, openSync, readFileSync, readSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { runCommand } from '../scripts/tools/command.js';
import type { System } from './systems.js';
import { field } from './usage.js';

const TOUCHED_SHARE_MAX = 0.8;
/** A run may well be faster than those before it. */
const TOUCH_MARGIN = 1.3;

/**
 * Reads a file of holes into the cache and deletes it, so that the next pages to be handed out have just been in use.
 * Many virtual machines return free memory to their host, and charge thirty times as much for touching it again.
 * They do so within seconds, so call this right before each run, with what its producers are expected to write.
 */
export function touchFreeMemory({ name, directory, replicaCount }: System, expectedBytes: number): void {
  if (name === 'quorate') return; // Its writes are direct.
  const freeBytes = field(readFileSync('/proc/meminfo', 'utf8'), 'MemFree') * 1024;
  const sizeBytes = Math.floor(Math.min(TOUCH_MARGIN * replicaCount * expectedBytes, TOUCHED_SHARE_MAX * freeBytes));
  const path = join(directory, 'holes');
  const chunk = Buffer.allocUnsafe(1024 * 1024);
  const file = openSync(path, 'w+');
  ftruncateSync(file, sizeBytes);
  while (readSync(file, chunk) > 0);
  closeSync(file);
  rmSync(path);
}

export async function syncFileSystem(directory: string): Promise<void> {
  await runCommand('sync', ['--file-system', directory]);
}

/** Writes out and drops whatever the cache holds of the large files in a directory. */
export async function evictFromPageCache(directory: string): Promise<void> {
  await syncFileSystem(directory);
  const drop = ['dd', 'if={}', 'iflag=nocache', 'count=0', 'status=none'];
  const isLarge = ['-type', 'f', '-size', '+20M'];
  await runCommand('find', [directory, '-ignore_readdir_race', ...isLarge, '-exec', ...drop, ';']);
}
