import { mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ensureDebianPackage } from './debian.js';
import { ensureFolder } from './folder.js';

let parent: string;
beforeEach(async () => {
  parent = await mkdtemp(join(tmpdir(), 'tools-'));
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(parent, { recursive: true });
});

test('concurrent callers all get the complete work of one of them', async () => {
  const fillAs = (caller: string) => async (directory: string) => {
    await writeFile(join(directory, 'first'), caller);
    await writeFile(join(directory, 'second'), caller);
  };
  const folders = await Promise.all(['a', 'b', 'c'].map((caller) => ensureFolder('tool', fillAs(caller), parent)));

  expect(new Set(folders)).toEqual(new Set([join(parent, 'tool')]));
  expect(await readFile(join(parent, 'tool/second'))).toEqual(await readFile(join(parent, 'tool/first')));
  expect(await readdir(parent)).toEqual(['tool']);
});

test('a failed download leaves nothing behind', async () => {
  const fill = async (directory: string) => {
    await writeFile(join(directory, 'half'), '');
    throw new Error('connection lost');
  };
  await expect(ensureFolder('tool', fill, parent)).rejects.toThrow('connection lost');
  expect(await readdir(parent)).toEqual([]);
});

test('a system without apt is told what to install', async () => {
  vi.stubEnv('PATH', parent);
  await expect(ensureDebianPackage('example-server', 'example')).rejects.toThrow(/no apt.*Install example/);
});
