import { expect, test } from 'vitest';
import type { Reference } from '../../../wire/references.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { Budget } from './budget.js';
import { KEPT_MS, ReadAhead, RETURN_MS_MAX } from './read-ahead.js';

const { signal } = new AbortController();
const named = (objectId: string) => ({ objectId, sizeBytes: 10 }) as Reference;

function rig(limitBytes: number) {
  const clock = new ManualClock();
  const memory = new Budget(limitBytes, clock);
  const reads: string[] = [];
  const broken = new Set<string>();
  async function* read(_tenant: string, { objectId }: Reference): AsyncGenerator<Buffer> {
    reads.push(objectId);
    if (broken.has(objectId)) throw new Error('damaged');
    yield Buffer.from(objectId);
  }
  const ahead = new ReadAhead({ vault: { keyOf: ({ objectId }) => objectId, read }, memory, clock });
  const advise = (first: string, ...later: string[]) => ahead.advise('acme', named(first), later.map(named));
  const load = async (objectId: string) => String(await ahead.load('acme', named(objectId), signal));
  return { clock, memory, reads, broken, advise, load };
}

test('a reader that goes on in a row is read ahead for, each payload once, and what it leaves is dropped', async () => {
  const { clock, memory, reads, advise, load } = rig(1000);
  advise('a', 'b', 'c');
  expect(reads).toEqual([]);
  advise('b', 'c', 'd');
  expect(await load('c')).toBe('c');
  advise('c', 'd', 'e');
  expect([reads, memory.usedBytes]).toEqual([['c', 'd', 'e'], 20]);
  await clock.advance(KEPT_MS);
  expect(memory.usedBytes).toBe(0);
});

test('it takes at most a quarter of the memory, and a payload that failed is read again', async () => {
  const { reads, broken, advise, load } = rig(40);
  broken.add('c');
  advise('a', 'b');
  advise('b', 'c', 'd');
  await expect(load('c')).rejects.toThrow('damaged');
  expect(reads).toEqual(['c', 'c']);
});

test.each([0, RETURN_MS_MAX, RETURN_MS_MAX + 1, KEPT_MS / 2, 2 * KEPT_MS])(
  'a reader that takes %d ms over each payload has none read twice',
  async (pauseMs) => {
    const { clock, reads, advise, load } = rig(1000);
    const names = 'abcdefghij'.split('');
    for (const [at, name] of names.entries()) {
      await load(name);
      advise(name, ...names.slice(at + 1, at + 4));
      await clock.advance(pauseMs);
    }
    expect(reads).toEqual(names);
  },
);
