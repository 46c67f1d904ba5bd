import { mkdtemp, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { systemRandom } from '../platform/random.js';
import { DirectoryStore } from './directory-store.js';
import { isMarkKey, type Sighting, withMark } from './marked-store.js';
import type { ObjectStore } from './store.js';

const DENIED = { reason: 'denied', message: expect.stringContaining('object.store.url') as string };

async function cluster() {
  const root = await mkdtemp(join(tmpdir(), 'quorate-marks-'));
  onTestFinished(() => rm(root, { recursive: true, force: true }));
  const state = { nowMs: 0, markKey: null as string | null, losesAnswers: false };
  const agree = (proposal: string | null) => {
    state.markKey ??= proposal;
    return Promise.resolve(state.losesAnswers && proposal !== null ? undefined : state.markKey);
  };
  const judge = ({ found, spare }: Sighting) => Promise.resolve(found ?? spare);
  const shared = {
    clusterId: 'cluster',
    agree,
    judge,
    clock: { monotonicMs: () => state.nowMs },
    random: systemRandom,
  };
  const node = (folder: string, mayMark = true) =>
    withMark(new DirectoryStore(join(root, folder)), { ...shared, mayMark });
  return { root, state, node };
}

const write = (store: ObjectStore, key: string) => store.put(key, [Buffer.of(1)], 1);

async function keysOf(store: ObjectStore): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of store.list('')) keys.push(isMarkKey(key) ? 'mark' : key);
  return keys.sort();
}

test('of nodes that begin together on different stores, one writes', async () => {
  const { node } = await cluster();
  const stores = [node('one'), node('other')];
  await Promise.allSettled(stores.map((store) => write(store, 'a')));
  expect((await Promise.all(stores.map(keysOf))).map(String).sort()).toEqual(['', 'a,mark']);
});

test.each([true, false])('another store is neither changed nor believed (may mark: %s)', async (mayMark) => {
  const { node } = await cluster();
  await Promise.all([write(node('right'), 'a'), write(node('right'), 'b')]);
  const wrong = node('wrong', mayMark);
  for (const call of [() => write(wrong, 'c'), () => wrong.delete('a'), () => wrong.stat('a')])
    await expect(call()).rejects.toMatchObject(DENIED);
  expect(await keysOf(node('right'))).toEqual(['a', 'b', 'mark']);
});

test('a directory that goes away is refused until it is back', async () => {
  const { root, node } = await cluster();
  const store = node('mount');
  await write(store, 'a');
  await rename(join(root, 'mount'), join(root, 'away'));
  await expect(store.stat('a')).rejects.toMatchObject(DENIED);
  await expect(write(store, 'b')).rejects.toMatchObject(DENIED);
  await rename(join(root, 'away'), join(root, 'mount'));
  await write(store, 'b');
  expect(await store.stat('c')).toBeUndefined();
});

test('a mark whose answer was lost is kept', async () => {
  const { state, node } = await cluster();
  const store = node('one');
  state.losesAnswers = true;
  await expect(write(store, 'a')).rejects.toMatchObject({ reason: 'unavailable' });
  state.losesAnswers = false;
  await write(store, 'a');
  expect(await keysOf(store)).toEqual(['a', 'mark']);
});
