import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const PROJECT_DIR = fileURLToPath(new URL('../..', import.meta.url));

/** Holds what the tests and the benchmark download or build. Git ignores it. */
export const TOOLS_DIR = join(PROJECT_DIR, '.tools');

/**
 * Makes sure that `parent/name` exists and is complete. It is filled under another name and renamed, so an interrupted
 * download is never mistaken for a finished one, and concurrent callers need no lock: the first rename wins.
 */
export async function ensureFolder(
  name: string,
  fill: (directory: string) => Promise<void>,
  parent = TOOLS_DIR,
): Promise<string> {
  const folder = join(parent, name);
  if (existsSync(folder)) return folder;
  await mkdir(parent, { recursive: true });
  const draft = await mkdtemp(join(parent, `draft-${name}-`));
  try {
    await fill(draft);
    await rename(draft, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}
