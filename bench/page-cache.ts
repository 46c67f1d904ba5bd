// What a broker that writes through the page cache needs for a fair run.
import { closeSync, ftruncateSync, openSync, readFileSync, readSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { runCommand } from '../scripts/tools/command.js';
import { field } from './usage.js';

/** About what a run writes to all replicas. */
const TOUCHED_BYTES_MAX = 10e9;
const TOUCHED_SHARE_MAX = 0.8;
/** Pages stay with a virtual machine for a while after they were last used. */
const TOUCH_LASTS_MS = 15_000;

let touchedMs = -Infinity;

/**
 * Reads a file of holes into the cache and deletes it, so that the next pages to be handed out have just been in use.
 * Many virtual machines return free memory to their host, and charge thirty times as much for touching it again.
 */
export function touchFreeMemory(directory: string): void {
  if (performance.now() - touchedMs < TOUCH_LASTS_MS) return;
  const freeBytes = field(readFileSync('/proc/meminfo', 'utf8'), 'MemFree') * 1024;
  const sizeBytes = Math.floor(Math.min(TOUCHED_BYTES_MAX, TOUCHED_SHARE_MAX * freeBytes));
  const path = join(directory, 'holes');
  const chunk = Buffer.allocUnsafe(1024 * 1024);
  const file = openSync(path, 'w+');
  ftruncateSync(file, sizeBytes);
  while (readSync(file, chunk) > 0);
  closeSync(file);
  rmSync(path);
  touchedMs = performance.now();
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
