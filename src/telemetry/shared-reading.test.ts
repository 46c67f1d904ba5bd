import { expect, test } from 'vitest';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { SharedReading } from './shared-reading.js';

test('a slow reading holds no scrape up: the last one stands in until it is too old', async () => {
  const clock = new ManualClock();
  const answers: ((value: string) => void)[] = [];
  const reading = new SharedReading(clock, 'nothing', () => new Promise<string>((resolve) => answers.push(resolve)));
  const together = [reading.take(), reading.take()];
  answers[0]!('first');
  expect(await Promise.all(together)).toEqual(['first', 'first']);

  const slow = reading.take();
  await clock.advance(500);
  expect([await slow, await reading.take(), answers.length]).toEqual(['first', 'first', 2]);
  await clock.advance(300_000);
  expect(await reading.take()).toBe('nothing');

  answers[1]!('second');
  await clock.settle();
  const next = reading.take();
  await clock.advance(500);
  expect(await next).toBe('second');
});
