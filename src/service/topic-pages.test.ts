import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkCursor, type PageCursor, pageOf } from './topic-pages.js';

test('following the cursors gives every partition once, in order, in pages no larger than the limit', () => {
  const topics = fc.dictionary(fc.stringMatching(/^[a-cA.-]{1,3}$/), fc.nat(7));
  const property = fc.property(topics, fc.integer({ min: -1, max: 9 }), (counts, limit) => {
    const partitionsOf = (name: string, from: number, to: number) =>
      Array.from({ length: to - from }, (_, at) => `${name}/${from + at}`);
    const names = Object.keys(counts);
    const seen: string[] = [];
    let cursor: PageCursor | null = null;
    do {
      expect(checkCursor(names, cursor)).toBeUndefined();
      const page = pageOf([...names, ...names], (name) => counts[name]!, cursor, limit);
      const partitions = page.topics.flatMap(({ name, fromIndex, toIndex }) => partitionsOf(name, fromIndex, toIndex));
      expect(partitions.length).toBeLessThanOrEqual(Math.max(limit, 1));
      seen.push(...partitions);
      cursor = page.next;
    } while (cursor !== null);
    expect(seen).toEqual(names.sort().flatMap((name) => partitionsOf(name, 0, counts[name]!)));
  });
  fc.assert(property, { seed: 1 });
});

test('a cursor outside the request is refused', () => {
  expect(checkCursor(['a'], { topicName: 'b', partitionIndex: 0 })).toBeDefined();
  expect(checkCursor([], { topicName: 'b', partitionIndex: -1 })).toBeDefined();
});
