import { expect, test } from 'vitest';
import { seekBothTiers } from './offsets.js';

test.each([5, 'latestTimestamp'])('a search for %s finds what first left for the store meanwhile', async (target) => {
  const stored = { offset: 3, timestampMs: 7 };
  const state = { segments: [], flushedOffset: 0, startOffset: 0, firstOffset: 0, deletedOffset: 0 };
  const read = () => {
    state.startOffset = state.firstOffset = 10;
    return Promise.resolve({ chunks: [], endOffset: 1 });
  };
  const remote = { load: () => Promise.resolve(), seek: () => Promise.resolve(stored) };
  const { found } = await seekBothTiers({ config: { isTiered: true }, log: { state, read }, remote }, target, 10);
  expect(found).toBe(stored);
});
