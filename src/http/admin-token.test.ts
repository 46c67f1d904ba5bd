import { mkdtemp, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { loadAdminToken } from './admin-token.js';

let dataDir: string;
beforeEach(async () => void (dataDir = await mkdtemp(join(tmpdir(), 'token-'))));
afterEach(() => rm(dataDir, { recursive: true }));

test('a generated token is private and survives a restart', async () => {
  const token = await loadAdminToken(dataDir, undefined);
  expect(token).toMatch(/^[\da-f]{64}$/);
  expect((await stat(join(dataDir, 'admin.token'))).mode & 0o777).toBe(0o600);
  expect(await loadAdminToken(dataDir, undefined)).toBe(token);
});

test('a configured token is not written down', async () => {
  expect(await loadAdminToken(dataDir, 'mine')).toBe('mine');
  expect(await readdir(dataDir)).toEqual([]);
});

test('an emptied token file is refused', async () => {
  await writeFile(join(dataDir, 'admin.token'), '\n');
  await expect(loadAdminToken(dataDir, undefined)).rejects.toThrow(/admin\.token cannot be/);
});
