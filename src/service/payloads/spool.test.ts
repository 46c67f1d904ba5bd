import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { systemClock } from '../../platform/clock.js';
import { Watermark } from '../../storage/disk-space.js';
import { Budget } from './budget.js';
import { Pace } from './pace.js';
import { Spool } from './spool.js';

/** `disk` is what the file gives back, whatever it was given. */
async function spoolOf(chunks: readonly Buffer[]) {
  const disk = Buffer.concat(chunks);
  const file = {
    append: () => Promise.resolve(),
    read: (position: number, sizeBytes: number) => Promise.resolve(disk.subarray(position, position + sizeBytes)),
    close: () => Promise.resolve(),
  };
  const parts = {
    scratch: { open: () => Promise.resolve(file) },
    disk: new Budget(1e9, systemClock),
    pace: new Pace(systemClock),
    space: { watermark: Watermark.None, roomToCompactBytes: Infinity },
    clock: systemClock,
  };
  const spool = await Spool.open(parts, 'acme', disk.length, new AbortController().signal);
  for (const chunk of chunks) await spool.append(chunk);
  return { disk, source: spool.share(0).source };
}

test('a spool gives back what it was given, or fails if the disk has lost any of that', async () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 50_000 }), fc.constant(16_384)), { minLength: 1 });
  const property = fc.asyncProperty(sizes, fc.nat(), fc.nat(), fc.nat(), async (chunkSizes, a, b, c) => {
    const { disk, source } = await spoolOf(chunkSizes.map((sizeBytes) => randomBytes(sizeBytes)));
    const position = a % disk.length;
    const sizeBytes = 1 + (b % (disk.length - position));
    const read = await source.read(position, sizeBytes);
    expect(read.equals(disk.subarray(position, position + sizeBytes))).toBe(true);
    disk[position + (c % sizeBytes)]! ^= 1;
    await expect(source.read(position, sizeBytes)).rejects.toThrow('spool');
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
