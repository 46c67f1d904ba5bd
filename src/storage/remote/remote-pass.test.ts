import { expect, test } from 'vitest';
import { isContinuedBy } from './remote-pass.js';

const segment = (baseOffset, epoch, more = {}) => ({
  baseOffset,
  endOffset: baseOffset + 10,
  epochs: [{ epoch, offset: baseOffset }],
  ...more,
});

test("an abort that reaches beyond its segment is never merged with a new leader's records", () => {
  const aborting = segment(0, 1, { endsInAbort: true });
  expect(isContinuedBy(aborting, segment(10, 2))).toBe(false);
  expect(isContinuedBy(aborting, segment(10, 1))).toBe(true);
  expect(isContinuedBy(segment(0, 1), segment(10, 2))).toBe(true);
  expect(isContinuedBy(segment(0, 1), segment(11, 1))).toBe(false);
});
