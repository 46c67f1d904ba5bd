import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Bag } from './bag.js';

test('a bag holds what a set would', () => {
  const property = fc.property(fc.array(fc.tuple(fc.boolean(), fc.nat(5)), { size: 'medium' }), (steps) => {
    const items = Array.from({ length: 6 }, (_, id) => ({ id, bagIndex: -1 }));
    const [bag, set] = [new Bag<(typeof items)[number]>(), new Set<(typeof items)[number]>()];
    for (const [isAdded, id] of steps) for (const each of [bag, set]) each[isAdded ? 'add' : 'delete'](items[id]!);
    expect(bag.snapshot().sort((a, b) => a.id - b.id)).toEqual(items.filter((item) => set.has(item)));
  });
  fc.assert(property, { seed: 1 });
});
