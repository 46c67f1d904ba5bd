import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MemoryRing } from './memory-ring.js';

test('a position has its place in the ring, however many bytes came before it', () => {
  const ring = new MemoryRing(4096 * 777, 65_536);
  const { length } = ring.memory;
  const laps = fc.integer({ min: 1, max: 2 ** 31 });
  const within = fc.oneof(fc.constantFrom(0, 1, length - 1), fc.nat(length - 1));
  fc.assert(
    fc.property(laps, within, (lap, index) => {
      expect(ring.indexOf(lap * length + index)).toBe(index);
    }),
    { seed: 1 },
  );
});
