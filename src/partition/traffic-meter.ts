import { Load } from '../control/placement.js';
import type { TrafficReport } from '../control/traffic-watch.js';
import type { Clock } from '../platform/clock.js';
import type { Partition } from './partition.js';

export const BUSIEST_COUNT = 128;

export type Metered = Pick<Partition, 'info' | 'committedBytes'> & { readonly leader: object | undefined };

/** Turns the byte counts that leaders keep for waiting fetches into rates, so it costs the data path nothing. */
export class TrafficMeter {
  private readonly lastBytes = new WeakMap<Metered, number>();
  private lastMs: number;

  constructor(
    private readonly partitions: ReadonlyMap<number, Metered>,
    private readonly clock: Clock,
  ) {
    this.lastMs = clock.monotonicMs();
  }

  report(): TrafficReport {
    const nowMs = this.clock.monotonicMs();
    const seconds = Math.max(nowMs - this.lastMs, 1) / 1000;
    this.lastMs = nowMs;
    const load = new Load();
    const rates: [logId: number, bytesPerSecond: number][] = [];
    let ledCount = 0;
    for (const partition of this.partitions.values()) {
      const { info, committedBytes, leader } = partition;
      if (leader !== undefined) ledCount++;
      const bytes = committedBytes - (this.lastBytes.get(partition) ?? 0);
      if (bytes === 0) continue;
      this.lastBytes.set(partition, committedBytes);
      const rate = Math.round(bytes / seconds);
      load.add(info.assignment.nodeIds, rate);
      rates.push([info.logId, rate]);
    }
    rates.sort((a, b) => b[1] - a[1]);
    const othersRate = rates.splice(BUSIEST_COUNT).reduce((sum, [, rate]) => sum + rate, 0);
    const others = Math.round(othersRate / Math.max(1, ledCount - rates.length));
    return { load: load.entries(), busiest: rates, others };
  }
}
