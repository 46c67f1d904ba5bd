import { expect, test } from 'vitest';
import { retentionOffset, rollPolicyFor } from './retention.js';

const segments = [100, 300, 200].map((maxTimestamp, serial) => ({
  serial,
  baseOffset: serial * 10,
  endOffset: serial * 10 + 10,
  fileBytes: 4096,
  dataBytes: 1000,
  maxTimestamp,
  writtenMs: 900,
}));
const byTime = (retentionMs) => ({ retentionMs, retentionBytes: -1 });

test('only a prefix expires, even if a later segment is older', () => {
  expect(retentionOffset(segments, byTime(750), 1000, 30)).toBe(10);
  expect(retentionOffset(segments, byTime(600), 1000, 30)).toBe(30);
});

test('at least the asked-for size stays', () => {
  const kept = (retentionBytes) => retentionOffset(segments, { retentionMs: -1, retentionBytes }, 1000, 30);
  expect([kept(2001), kept(2000), kept(1), kept(0), kept(-1)]).toEqual([0, 10, 20, 30, 0]);
});

test('retention never passes the commit offset', () => {
  expect(retentionOffset(segments, byTime(0), 1000, 29)).toBe(20);
});

test('records without timestamps age from when they were written', () => {
  const unstamped = [{ ...segments[0], maxTimestamp: -1 }];
  expect([101, 99].map((ms) => retentionOffset(unstamped, byTime(ms), 1000, 30))).toEqual([0, 10]);
});

test('segments are a quarter of the retention at most', () => {
  const config = {
    retentionMs: 24 * 3_600_000,
    retentionBytes: 2 ** 30,
    segmentBytes: 2 ** 30,
    segmentMs: 7 * 86_400_000,
  };
  expect(rollPolicyFor(config)).toEqual({ segmentBytes: 2 ** 28, segmentMs: 6 * 3_600_000 });
});
