import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { lockDirectory } from './directory-lock.js';

let root: string;
beforeEach(async () => void (root = await mkdtemp(join(tmpdir(), 'lock-'))));
afterEach(() => rm(root, { recursive: true }));

test('of many starters exactly one wins, by any path, until it releases', async () => {
  const directory = join(root, 'a'.repeat(200), 'b'.repeat(200));
  const outcomes = await Promise.allSettled(Array.from({ length: 20 }, () => lockDirectory(directory)));
  const winners = outcomes.filter((outcome) => outcome.status === 'fulfilled');
  expect(winners).toHaveLength(1);

  const link = join(root, 'link');
  await symlink(directory, link);
  await expect(lockDirectory(link)).rejects.toThrow(`${link} is in use by another broker (process ${process.pid} `);
  await winners[0]?.value.release();
  await (await lockDirectory(link)).release();
});

test('another process keeps the lock through garbage collection, and loses it to kill -9', async () => {
  const script = `
    import { lockDirectory } from ${JSON.stringify(new URL('directory-lock.ts', import.meta.url).href)};
    await lockDirectory(process.argv[1]);
    setInterval(() => (gc(), console.log('holding')), 10);`;
  const holder = spawn(process.execPath, ['--import', 'tsx', '--expose-gc', '--input-type=module', '-e', script, root]);
  onTestFinished(() => void holder.kill('SIGKILL'));
  for (let round = 0; round < 3; round++) await once(holder.stdout, 'data');
  await expect(lockDirectory(root)).rejects.toThrow(`process ${holder.pid} `);

  holder.kill('SIGKILL');
  await once(holder, 'exit');
  await (await lockDirectory(root)).release();
});

test('a path that cannot be a directory is named', async () => {
  const path = join(root, 'file');
  await writeFile(path, '');
  await expect(lockDirectory(path)).rejects.toThrow(`cannot use the data directory ${path}: `);
});
