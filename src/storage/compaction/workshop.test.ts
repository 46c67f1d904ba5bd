import { expect, test, vi } from 'vitest';
import { BATCH_HEADER_BYTES, Compression, stampBatch } from '../../../wire/batch.js';
import { loadCodecs } from '../../../wire/compression/index.js';
import { encodeBatch } from '../../../wire/records.js';
import { type Clock, systemClock } from '../../platform/clock.js';
import { PacedWorkshop, UncompactableError } from './workshop.js';

vi.mock('../../../wire/inflate/thread.js', () => ({ runOnThread: () => Promise.reject(new Error('out of memory')) }));

test('a failure of the codec thread stops one partition, and not the node', async () => {
  await loadCodecs();
  const value = Buffer.alloc(2 << 20);
  const batch = encodeBatch([{ key: null, value, timestampMs: 1 }], { compression: Compression.Gzip });
  const workshop = new PacedWorkshop(systemClock, Infinity, Infinity, () => false);
  await expect(workshop.inflate(batch)).rejects.toThrow(UncompactableError);
  await expect(workshop.deflate(batch.subarray(0, BATCH_HEADER_BYTES), value)).rejects.toThrow(UncompactableError);
});

test('a batch that is too large when compressed again is named, with the way out', async () => {
  await loadCodecs();
  const batch = encodeBatch([{ key: null, value: null, timestampMs: 1 }], { compression: Compression.Gzip });
  stampBatch(batch, 0, 42, 0);
  const workshop = new PacedWorkshop(systemClock, Infinity, BATCH_HEADER_BYTES, () => false);
  await expect(workshop.deflate(batch.subarray(0, BATCH_HEADER_BYTES), Buffer.alloc(10))).rejects.toThrow(
    /offset 42 .* memory\.budget\.bytes/,
  );
});

test.each([
  ['pays for all its bytes', Infinity, 4000],
  ['ends soon after the node has stopped', 600, 750],
])('a wait for the pace %s', async (_case, stopMs, expectedMs) => {
  let nowMs = 0;
  const clock: Clock = {
    ...systemClock,
    monotonicMs: () => nowMs,
    after(delayMs, run) {
      nowMs += delayMs;
      return systemClock.after(0, run);
    },
  };
  await new PacedWorkshop(clock, 1000, Infinity, () => nowMs >= stopMs).transferred(4000);
  expect(nowMs).toBe(expectedMs);
});
