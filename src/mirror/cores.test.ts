import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { BATCH_HEADER_BYTES, batchBaseOffset, batchEndOffset, BatchField, stampBatch } from '../../wire/batch.js';
import { checkBatch } from '../../wire/batch-check.js';
import { encodeBatch, splitBatches } from '../../wire/records.js';
import { batchAt, edited, RULES } from '../../wire/testing/batches.js';
import { emptyBatch } from '../../wire/thinned-batch.js';
import { encodeMarker } from '../../wire/transaction-marker.js';
import { mirroredConfig } from '../config/mirrored-config.js';
import { defaultSettings } from '../config/settings.js';
import { checkTopicOverrides } from '../config/topic-config.js';
import { epochFloorAbove } from '../control/mirror-records.js';
import { agree, findRun, gapOf, sourceMarkerOf } from './batches.js';
import { Allowance } from './pace.js';
import { Risk } from './risk.js';
import { selectTopics, type NamedTopic } from './source/topics.js';

const SETTINGS = defaultSettings();

const SEED = { seed: 10, numRuns: 300 };

function placed(batch: Buffer, offset: number): Buffer {
  stampBatch(batch, 0, offset, 0);
  return batch;
}

/** Batches with holes between them. */
const logs = fc
  .array(fc.tuple(fc.nat(3), fc.integer({ min: 1, max: 4 })), { minLength: 1, maxLength: 8 })
  .map((steps) => {
    let offset = 0;
    return steps.map(([hole, count]) => {
      const batch = placed(batchAt(Array.from({ length: count }, () => 1000)), offset + hole);
      offset += hole + count;
      return batch;
    });
  });

describe("a source's batches", () => {
  it('are found whole from any offset, wherever the reply is cut', () => {
    const property = fc.property(logs, fc.nat(30), fc.nat(1000), (batches, fromOffset, cut) => {
      let sizeBytes = 0;
      const expected = batches.filter(
        (batch) => (sizeBytes += batch.length) <= cut && batchEndOffset(batch, 0) > fromOffset,
      );
      const run = findRun(Buffer.concat(batches).subarray(0, cut), fromOffset);
      const endOffset = expected.length === 0 ? undefined : batchEndOffset(expected.at(-1)!, 0);
      expect(run).toEqual({ batches: Buffer.concat(expected), endOffset, flaw: undefined });
    });
    fc.assert(property, SEED);
  });

  it('ascend whatever damage they have, and nothing that reads them throws', () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
    let flawCount = 0;
    const property = fc.property(logs, damage, (batches, changes) => {
      const bytes = Buffer.concat(batches);
      for (const [at, value] of changes) bytes[at % bytes.length] = value;
      const run = findRun(bytes, 0);
      if (run.flaw !== undefined) flawCount++;
      let offset = 0;
      for (const batch of splitBatches(run.batches)) {
        expect(batchBaseOffset(batch, 0)).toBeGreaterThanOrEqual(offset);
        expect((offset = batchEndOffset(batch, 0))).toBeGreaterThan(batchBaseOffset(batch, 0));
        sourceMarkerOf(batch);
        agree(batches[0]!, batch);
      }
    });
    fc.assert(property, SEED);
    expect(flawCount).toBeGreaterThan(10);
  });

  it('may be thinned and keep a wrong max timestamp, but may not hold an offset beyond their last', () => {
    const rules = { ...RULES, isCopy: true };
    const withLastDelta = (delta: number) =>
      edited(placed(batchAt([1, 2, 3]), 70), (batch) => {
        batch.writeInt32BE(delta, BatchField.LastOffsetDelta);
        batch.writeInt32BE(9, BatchField.MaxTimestamp + 4);
      });
    const thinned = withLastDelta(5);
    expect(checkBatch(thinned, rules)).toBeUndefined();
    expect(thinned).toEqual(withLastDelta(5));
    expect(checkBatch(thinned, RULES)).toHaveProperty('errorCode');
    expect(checkBatch(withLastDelta(1), rules)).toHaveProperty('errorCode');
  });

  it('agree with the copy after compaction on either side, but not once they hold something else', () => {
    const batch = (text: string, offset = 5, count = 2) =>
      placed(
        encodeBatch(Array.from({ length: count }, () => ({ key: null, value: Buffer.from(text), timestampMs: 1 }))),
        offset,
      );
    const emptied = edited(batch('a').subarray(0, BATCH_HEADER_BYTES), emptyBatch);
    const marker = (isCommit: boolean, serial: number) =>
      placed(
        encodeMarker({ isCommit, serial, coordinatorEpoch: 1, producerId: 4, producerEpoch: 0 }, serial, [], 1),
        6,
      );
    for (const theirs of [batch('a'), emptied, gapOf(6, 20), batch('b', 7)])
      expect(agree(batch('a'), theirs)).toBe(true);
    for (const theirs of [batch('b'), batch('a', 6, 1), batch('a', 5, 3), marker(true, 0)])
      expect(agree(batch('a'), theirs)).toBe(false);
    expect(agree(emptied, batch('a'))).toBe(true);
    expect([agree(marker(true, 0), marker(true, 9)), agree(marker(true, 0), marker(false, 0))]).toEqual([true, false]);
  });
});

