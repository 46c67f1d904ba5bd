import { expect, test } from 'vitest';
import { Chore } from './chore.js';
import { ManualClock } from './testing/manual-clock.js';

/** A chore whose runs last until the test ends them. */
function slowChore() {
  const clock = new ManualClock();
  const runs: (() => void)[] = [];
  const work = () => new Promise<void>((resolve) => runs.push(resolve));
  return { clock, runs, chore: new Chore(clock, 1000, work, (error) => expect.unreachable(String(error))) };
}

test('a hastened chore runs before its period, and once more if it is hastened while it runs', async () => {
  const { clock, runs, chore } = slowChore();
  chore.hasten();
  chore.hasten();
  await clock.advance(1);
  expect(runs).toHaveLength(1);

  chore.hasten();
  await clock.advance(1);
  expect(runs).toHaveLength(1);
  runs[0]!();
  await clock.advance(1);
  expect(runs).toHaveLength(2);
  runs[1]!();
  await clock.advance(1);
  expect(runs).toHaveLength(2);
});

test('a chore that has been stopped does not run, though it was hastened', async () => {
  const { clock, runs, chore } = slowChore();
  chore.hasten();
  chore.stop();
  await clock.advance(2000);
  expect(runs).toEqual([]);
});
