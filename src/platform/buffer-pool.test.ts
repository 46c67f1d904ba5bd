import { expect, test } from 'vitest';
import { BufferPool } from './buffer-pool.js';

const MIB = 1024 * 1024;

test('a pool that an earlier load has filled still reuses the buffers of the next', () => {
  const pool = new BufferPool();
  for (const buffer of Array.from({ length: 1000 }, () => pool.take(64 * 1024))) pool.give(buffer);
  const large = pool.take(2 * MIB);
  pool.give(large);
  expect(pool.take(2 * MIB) === large).toBe(true);
});

test('it keeps at most 32 MiB', () => {
  const pool = new BufferPool();
  const given = Array.from({ length: 20 }, () => pool.take(4 * MIB));
  for (const buffer of given) pool.give(buffer);
  expect(given.map(() => pool.take(4 * MIB)).filter((buffer) => given.includes(buffer)).length).toBe(8);
});
