import { expect, test } from 'vitest';
import { defaultSettings } from '../../config/settings.js';
import { resolveTopicConfig } from '../../config/topic-config.js';
import { UNCOMPACTED } from '../../storage/compaction/progress.js';
import {
  cutAt,
  firstDisagreeing,
  type LocalFacts,
  type Manifest,
  nextStep,
  revised,
  startAfterStore,
} from './decisions.js';

/** One byte for each offset, and each segment as old as its end. */
function spansOf(cuts: readonly number[]) {
  return cuts.slice(1).map((endOffset, at) => {
    const baseOffset = cuts[at]!;
    return { baseOffset, endOffset, dataBytes: endOffset - baseOffset, maxTimestamp: endOffset, writtenMs: endOffset };
  });
}

function remote(...cuts: number[]): Manifest {
  const segments = spansOf(cuts).map((span) => ({
    ...span,
    key: `at-${span.baseOffset}`,
    sizeBytes: span.dataBytes,
    epochs: [{ epoch: 0, offset: span.baseOffset }],
    markerCount: 0,
  }));
  return { segments, compaction: UNCOMPACTED };
}

/** Its last segment still grows. */
function local(cuts: number[], more: Partial<LocalFacts> = {}, markers = [{ epoch: 0, offset: 0 }]): LocalFacts {
  const segments = spansOf(cuts).map((span) => ({ ...span, serial: span.baseOffset, fileBytes: span.dataBytes }));
  const [startOffset, endOffset] = [cuts[0]!, cuts.at(-1)!];
  const state = { segments, markers, startOffset, firstOffset: startOffset, deletedOffset: 0 };
  return {
    state,
    commitOffset: endOffset,
    decidedOffset: endOffset,
    sealedOffset: cuts.at(-2)!,
    segmentBytes: 10,
    ...more,
  };
}

const step = (manifest: Manifest, facts: LocalFacts, config: Record<string, string> = {}) =>
  nextStep(manifest, facts, resolveTopicConfig({ 'remote.storage.enable': 'true', ...config }, defaultSettings()), 100);

test('a leader carries on from where the store ends, wherever its own segments do', () => {
  expect(step(remote(0, 15), local([0, 10, 20, 30]))).toEqual({ kind: 'upload', fromOffset: 15, toOffset: 20 });
  expect(step(remote(0, 25), local([0, 10, 20, 30]))).toBeUndefined();
});

test('an open transaction, or remote.log.copy.disable, holds uploads back', () => {
  expect(step(remote(0, 10), local([0, 10, 20, 30], { decidedOffset: 19 }))).toBeUndefined();
  expect(step(remote(0, 10), local([0, 10, 20, 30]), { 'remote.log.copy.disable': 'true' })).toBeUndefined();
});

test('only whole local segments that the store has are let go', () => {
  const eager = { 'local.retention.ms': '1' };
  expect(step(remote(0, 15), local([0, 10, 20, 30]), eager)).toEqual({ kind: 'trim', offset: 10 });
  expect(step(remote(0, 20), local([20, 30]), eager)).toEqual({ kind: 'upload', fromOffset: 20, toOffset: 30 });
});

test('retention.bytes counts each record once, in whichever tier', () => {
  expect(step(remote(0, 10, 25), local([10, 20, 30]), { 'retention.bytes': '21' })).toBeUndefined();
  expect(step(remote(0, 10, 25), local([10, 20, 30]), { 'retention.bytes': '20' })).toEqual({
    kind: 'expire',
    offset: 10,
  });
});

test('a log that is behind the store, or on a branch that never committed, begins anew where the store ends', () => {
  const marker = { epoch: 3, offset: 15 };
  const epochs = [[{ epoch: 0, offset: 0 }], [{ epoch: 0, offset: 10 }, marker], [{ epoch: 3, offset: 20 }]];
  const segments = remote(0, 10, 20, 30).segments.map((segment, at) => ({ ...segment, epochs: epochs[at]! }));
  const startOf = (epoch: number, offset: number) =>
    startAfterStore({ segments, compaction: UNCOMPACTED }, { epoch, offset });
  for (const start of [startOf(-1, 0), startOf(3, 29), startOf(0, 40)]) expect(start).toEqual({ marker, offset: 30 });
  for (const start of [startOf(3, 30), startOf(4, 30), startAfterStore(remote(0), { epoch: -1, offset: 0 })])
    expect(start).toBeUndefined();
});

test('after a loss the store gives up what the log lacks, and keeps what only it has', () => {
  let manifest = remote(0, 10, 20, 30);
  expect(firstDisagreeing(manifest, local([15, 30]))).toBeUndefined();
  expect(firstDisagreeing(manifest, local([15, 17]))?.key).toBe('at-10');
  const rewritten = local([15, 40], {}, [
    { epoch: 0, offset: 0 },
    { epoch: 1, offset: 17 },
  ]);
  expect(firstDisagreeing(manifest, rewritten)?.key).toBe('at-10');
  for (let revision; (revision = cutAt(manifest, 15)) !== undefined;) manifest = revised(manifest, revision);
  expect(manifest.segments.map(({ endOffset }) => endOffset)).toEqual([10, 15]);
  expect(firstDisagreeing(manifest, rewritten)).toBeUndefined();
});
