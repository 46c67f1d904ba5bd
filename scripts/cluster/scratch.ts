import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { TOOLS_DIR } from '../tools/folder.js';

/**
 * A new directory for a server's data, under `SCRATCH_DIR` or else .tools/. The system's temporary directory
 * is often in memory, where neither direct I/O nor a sync means anything.
 */
export async function makeScratchDir(
  label: string,
  parent = process.env.SCRATCH_DIR ?? join(TOOLS_DIR, 'scratch'),
): Promise<string> {
  await mkdir(parent, { recursive: true });
  return mkdtemp(join(parent, `${label}-`));
}

export function removeDir(directory: string): Promise<void> {
  return rm(directory, { recursive: true, force: true });
}
