import { expect, test } from 'vitest';
import { FakeLog } from '../../../src/coordinator/testing/fake-log.js';
import { keyedBatch } from '../compaction.js';
import { digestLog, unmatchedLogs } from './replicas.js';

const WRITTEN = 'a=1 b=1 a=2 c=1 b d=1';

/** A node with one log, which it compacted after the first `compactedCount` records. */
async function nodeWith(written: string, compactedCount = 0) {
  const log = new FakeLog();
  const leadership = log.elect();
  for (const [at, text] of written.split(' ').entries()) {
    leadership.append(keyedBatch([text], { timestampMs: 1 }));
    if (at + 1 === compactedCount) log.compact();
  }
  return [await digestLog({ topicId: 't', partition: 0, startOffset: 0, endOffset: log.endOffset }, log.batches)];
}

test.each([0, 3, 5, 6])('a copy that is compacted through %i records matches one that is not', async (count) => {
  expect(unmatchedLogs(await nodeWith(WRITTEN), await nodeWith(WRITTEN, count))).toEqual([]);
});

test.each([
  ['another old value, where nothing is compacted', 'a=9 b=1 a=2 c=1 b d=1', 0],
  ['another latest value', 'a=1 b=1 a=9 c=1 b d=1', 6],
  ['a lost tombstone', 'a=1 b=1 a=2 c=1 x d=1', 6],
  ['a value at another offset', 'a=1 a=2 b=1 c=1 b d=1', 6],
  ['another end', `${WRITTEN} x`, 6],
])('%s is a difference', async (_, written, count) => {
  expect(unmatchedLogs(await nodeWith(WRITTEN), await nodeWith(written, count))).toHaveLength(2);
});

test('so is a missing log', async () => {
  expect(unmatchedLogs([], await nodeWith(WRITTEN))).toHaveLength(1);
});
