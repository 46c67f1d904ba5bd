import { expect, test } from 'vitest';
import { encodeBatch } from '../../wire/records.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { ReadAhead } from './read-ahead.js';

const MIB = 1024 * 1024;
const END = 100;

/** A partition whose records are all on disk, and the offsets that have been read from it. */
function rig() {
  const clock = new ManualClock();
  const batch = encodeBatch([{ key: null, value: Buffer.from('v'), timestampMs: 0 }]);
  const offsetsRead: number[] = [];
  const log = {
    revision: 0,
    state: { startOffset: 0, flushedOffset: END },
    tail: { entryOf: () => -1 },
    read(offset: number) {
      offsetsRead.push(offset);
      return Promise.resolve({ chunks: [batch], sizeBytes: batch.length, endOffset: offset + 1 });
    },
  };
  const partition = { log, mayNeedCompaction: false, info: { topic: { tenant: 'first' } } };
  const readAhead = new ReadAhead(clock);
  const start = (offset: number, depth = 1) => readAhead.start(partition as never, offset, END, MIB, depth);
  const take = (offset: number, endOffset = END, maxBytes = MIB) =>
    readAhead.take(partition as never, offset, endOffset, maxBytes);
  return { clock, partition, offsetsRead, start, take };
}

test('what was read ahead goes to one fetch of that offset', async () => {
  const { start, take } = rig();
  start(7);
  expect(await take(6)).toBeUndefined();
  expect(await take(7, END + 5)).toMatchObject({ endOffset: 8 });
  expect(await take(7)).toBeUndefined();
});

test('a second stretch follows the first, and none is read twice', async () => {
  const { clock, offsetsRead, start, take } = rig();
  start(7, 2);
  await clock.advance(1);
  expect(offsetsRead).toEqual([7, 8]);
  await take(7);
  start(8, 2);
  await clock.advance(1);
  expect(offsetsRead).toEqual([7, 8, 9]);
});

test('it is not served past the end of a read_committed fetch, or over a smaller limit', async () => {
  const { start, take } = rig();
  start(7);
  expect(await take(7, END - 1)).toBeUndefined();
  start(7);
  expect(await take(7, END, MIB / 2)).toBeUndefined();
});

test('it is not served once the log has been truncated or become compacted', async () => {
  const { partition, start, take } = rig();
  start(7);
  partition.log.revision++;
  expect(await take(7)).toBeUndefined();
  start(7);
  partition.mayNeedCompaction = true;
  expect(await take(7)).toBeUndefined();
});

test('a failed read is left for the fetch to repeat', async () => {
  const { partition, start, take } = rig();
  partition.log.read = () => Promise.reject(new Error('EIO'));
  start(7);
  expect(await take(7)).toBeUndefined();
});

test('reads that nobody takes stop at 16 MiB, until they are five seconds old', async () => {
  const { clock, offsetsRead, start } = rig();
  for (let offset = 0; offset < 20; offset++) start(offset);
  expect(offsetsRead).toHaveLength(16);
  await clock.advance(5001);
  start(50);
  expect(offsetsRead.at(-1)).toBe(50);
});

test('a second tenant gets half of the budget from one that holds it all, and keeps it', async () => {
  const { partition, offsetsRead, start, take } = rig();
  for (let offset = 0; offset < 20; offset++) start(offset);
  partition.info.topic.tenant = 'second';
  for (let offset = 20; offset < 40; offset++) start(offset);
  partition.info.topic.tenant = 'first';
  start(40);
  expect(offsetsRead.slice(16)).toEqual([20, 21, 22, 23, 24, 25, 26, 27]);
  expect([await take(7), await take(8)]).toMatchObject([undefined, { endOffset: 9 }]);
});
