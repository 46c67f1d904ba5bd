import { expect, test } from 'vitest';
import type { Clock } from '../../platform/clock.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { LATENCY_TARGET_MS, Pace, TRANSFER_BYTES_PER_MS_MIN, TURN_BYTES } from './pace.js';

const TURN_MS = 0.25;
const FULL_BYTES_PER_MS = TURN_BYTES / TURN_MS;

/** Transfers that always have more, on an event loop whose turns take time. */
function rig(transferCount: number) {
  const time = new ManualClock();
  const clock: Clock = {
    monotonicMs: () => time.monotonicMs(),
    wallMs: () => time.wallMs(),
    after: (delayMs, run) => time.after(delayMs, run),
    every: (periodMs, run) => time.every(periodMs, run),
    defer: (run) => void time.after(TURN_MS, run),
  };
  const pace = new Pace(clock);
  const moved = Array<number>(transferCount).fill(0);
  const transfer = async (at: number): Promise<void> => {
    for (;;) await pace.step(TURN_BYTES).then(() => (moved[at]! += TURN_BYTES));
  };
  for (const at of moved.keys()) void transfer(at);
  /** The bytes a millisecond of each transfer. */
  return async (durationMs: number, latencyMs: number): Promise<number[]> => {
    moved.fill(0);
    for (let ms = 0; ms < durationMs; ms += 50) {
      pace.observe(latencyMs);
      await time.advance(50);
    }
    return moved.map((bytes) => bytes / durationMs);
  };
}

const sum = (rates: readonly number[]) => rates.reduce((total, rate) => total + rate, 0);

test('transfers share each turn, give way to slow produces down to their floor, and speed up again', async () => {
  const run = rig(20);
  expect(sum(await run(200, 0)) / FULL_BYTES_PER_MS).toBeCloseTo(1, 1);

  await run(1000, 2 * LATENCY_TARGET_MS);
  for (const rate of await run(1000, 2 * LATENCY_TARGET_MS)) expect(rate / TRANSFER_BYTES_PER_MS_MIN).toBeCloseTo(1, 1);

  await run(3000, 1);
  expect(sum(await run(200, 1))).toBeGreaterThan(1.5 * 20 * TRANSFER_BYTES_PER_MS_MIN);
});
