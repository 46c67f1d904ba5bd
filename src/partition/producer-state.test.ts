import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stampBatch } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { encodeBatch } from '../../wire/records.js';
import { systemClock } from '../platform/clock.js';
import { silentLogger } from '../telemetry/logger.js';
import { trimProducers } from './producer-budget.js';
import { PRODUCERS_PER_PARTITION_MAX, ProducerState } from './producer-state.js';

function batchOf(baseSequence, { producerId = 7, producerEpoch = 0, count = 1, offset = 0 } = {}) {
  const records = Array.from({ length: count }, () => ({ key: null, value: null, timestampMs: 0 }));
  const batch = encodeBatch(records, { producerId, producerEpoch, baseSequence });
  stampBatch(batch, 0, offset, 0);
  return batch;
}

function stateWith(...batches) {
  const state = new ProducerState(systemClock);
  for (const batch of batches) state.append(batch, 0, 0);
  return state;
}

test('a retry gets its offset, a gap and an old epoch are refused, and a new epoch starts at 0', () => {
  const state = stateWith(batchOf(0, { producerEpoch: 1, count: 3, offset: 40 }));
  const judge = (sequence, producerEpoch, count = 1) => state.judge(batchOf(sequence, { producerEpoch, count }));
  expect(judge(0, 1, 3)).toEqual({ kind: 'duplicate', baseOffset: 40 });
  expect([judge(3, 1).kind, judge(0, 2).kind]).toEqual(['next', 'next']);
  for (const verdict of [judge(4, 1), judge(0, 1, 2), judge(3, 2)])
    expect(verdict).toMatchObject({ errorCode: ErrorCode.OutOfOrderSequenceNumber });
  expect(judge(3, 0)).toMatchObject({ errorCode: ErrorCode.InvalidProducerEpoch });
});

test('sequences wrap at 2^31', () => {
  expect(stateWith(batchOf(2 ** 31 - 1, { count: 2 })).judge(batchOf(1)).kind).toBe('next');
});

test('after any truncation above the commit offset, and a restart, the last five batches are still recognised', () => {
  const property = fc.property(fc.integer({ min: 5, max: 60 }), fc.nat(20), fc.nat(20), (count, commitLag, cut) => {
    const live = new ProducerState(systemClock);
    for (let offset = 0; offset < count; offset++) live.append(batchOf(offset, { offset }), 0, offset - commitLag);
    const endOffset = Math.max(5, count - Math.min(cut, commitLag + 1));
    const state = new ProducerState(systemClock);
    state.load(live.encode(count));
    state.truncate(endOffset);
    expect(state.judge(batchOf(endOffset)).kind).toBe('next');
    for (let offset = endOffset - 5; offset < endOffset; offset++) {
      expect(state.judge(batchOf(offset))).toEqual({ kind: 'duplicate', baseOffset: offset });
    }
  });
  fc.assert(property, { seed: 1 });
});

test('the state of a steady producer does not grow', () => {
  const state = new ProducerState(systemClock);
  for (let offset = 0; offset < 1000; offset++) state.append(batchOf(offset, { offset }), 0, offset);
  expect(state.encode(1000).length).toBeLessThan(500);
});

test('past the limit, the quietest producers are forgotten', () => {
  let nowMs = 0;
  const state = new ProducerState({ ...systemClock, wallMs: () => nowMs++ });
  const batch = batchOf(0);
  for (let producerId = 0; producerId <= PRODUCERS_PER_PARTITION_MAX; producerId++) {
    batch.writeBigInt64BE(BigInt(producerId), 43);
    state.append(batch, 0, 0);
  }
  expect([0, PRODUCERS_PER_PARTITION_MAX / 10, PRODUCERS_PER_PARTITION_MAX].map((id) => state.knows(id))).toEqual([
    false,
    true,
    true,
  ]);
});

test("past a node's limit, only the tenant with most producers loses any, and keeps its latest", async () => {
  let nowMs = 0;
  const holder = (tenant: string, count: number) => {
    const producers = new ProducerState({ ...systemClock, wallMs: () => nowMs++ });
    for (let producerId = 0; producerId < count; producerId++) producers.append(batchOf(0, { producerId }), 0, 0);
    return { info: { topic: { tenant } }, isInternal: false, producers };
  };
  const holders = [holder('modest', 150), holder('greedy', 100), holder('greedy', 100), holder('greedy', 1)];
  const sizesUnder = async (countMax: number) => {
    await trimProducers(() => holders, { clock: systemClock, logger: silentLogger }, countMax);
    return holders.map(({ producers }) => producers.size);
  };
  expect(await sizesUnder(351)).toEqual([150, 100, 100, 1]);
  expect(await sizesUnder(300)).toEqual([150, 60, 60, 1]);
  expect([39, 40].map((producerId) => holders[1]!.producers.knows(producerId))).toEqual([false, true]);
});
