// Puts the page cache into the state that it has on a machine that has run a broker for a while.
import { closeSync, ftruncateSync, openSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { runCommand } from '../scripts/tools/command.js';
import { field } from './usage.js';

const FREE_BYTES_LEFT = 256 * 1024 * 1024;
const chunk = Buffer.allocUnsafeSlow(1024 * 1024);
let readBytes = 0;

/**
 * Fills free memory with clean pages of a file of holes, so that a broker that writes through the cache recycles
 * pages. Many virtual machines hand free memory back to their host, and charge thirty times as much for touching it.
 */
export function fillPageCache(workDir: string): void {
  const endBytes = readBytes + field(readFileSync('/proc/meminfo', 'utf8'), 'MemFree') * 1024 - FREE_BYTES_LEFT;
  if (endBytes <= readBytes) return;
  const file = openSync(join(workDir, 'holes'), 'a+');
  ftruncateSync(file, endBytes);
  while (readBytes < endBytes) readBytes += readSync(file, chunk, 0, chunk.length, readBytes);
  closeSync(file);
}

/** Writes out and drops whatever the cache holds of the large files in a directory. */
export async function evictFromPageCache(directory: string): Promise<void> {
  await runCommand('sync', ['--file-system', directory]);
  const drop = ['dd', 'if={}', 'iflag=nocache', 'count=0', 'status=none'];
  const isLarge = ['-type', 'f', '-size', '+20M'];
  await runCommand('find', [directory, '-ignore_readdir_race', ...isLarge, '-exec', ...drop, ';']);
}
