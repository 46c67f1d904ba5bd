import { randomBytes } from 'node:crypto';
import { open, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { parseValue, token } from '../config/values.js';

export const TOKEN_FILE = 'admin.token';

/** The configured token, or else the one kept in the data directory. The caller holds the directory's lock. */
export async function loadAdminToken(dataDir: string, configured: string | undefined): Promise<string> {
  return configured ?? (await readAdminToken(dataDir)) ?? generateToken(join(dataDir, TOKEN_FILE));
}

export async function readAdminToken(dataDir: string): Promise<string | undefined> {
  const path = join(dataDir, TOKEN_FILE);
  try {
    return parseValue(token, await readFile(path, 'utf8'), `the token in ${path}`);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    return undefined;
  }
}

async function generateToken(path: string): Promise<string> {
  const generated = randomBytes(32).toString('hex');
  // Renamed into place once durable, so that a crash leaves a whole token or none.
  const partialPath = `${path}.partial`;
  const file = await open(partialPath, 'w', 0o600);
  try {
    await file.writeFile(`${generated}\n`);
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(partialPath, path);
  return generated;
}
