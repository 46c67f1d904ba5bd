import type { PartitionInfo } from '../control/view.js';
import type { Clock } from '../platform/clock.js';

/** An election takes far less. A request that waits it out spares the client a backoff, and kafkajs a rebalance. */
export const ELECTION_HOLD_MS = 500;
/** A held request also holds those behind it, so once waiting has not helped, it is not tried again for a while. */
const PAUSE_MS = 5000;

/** Decides whether a request waits for leaders to be elected, or is answered with what is known. */
export class ElectionHolds {
  /** The epoch in which each partition was waited for in vain. */
  private readonly givenUp = new WeakMap<PartitionInfo, number>();
  private pauseEndsMs = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** `until` resolves to whether `isOver` became true in time. */
  async hold(
    partitions: readonly PartitionInfo[],
    isElecting: (partition: PartitionInfo) => boolean,
    until: (isOver: () => boolean, timeoutMs: number) => Promise<boolean>,
  ): Promise<void> {
    if (this.clock.monotonicMs() < this.pauseEndsMs) return;
    const pending = partitions.filter(
      (partition) => isElecting(partition) && this.givenUp.get(partition) !== partition.assignment.epoch,
    );
    if (await until(noneLeft(pending, isElecting), ELECTION_HOLD_MS)) return;
    this.pauseEndsMs = this.clock.monotonicMs() + PAUSE_MS;
    for (const partition of pending.filter(isElecting)) this.givenUp.set(partition, partition.assignment.epoch);
  }
}

/** A condition that shortens the list as it goes, so that looking often costs little. */
export function noneLeft(pending: PartitionInfo[], isElecting: (partition: PartitionInfo) => boolean): () => boolean {
  return () => (pending.length = pending.findLastIndex(isElecting) + 1) === 0;
}
