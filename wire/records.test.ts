import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import * as header from './batch.js';
import { loadCodecs } from './compression/index.js';
import { MalformedMessageError } from './reader.js';
import { decodeBatch, encodeBatch, findRecordByTime, splitBatches } from './records.js';
import { recordLists, SEED } from './testing/arbitraries.js';
import { batchAt, EVERY_COMPRESSION, withBody } from './testing/batches.js';

beforeAll(loadCodecs);

describe.each(EVERY_COMPRESSION)('compression %s', (_, compression) => {
  test('records survive a round trip', async () => {
    await fc.assert(
      fc.asyncProperty(recordLists, async (records) => {
        const batch = encodeBatch(records, { compression });
        header.stampBatch(batch, 0, 2 ** 40, 3);
        expect(await decodeBatch(batch)).toEqual(
          records.map((record, index) => ({ ...record, offset: 2 ** 40 + index })),
        );
      }),
      { seed: SEED, numRuns: 50 },
    );
  });

  test.each([10, 100_000])('records of %i bytes are found by time', async (valueBytes) => {
    const batch = batchAt([10, 40, 20, 30], { compression }, valueBytes);
    header.stampBatch(batch, 0, 100, 0);
    expect(await findRecordByTime(batch, 15, 0)).toEqual({ offset: 101, timestampMs: 40 });
    expect(await findRecordByTime(batch, 30, 102)).toEqual({ offset: 103, timestampMs: 30 });
    expect(await findRecordByTime(batch, 35, 102)).toBeUndefined();
    expect(await findRecordByTime(batch, 41, 0)).toBeUndefined();
    expect((await decodeBatch(batch)).map((record) => record.value?.length)).toEqual(Array(4).fill(valueBytes));
  });

  test('the log append time replaces the time of every record', async () => {
    const batch = batchAt([10, 20], { compression });
    header.stampLogAppendTime(batch, 500);
    expect(header.batchCrcMatches(batch, 0)).toBe(true);
    expect((await decodeBatch(batch)).map((record) => record.timestampMs)).toEqual([500, 500]);
    expect(await findRecordByTime(batch, 400, 0)).toEqual({ offset: 0, timestampMs: 500 });
  });

  test('a damaged batch is malformed', async () => {
    const batch = withBody(batchAt([1], { compression }), Buffer.from('not records'));
    await expect(decodeBatch(batch)).rejects.toThrow(MalformedMessageError);
  });
});

test('the header is read and stamped in the middle of a buffer', () => {
  const batch = batchAt([7, 9, 8], { producerId: 2 ** 33, producerEpoch: 4, baseSequence: 50 });
  const buffer = Buffer.concat([Buffer.alloc(5), batch, Buffer.alloc(5)]);
  header.stampBatch(buffer, 5, 1000, 6);
  expect(header.batchSizeBytes(buffer, 5)).toBe(batch.length);
  expect([header.batchBaseOffset(buffer, 5), header.batchEndOffset(buffer, 5)]).toEqual([1000, 1003]);
  expect([header.batchLeaderEpoch(buffer, 5), header.batchMaxTimestamp(buffer, 5)]).toEqual([6, 9]);
  expect([header.batchProducerId(buffer, 5), header.batchProducerEpoch(buffer, 5)]).toEqual([2 ** 33, 4]);
  expect(header.batchBaseSequence(buffer, 5)).toBe(50);
  expect(header.batchCrcMatches(buffer, 5)).toBe(true);
  expect(header.batchCrcMatches(buffer.subarray(0, -6), 5)).toBe(false);
});

test('splitBatches leaves out a cut batch and refuses an impossible size', () => {
  const [first, second] = [batchAt([1]), batchAt([2, 3])];
  expect(splitBatches(Buffer.concat([first, second, first.subarray(0, 30)]))).toEqual([first, second]);
  expect(() => splitBatches(Buffer.alloc(100))).toThrow(MalformedMessageError);
});
