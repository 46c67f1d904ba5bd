import { expect, test } from 'vitest';
import { type CatchUp, slower, Trend } from './catch-up.js';

function follow(...sightings: [seconds: number, committedOffset: number, endOffset: number][]): CatchUp[] {
  const trend = new Trend();
  return sightings.map(([seconds, committedOffset, endOffset]) =>
    trend.see({ atMs: 1000 * seconds, committedOffset, endOffset }, endOffset - committedOffset),
  );
}

test('only what is consumed beyond what is produced shrinks a backlog', () => {
  expect(follow([0, 0, 1000], [0.5, 5, 1000], [10, 300, 1100])).toEqual([null, null, 40]);
  expect(follow([0, 0, 1000], [10, 100, 1100], [20, 100, 1100])).toEqual([null, 'never', 'never']);
});

test('a group that keeps up has a short estimate, although its lag has grown', () => {
  expect(follow([0, 995, 1000], [10, 1995, 2005], [20, 3000, 3000])).toEqual([null, 0.1, 0]);
});

test('a stall shows within two windows, however good the rate was before', () => {
  expect(follow([0, 0, 1000], [30, 500, 1000], [45, 500, 1000], [60, 500, 1000])).toEqual([null, 30, 45, 'never']);
});

test('a reset to an earlier offset, or a long silence, starts afresh', () => {
  expect(follow([0, 500, 1000], [10, 0, 1000], [20, 500, 1000], [2000, 600, 1000])).toEqual([null, null, 10, null]);
});

test('a group is as slow as its slowest partition', () => {
  expect([slower(3, 5), slower(3, null), slower(null, 'never')]).toEqual([5, null, 'never']);
});
