import { expect, test } from 'vitest';
import type { Message } from '../clients/client.js';
import { compareByKey } from './contents.js';

const a1: Message = { key: 'a', value: Buffer.from('1'), headers: [['h', 'x']], timestampMs: 1 };
const a2: Message = { key: 'a', value: null, headers: [], timestampMs: 2 };
const b1: Message = { ...a1, key: 'b' };

test('keys may interleave in any way', () => {
  expect(compareByKey([a1, a2, b1], [a1, b1, a2])).toEqual([]);
});

test.each<[string, Message[]]>([
  ['a lost record', [a1, b1]],
  ['a lost key', [a1, a2]],
  ['a duplicate', [a1, a2, a2, b1]],
  ['a reordering', [a2, a1, b1]],
  ['an unknown key', [a1, a2, b1, { ...b1, key: 'c' }]],
  ['a changed value', [{ ...a1, value: Buffer.from('2') }, a2, b1]],
  ['a null value made empty', [a1, { ...a2, value: Buffer.alloc(0) }, b1]],
  ['a changed header', [{ ...a1, headers: [['h', 'y']] }, a2, b1]],
  ['a changed timestamp', [{ ...a1, timestampMs: 3 }, a2, b1]],
])('catches %s', (_, actual) => {
  expect(compareByKey([a1, a2, b1], actual)).toHaveLength(1);
});
