import { mkdtemp, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Snapshot } from '../control/restore/snapshot.js';
import { readBackup, writeBackup } from './backup-file.js';

const SNAPSHOT: Snapshot = { clusterId: 'c', revision: 7, entries: [['tenants/a/users/é', '{"hash":"secret"}']] };

async function scratch(): Promise<{ directory: string; path: string }> {
  const directory = await mkdtemp(join(tmpdir(), 'backup-'));
  onTestFinished(() => rm(directory, { recursive: true }));
  return { directory, path: join(directory, 'backup.json') };
}

test('only its owner can read a backup, even if it replaces a file that others could', async () => {
  const { directory, path } = await scratch();
  await writeFile(path, 'older', { mode: 0o644 });
  await writeBackup(path, SNAPSHOT);
  expect((await stat(path)).mode & 0o777).toBe(0o600);
  expect(await readBackup(path)).toEqual(SNAPSHOT);
  await expect(writeBackup(directory, SNAPSHOT)).rejects.toThrow('not a plain file');
  expect(await readdir(directory)).toEqual(['backup.json']);
});

test('a backup survives being reformatted', async () => {
  const { path } = await scratch();
  await writeBackup(path, SNAPSHOT);
  const pretty = JSON.stringify(JSON.parse(await readFile(path, 'utf8')), null, 2);
  await writeFile(path, `\ufeff${pretty.replaceAll('\n', '\r\n')}`);
  expect(await readBackup(path)).toEqual(SNAPSHOT);
});

test.each([
  ['cut short', (text: string) => text.slice(0, -10)],
  ['damaged', (text: string) => text.replace('secret', 'secreu')],
  ['damaged', (text: string) => text.replace('"revision":7', '"revision":8')],
  ['needs a newer release', (text: string) => text.replace('"version":1', '"version":2')],
])('a backup is refused: %s', async (reason, spoil) => {
  const { path } = await scratch();
  await writeBackup(path, SNAPSHOT);
  await writeFile(path, spoil(await readFile(path, 'utf8')));
  await expect(readBackup(path)).rejects.toThrow(reason);
});
