import { expect, test } from 'vitest';
import type { PartitionInfo } from '../control/view.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { initialAssignment } from '../replication/assignment.js';
import { BUSIEST_COUNT, TrafficMeter } from './traffic-meter.js';

test('a report names the busiest partitions since the last, and sums up all of them', async () => {
  const clock = new ManualClock();
  const partitions = Array.from({ length: BUSIEST_COUNT + 4 }, (_, logId) => ({
    info: { logId, assignment: initialAssignment([7, 8]) } as PartitionInfo,
    committedBytes: 5000,
    leader: {},
  }));
  const meter = new TrafficMeter(new Map(partitions.entries()), clock);
  meter.report();
  for (const partition of partitions.slice(2)) partition.committedBytes += 200;
  partitions.at(-1)!.committedBytes += 1800;
  await clock.advance(2000);

  const { load, busiest, others } = meter.report();
  const total = (BUSIEST_COUNT + 1) * 100 + 1000;
  expect(load).toEqual([
    [7, total, total],
    [8, total, 0],
  ]);
  expect([busiest.length, busiest[0], others]).toEqual([BUSIEST_COUNT, [BUSIEST_COUNT + 3, 1000], 50]);
  expect(meter.report()).toEqual({ load: [], busiest: [], others: 0 });
});
