import { expect, test } from 'vitest';
import { Outages } from './outages.js';

test('an outage that lasts is told once, as is its end, and an election is not', () => {
  const outages = new Outages(10);
  const at = (nowMs: number, ...partitions: number[]) =>
    outages.update(
      partitions.map((partition) => ({ partition, code: 'LeaderNotAvailable' })),
      nowMs,
    );
  expect([at(0, 1, 2), at(9, 1)]).toEqual([[], []]);
  expect(at(10, 1, 2)).toEqual(['partition 1 cannot be read (LeaderNotAvailable); still trying']);
  expect(at(15, 1, 2)).toEqual([]);
  expect(at(30)).toEqual(['partition 1 can be read again']);
});
