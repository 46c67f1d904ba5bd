import { expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { InternalLeadership } from './internal-leadership.js';

// A coordinator takes false to mean that its records are lost, and would go on counting them as uncommitted.
test.each([
  { event: 'the quorum returns', change: ({ leader }) => (leader.hasQuorum = true), outcome: true },
  { event: 'the epoch ends', change: (partition) => (partition.leader = undefined), outcome: false },
])('a confirmation without a quorum waits until $event', async ({ change, outcome }) => {
  const clock = new ManualClock();
  const leader = { epoch: 1, hasQuorum: false, confirm: () => Promise.resolve(leader.hasQuorum) };
  const partition = {
    leader,
    log: { state: { endOffset: 0 } },
    awaitCommit: (waiter) => waiter.settle(ErrorCode.None),
  };
  const outcomes = [];
  void new InternalLeadership(partition, leader, { clock }).confirmed().then((confirmed) => outcomes.push(confirmed));

  await clock.advance(1000);
  expect(outcomes).toEqual([]);
  change(partition);
  await clock.advance(1000);
  expect(outcomes).toEqual([outcome]);
});
