import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ChurnMap } from './churn.js';

test('it holds what a Map does, in the same order, across its copies', () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(60)), { maxLength: 500, size: 'max' });
  const property = fc.property(steps, (changes) => {
    const [churn, model] = [new ChurnMap<number, number>(), new Map<number, number>()];
    for (const [at, [isAdded, key]] of changes.entries()) {
      if (isAdded) for (const map of [churn, model]) map.set(key, at);
      else expect(churn.delete(key)).toBe(model.delete(key));
    }
    expect([...churn.entries()]).toEqual([...model]);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
