import fc from 'fast-check';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import {
  batchBaseOffset,
  batchEndOffset,
  BatchFlag,
  batchIsControl,
  batchIsTransactional,
  batchLeaderEpoch,
  batchRecordCount,
  batchSizeBytes,
  type Compression,
  stampBatch,
} from '../../../wire/batch.js';
import { loadCodecs } from '../../../wire/compression/index.js';
import { decodeBatch, deflateRecords, encodeBatch, inflateRecords } from '../../../wire/records.js';
import { batchIsGap, cutGap, GAP_OFFSETS_MAX, writeGap } from '../../../wire/thinned-batch.js';
import { encodeMarker } from '../../../wire/transaction-marker.js';
import { ProducerState } from '../../partition/producer-state.js';
import { systemClock } from '../../platform/clock.js';
import { KeyHistory } from '../testing/key-history.js';
import { hashOf, KeyMap } from './key-map.js';
import { Sieve } from './sieve.js';
import { type Authors, RECORDS_PER_STEP, Survey, type Workshop } from './survey.js';

const SEED = 5;
const MIB = 1 << 20;
const WORKSHOP: Workshop = { inflate: inflateRecords, deflate: deflateRecords, pause: async () => {} };
const NOBODY: Authors = { abortedBetween: async () => [], neededFrom: () => undefined, lastSerialOf: () => -1 };

beforeAll(loadCodecs);

interface PassOptions {
  readonly fromOffset?: number;
  readonly horizonOffset?: number;
  readonly mapBytes?: number;
  readonly authors?: Authors;
  readonly workshop?: Workshop;
}

async function pass(log: readonly Buffer[], goalOffset: number, options: PassOptions = {}) {
  const { fromOffset = 0, horizonOffset = 0, mapBytes = 16 * MIB, authors = NOBODY, workshop = WORKSHOP } = options;
  const endOffset = batchEndOffset(log.at(-1)!, 0);
  const survey = new Survey(new KeyMap(goalOffset - fromOffset, mapBytes, SEED), fromOffset, authors, workshop);
  await survey.take(Buffer.concat(log), endOffset);
  const batches: Buffer[] = [];
  const sink = {
    add: (buffer: Buffer, at: number) =>
      batches.push(Buffer.from(buffer.subarray(at, at + batchSizeBytes(buffer, at)))),
  };
  const sieve = new Sieve(survey, horizonOffset, authors, workshop);
  await sieve.take(Buffer.concat(log), endOffset, sink);
  sieve.closeGap(sink);
  return { batches, cleanOffset: survey.toOffset, sieve };
}

const records = fc.array(
  fc.record({
    key: fc.constantFrom(null, '', 'a', 'b', 'c', 'dd', 'a rather longer key'),
    value: fc.option(fc.string({ maxLength: 200 }), { freq: 4 }),
    timestampMs: fc.oneof(fc.nat(100), fc.integer({ min: 0, max: 2 ** 42 })),
  }),
  { minLength: 1, maxLength: 5 },
);
/** Producers 0 and 1 are idempotent, and 2 and 3 transactional. */
const step = fc.oneof(
  {
    weight: 8,
    arbitrary: fc.record({
      kind: fc.constant('write'),
      producerId: fc.integer({ min: -1, max: 3 }),
      compression: fc.constantFrom<Compression>(0, 0, 0, 1, 2, 3, 4),
      records,
    }),
  },
  {
    weight: 4,
    arbitrary: fc.record({ kind: fc.constant('end'), producerId: fc.constantFrom(2, 3), isCommit: fc.boolean() }),
  },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('elect') }) },
  {
    weight: 2,
    arbitrary: fc.record({
      kind: fc.constant('pass'),
      mapBytes: fc.constantFrom(64, 128, MIB),
      purges: fc.boolean(),
      forgottenId: fc.constantFrom(-1, 0, 2),
    }),
  },
);

function derivedFrom(log: readonly Buffer[]): ProducerState {
  const state = new ProducerState(systemClock);
  for (const batch of log) state.append(batch, 0, 0);
  return state;
}

const serialOf = (state: ProducerState, id: number): number => state.transactions?.lastMarkerOf(id).serial ?? -1;

function sequencesOf(state: ProducerState): Map<number, number> {
  const known = state.summarize().filter(({ lastSequence }) => lastSequence >= 0);
  return new Map(known.map(({ producerId, lastSequence }) => [producerId, lastSequence]));
}

