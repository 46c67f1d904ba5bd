import { expect, test } from 'vitest';
import { commonPosition, containsPosition, epochOfRecord, ORIGIN } from './epochs.js';

const markers = (...pairs) => [ORIGIN, ...pairs.map(([epoch, offset]) => ({ epoch, offset }))];

test.each([
  ['a follower that is merely behind keeps everything', markers([0, 0]), 5, markers([0, 0], [1, 9]), [0, 5]],
  ['the tail of an old epoch is cut where the leader ended it', markers([0, 0]), 12, markers([0, 0], [1, 9]), [0, 9]],
  [
    'an epoch that the leader never had goes, marker and all',
    markers([0, 0], [1, 4]),
    8,
    markers([0, 0], [2, 6]),
    [0, 4],
  ],
  ['an empty epoch counts', markers([0, 0], [1, 4]), 4, markers([0, 0], [2, 4]), [0, 4]],
  ["the leader's own epoch is never cut", markers([0, 0], [3, 4]), 99, markers([0, 0], [3, 4]), [3, 99]],
  ['logs that differ from the first marker share the origin', markers([0, 0]), 3, markers([1, 0]), [-1, 0]],
])('%s', (_, own, endOffset, leader, [epoch, offset]) => {
  expect(commonPosition(own, endOffset, leader)).toEqual({ epoch, offset });
});

test('a leader whose retention has passed all of our epochs has nothing in common with us', () => {
  expect(commonPosition(markers([0, 0]), 3, [{ epoch: 4, offset: 50 }])).toBeUndefined();
});

test('a record belongs to the last of the markers that stand at its offset', () => {
  expect([3, 4].map((offset) => epochOfRecord(markers([0, 0], [1, 4], [2, 4]), offset))).toEqual([0, 2]);
});

test('a position is in a log only within its own epoch', () => {
  const contains = (epoch, offset) => containsPosition(markers([0, 0], [2, 4]), 9, { epoch, offset });
  expect([contains(0, 4), contains(0, 5), contains(1, 4), contains(2, 9), contains(2, 10)]).toEqual([
    true,
    false,
    false,
    true,
    false,
  ]);
});
