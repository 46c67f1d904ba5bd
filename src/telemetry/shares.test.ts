import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withinShares } from './shares.js';

test('the limit is used and never passed, and no tenant gets less than an even share of it', () => {
  const tenants = fc.array(fc.constantFrom('a', 'a', 'a', 'b', 'c'), { maxLength: 60 });
  fc.assert(
    fc.property(tenants, fc.nat(60), (items, limit) => {
      const kept = withinShares(items, limit, (tenant) => tenant);
      expect(kept).toHaveLength(Math.min(limit, items.length));
      for (const tenant of items) {
        const countIn = (list: readonly string[]) => list.filter((each) => each === tenant).length;
        expect(countIn(kept)).toBeGreaterThanOrEqual(Math.min(countIn(items), Math.floor(limit / 3)));
      }
    }),
    { seed: 7 },
  );
});

test('an item that is too large is left out, and does not keep the later ones out', () => {
  expect(withinShares([3, 50, 4, 5], 10, () => 'a', Number)).toEqual([3, 4]);
});
