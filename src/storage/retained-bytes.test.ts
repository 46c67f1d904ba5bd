import { expect, test } from 'vitest';
import type { Log } from './log.js';
import { retainedBytes } from './retained-bytes.js';

test.each([
  [0, 1600],
  [5, 1100],
  [10, 600],
  [15, 350],
  [25, 50],
  [30, 0],
])('with the records below %i deleted, %i bytes are retained', (firstOffset, expected) => {
  const segments = [
    { baseOffset: 0, endOffset: 10, dataBytes: 1000 },
    { baseOffset: 10, endOffset: 20, dataBytes: 500 },
  ];
  const state = { segments, firstOffset, flushedOffset: 20, endOffset: 30 } as Log['state'];
  expect(retainedBytes({ sizeBytes: 1600, state })).toBe(expected);
});
