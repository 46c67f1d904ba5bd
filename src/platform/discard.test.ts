import { expect, test } from 'vitest';
import { discard } from './discard.js';

test('a buffer is freed only if nothing else can be using its memory', () => {
  const whole = Buffer.alloc(64 * 1024, 1);
  discard(whole.subarray(1));
  expect(whole[0]).toBe(1);
  discard(whole);
  expect(whole.buffer.byteLength).toBe(0);
});