test('passes over any log keep what a reader and a new copy need, and nothing that is dead', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 80, size: 'max' }), async (steps) => {
    const history = new KeyHistory();
    const producers = new ProducerState(systemClock);
    const originals = new Map<number, Buffer>();
    let log: Buffer[] = [];
    let [endOffset, epoch, cleanOffset, horizonOffset] = [0, 0, 0, 0];
    const forgottenIds = new Set<number>();
    const append = async (batch: Buffer): Promise<void> => {
      stampBatch(batch, 0, endOffset, epoch);
      history.add(batch, await decodeBatch(batch));
      producers.append(batch, 0, endOffset);
      originals.set(endOffset, batch);
      log.push(batch);
      endOffset = batchEndOffset(batch, 0);
    };

    for (const next of steps) {
      if (next.kind === 'elect') epoch++;
      else if (next.kind === 'write') {
        const { producerId, compression } = next;
        const baseSequence = producerId < 0 ? -1 : (sequencesOf(producers).get(producerId) ?? -1) + 1;
        const bytesOf = (text: string | null) => (text === null ? null : Buffer.from(text));
        const inputs = next.records.map((it) => ({ ...it, key: bytesOf(it.key), value: bytesOf(it.value) }));
        const flags = producerId >= 2 ? BatchFlag.Transactional : 0;
        const batch = encodeBatch(inputs, { compression, producerId, producerEpoch: 0, baseSequence, flags });
        await append(batch);
      } else if (next.kind === 'end') {
        const firstOffset = producers.transactions?.firstOffsetOf(next.producerId) ?? -1;
        await append(
          encodeMarker({ ...next, producerEpoch: 0, coordinatorEpoch: 0, serial: endOffset }, firstOffset, [], 1),
        );
      } else if (log.length > 0) {
        const stableOffset = producers.transactions?.stableOffset(endOffset) ?? endOffset;
        if (next.purges) horizonOffset = cleanOffset;
        forgottenIds.add(next.forgottenId);
        const authors: Authors = {
          abortedBetween: async (from, to) => producers.transactions?.aborted.lookUp(from, to).held ?? [],
          neededFrom: (id) => (forgottenIds.has(id) ? undefined : producers.recentFrom(id, endOffset)),
          lastSerialOf: (id) => (forgottenIds.has(id) ? -1 : serialOf(producers, id)),
        };
        const options = { fromOffset: cleanOffset, horizonOffset, mapBytes: next.mapBytes, authors };
        const result = await pass(log, stableOffset, options);
        expect(result.cleanOffset > cleanOffset || cleanOffset === stableOffset, 'a pass gets further').toBe(true);
        ({ batches: log, cleanOffset } = result);

        const offsets: number[] = [];
        for (const [index, batch] of log.entries()) {
          const [before, baseOffset] = [log[index - 1], batchBaseOffset(batch, 0)];
          const kept = await decodeBatch(batch);
          const original = originals.get(baseOffset)!;
          expect(baseOffset).toBe(before === undefined ? 0 : batchEndOffset(before, 0));
          expect(history.faultOf(batch, kept)).toBeUndefined();
          if (before && batchIsGap(before, 0) && batchIsGap(batch, 0))
            expect(batchLeaderEpoch(batch, 0)).toBeGreaterThan(batchLeaderEpoch(before, 0));
          const isWhole = kept.length === batchRecordCount(original, 0) && !batchIsTransactional(original, 0);
          if (isWhole || baseOffset >= cleanOffset) expect(batch.equals(original)).toBe(true);
          if (baseOffset < cleanOffset) expect(batchIsTransactional(batch, 0)).toBe(batchIsControl(batch, 0));
          for (const { offset, key, value } of batchIsControl(batch, 0) ? [] : kept) {
            expect(history.mustGo(offset, cleanOffset), `the record at ${offset} is dead`).toBe(false);
            if (key !== null && value === null) expect(offset).toBeGreaterThanOrEqual(result.sieve.firstWaitingOffset);
            offsets.push(offset);
          }
        }
        expect(batchEndOffset(log.at(-1)!, 0)).toBe(endOffset);
        expect(result.sieve.firstWaitingOffset).toBeGreaterThanOrEqual(horizonOffset);
        expect(history.revivedKey(offsets)).toBeUndefined();

        const copy = derivedFrom(log);
        expect(copy.transactions?.stableOffset(endOffset) ?? endOffset).toBe(stableOffset);
        expect(serialOf(copy, 3)).toBe(serialOf(producers, 3));
        for (const [id, sequence] of sequencesOf(producers)) {
          const copied = sequencesOf(copy).get(id);
          if (!forgottenIds.has(id) || copied !== undefined) expect(copied, `producer ${id}`).toBe(sequence);
        }
      }
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: 400 });
});