it('the time at risk is never less than the age of the oldest record that is missing', () => {
  const steps = fc.array(fc.tuple(fc.integer({ min: 1, max: 5000 }), fc.nat(5), fc.nat(4)), {
    maxLength: 300,
    size: 'max',
  });
  const property = fc.property(steps, (script) => {
    const risk = new Risk(0);
    const writtenMs: number[] = [];
    let [nowMs, copiedCount] = [0, 0];
    for (const [elapsedMs, written, copied] of script) {
      for (let count = 0; count < written; count++) writtenMs.push(nowMs + 1);
      risk.heard((nowMs += elapsedMs), writtenMs.length, copiedCount);
      copiedCount = Math.min(copiedCount + copied, writtenMs.length);
      const { recordsAtRisk, secondsAtRisk } = risk.figures(nowMs, copiedCount);
      expect(recordsAtRisk).toBe(writtenMs.length - copiedCount);
      if (recordsAtRisk === 0) expect(secondsAtRisk).toBe(0);
      else expect(secondsAtRisk).toBeGreaterThanOrEqual((nowMs - writtenMs[copiedCount]!) / 1000);
    }
    expect(risk.figures(nowMs + 60_000, copiedCount).secondsAtRisk).toBeGreaterThanOrEqual(60);
  });
  fc.assert(property, { ...SEED, numRuns: 40 });
});

it('any number of fetchers together keep to the rate, and use all of it', () => {
  const property = fc.property(
    fc.array(fc.integer({ min: 100, max: 5000 }), { minLength: 1, maxLength: 9 }),
    (sizes) => {
      const allowance = new Allowance(10_000);
      const dueMs = sizes.map(() => 0);
      let takenBytes = 0;
      for (let nowMs = 0; nowMs < 20_000; nowMs = Math.min(...dueMs)) {
        const at = dueMs.indexOf(nowMs);
        takenBytes += sizes[at]!;
        dueMs[at] = nowMs + allowance.spend(sizes[at]!, nowMs);
      }
      expect(takenBytes).toBeGreaterThanOrEqual(200_000);
      expect(takenBytes).toBeLessThanOrEqual(202_500 + sizes.reduce((sum, size) => sum + size));
    },
  );
  fc.assert(property, { ...SEED, numRuns: 50 });
});

it("a copy's epochs leave the source a million elections", () => {
  fc.assert(
    fc.property(fc.integer({ min: -1, max: 2e9 }), (epoch) => epochFloorAbove(epoch) > epoch + 1e6),
    SEED,
  );
});

it('a pattern matches whole names, and never an internal topic', () => {
  const topics = ['a', 'ab', 'b', '__a', 'marked'].map(
    (name) => ({ name, isInternal: name === 'marked' }) as NamedTopic,
  );
  const selected = (pattern: string) => selectTopics(topics, pattern).map(({ name }) => name);
  expect([selected('a|b'), selected('.*')]).toEqual([
    ['a', 'b'],
    ['a', 'ab', 'b'],
  ]);
  expect(() => selected('a)|(b')).toThrow(SyntaxError);
});

describe("a copy's config", () => {
  const entry = (name: string, value: string, isOwn = false) => ({ name, value, isOwn, isBuiltIn: !isOwn });

  it("pins the source's effective retention, keeps this cluster's own choices, and names what is lost", () => {
    const source = [
      entry('retention.ms', '604800000'),
      entry('retention.bytes', '-1'),
      entry('segment.bytes', '1073741824'),
      entry('max.message.bytes', String(SETTINGS['message.max.bytes'])),
      entry('min.insync.replicas', '3', true),
      entry('compression.type', 'lz4', true),
      entry('unclean.leader.election.enable', 'true', true),
      entry('vendor.option', 'on', true),
    ];
    const { config, losses } = mirroredConfig(source, SETTINGS, { 'local.retention.ms': '5', 'segment.ms': '9' });
    expect(config).toEqual({
      'retention.ms': '604800000',
      'retention.bytes': '-1',
      'compression.type': 'lz4',
      'local.retention.ms': '5',
    });
    expect(losses.map(({ name }) => name)).toEqual(['unclean.leader.election.enable', 'vendor.option']);
  });

  it('is valid whatever the source says, and settles after one round', () => {
    const name = fc.constantFrom(
      ...'retention.ms local.retention.ms remote.storage.enable cleanup.policy max.message.bytes'.split(' '),
      ...'min.compaction.lag.ms max.compaction.lag.ms key.routing __proto__'.split(' '),
    );
    const value = fc.constantFrom('-1', '5', '1000', '2147483647', 'true', 'compact', 'delete', 'stable', '');
    const sources = fc.uniqueArray(fc.tuple(name, value, fc.boolean()), { selector: ([key]) => key });
    const property = fc.property(sources, (entries) => {
      const source = entries.map((fields) => entry(...fields));
      const { config } = mirroredConfig(source, SETTINGS);
      checkTopicOverrides(config, SETTINGS);
      expect(mirroredConfig(source, SETTINGS, config).config).toEqual(config);
    });
    fc.assert(property, SEED);
  });
});
