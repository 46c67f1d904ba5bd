import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Strangers } from './strangers.js';

test('a flood from one host displaces only its own connections, oldest first', () => {
  const property = fc.property(fc.array(fc.boolean(), { maxLength: 200, size: 'max' }), (fromFlooder) => {
    const strangers = new Strangers<number>();
    const others = new Set<number>();
    let lastEvicted = -1;
    for (const [member, isFlood] of fromFlooder.entries()) {
      const isOther = !isFlood && others.size < 4;
      if (isOther) others.add(member);
      strangers.add(member, isOther ? `host ${member % 2}` : 'flooder', member);
      if (strangers.size <= 8) continue;
      const evicted = strangers.mostExpendable()!;
      expect(others.has(evicted)).toBe(false);
      expect(evicted).toBeGreaterThan(lastEvicted);
      strangers.delete((lastEvicted = evicted));
    }
    expect([...strangers.arrivedBefore(Infinity)]).toEqual(expect.arrayContaining([...others]));
  });
  fc.assert(property, { seed: 1 });
});