const keyed = (key: Buffer | string, value = 'v') => ({
  key: Buffer.from(key),
  value: Buffer.from(value),
  timestampMs: 1,
});

function logOf(...batches: Buffer[]): Buffer[] {
  let offset = 0;
  for (const batch of batches) {
    stampBatch(batch, 0, offset, 0);
    offset = batchEndOffset(batch, 0);
  }
  return batches;
}

test('two keys with the same hash both survive', async () => {
  const seen = new Map<number, Buffer>();
  let pair: Buffer[] = [];
  for (let index = 0; pair.length === 0; index++) {
    const key = Buffer.from(
      `${String(index).padStart(8, '0')}${String(Math.imul(index, 7919) >>> 0).padStart(10, '0')}`,
    );
    const hash = hashOf(key, 0, key.length, SEED);
    if (seen.has(hash)) pair = [seen.get(hash)!, key];
    seen.set(hash, key);
  }
  const log = logOf(...pair.map((key) => encodeBatch([keyed(key)])));
  expect((await pass(log, 2)).batches).toEqual(log);
  expect((await pass(log, 2, { fromOffset: 1 })).batches).toEqual(log);
});

test('a key that is larger than the whole map is compacted', async () => {
  const key = 'k'.repeat(5000);
  const log = logOf(encodeBatch([keyed(key, 'old'), keyed(key, 'new')]));
  const { batches } = await pass(log, 2, { mapBytes: 256 });
  expect((await decodeBatch(batches[0]!)).map(({ value }) => String(value))).toEqual(['new']);
});

test.each([0, 1, 2, 3, 4] as const)('a huge batch of codec %i is worked through in steps', async (compression) => {
  const count = 3 * RECORDS_PER_STEP;
  const log = logOf(
    encodeBatch(
      Array.from({ length: count }, (_, index) => keyed(`${index >> 1}`)),
      { compression },
    ),
  );
  const pause = vi.fn(async () => {});
  const { batches } = await pass(log, count, { workshop: { ...WORKSHOP, pause } });
  const offsets = (await decodeBatch(batches[0]!)).map(({ offset }) => offset);
  expect(offsets).toEqual(Array.from({ length: count / 2 }, (_, index) => 2 * index + 1));
  expect(pause).toHaveBeenCalledTimes(4);
});

describe('a gap', () => {
  const gapOf = (baseOffset: number, endOffset: number): Buffer => {
    const gap = Buffer.alloc(61);
    writeGap(gap, baseOffset, endOffset, 3);
    return gap;
  };

  test('is cut to the offsets that are wanted', () => {
    const gap = gapOf(10, 100);
    cutGap(gap, 0, 20, 30);
    expect(gap).toEqual(gapOf(20, 30));
  });

  test('never grows past what its header can say', async () => {
    const log = [gapOf(0, GAP_OFFSETS_MAX - 1), gapOf(GAP_OFFSETS_MAX - 1, GAP_OFFSETS_MAX + 1)];
    const endOffset = GAP_OFFSETS_MAX + 1;
    expect((await pass(log, endOffset, { fromOffset: endOffset })).batches).toEqual(log);
  });
});

test('a key map takes memory as its keys need it, and forgets none when it grows', () => {
  const KEY_COUNT = 5000;
  const keyOf = (index: number) => Buffer.from(String(index).padEnd(1000));
  const before = process.memoryUsage().arrayBuffers;
  const keys = new KeyMap(KEY_COUNT, 128 * MIB, SEED);
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(MIB);
  for (let index = 0; index < KEY_COUNT; index++) {
    keys.enqueue(keyOf(index), 0, 1000, index);
    expect(keys.putQueued(keyOf(index))).toBe(-1);
  }
  for (let index = 0; index <= KEY_COUNT; index++) expect(keys.has(keyOf(index), 0, 1000)).toBe(index < KEY_COUNT);
});
