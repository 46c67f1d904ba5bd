import { expect, test } from 'vitest';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { Budget, CLIENT_BYTES_PER_SECOND_MIN, CLIENT_LAG_MS_MAX, type Lease } from './budget.js';

const NEVER = new AbortController().signal;
const FOR_EVER = new Promise<void>(() => undefined);

function rig() {
  const clock = new ManualClock();
  const budget = new Budget(100, clock);
  const admitted: string[] = [];
  const take = async (tenant: string, sizeBytes: number, signal = NEVER): Promise<Lease> => {
    const lease = await budget.take(tenant, sizeBytes, signal);
    admitted.push(`${tenant} ${sizeBytes}`);
    lease.evict = () => lease.release();
    return lease;
  };
  return { clock, budget, admitted, take };
}

test('the tenant that holds least is next, and a small request does not overtake it', async () => {
  const { budget, admitted, take } = rig();
  const [first, second] = [await take('greedy', 50), await take('greedy', 40)];
  const waiting = [take('greedy', 20), take('modest', 60), take('greedy', 5)];
  second.release();
  expect(budget.usedBytes).toBe(50);
  first.release();
  await Promise.all(waiting);
  expect(admitted.slice(2).sort()).toEqual(['greedy 20', 'greedy 5', 'modest 60']);
  expect(budget.usedBytes).toBe(85);
});

test('one that gives up lets the next in, and one above the whole budget goes alone', async () => {
  const { budget, take } = rig();
  const held = await take('a', 10);
  const patience = new AbortController();
  const [large, small] = [take('b', 500, patience.signal), take('b', 10)];
  patience.abort(new Error('too long'));
  await expect(large).rejects.toThrow('too long');
  (await small).release();
  held.release();
  await take('b', 500);
  expect(budget.usedBytes).toBe(100);
});

test('a stalled client keeps its share until someone needs it, and one that waits for the store keeps it', async () => {
  const { clock, budget, take } = rig();
  const [stalled, busy] = [await take('a', 50), await take('a', 50)];
  void stalled.awaitClient(FOR_EVER);
  await clock.advance(10 * CLIENT_LAG_MS_MAX);
  expect(budget.usedBytes).toBe(100);

  const waiting = take('b', 50);
  await clock.advance(1000);
  await waiting;
  expect([stalled.sizeBytes, busy.sizeBytes]).toEqual([0, 50]);
});

test.each([
  [CLIENT_BYTES_PER_SECOND_MIN, false],
  [CLIENT_BYTES_PER_SECOND_MIN / 10, true],
])('a client that moves %d bytes a second is slow: %s', async (bytesPerSecond, isSlow) => {
  const { clock, take } = rig();
  const lease = await take('a', 1);
  for (let second = 0; second < 10; second++) {
    await lease.awaitClient(Promise.resolve().then(() => clock.advance(1000)));
    lease.moved(bytesPerSecond);
  }
  expect(lease.isSlow).toBe(isSlow);
});
