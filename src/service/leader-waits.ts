import type { Membership } from '../control/membership.js';
import type { TopicRecord } from '../control/records.js';
import type { ClusterView, PartitionInfo, TopicInfo } from '../control/view.js';
import type { Clock } from '../platform/clock.js';

/** Long enough for an election. kafkajs fails a whole Metadata call if one partition has no leader. */
export const ELECTION_HOLD_MS = 1000;

/** Holds replies back while partitions are getting their leaders. */
export class LeaderWaits {
  /** When each partition that is without a leader stops holding up replies. */
  private readonly holdEndsMs = new WeakMap<PartitionInfo, number>();

  constructor(
    private readonly view: ClusterView,
    private readonly membership: Membership,
    private readonly clock: Clock,
  ) {
    view.subscribe(({ partitions }) => {
      for (const partition of partitions)
        if (this.holdEndsMs.has(partition) && this.isSettled(partition)) this.holdEndsMs.delete(partition);
    });
  }

  /** Waits for the first leaders of topics that have just been created. */
  async untilLed(records: readonly TopicRecord[], timeoutMs: number): Promise<void> {
    const partitions = records.flatMap(({ tenant, topicId }) => this.view.topicById(tenant, topicId)?.partitions ?? []);
    await this.untilSettled(partitions, timeoutMs);
  }

  /** Waits out elections. A partition delays replies only during its first second without a leader. */
  async untilElected(topics: readonly TopicInfo[]): Promise<void> {
    const nowMs = this.clock.monotonicMs();
    const electing: PartitionInfo[] = [];
    let waitEndsMs = nowMs;
    for (const partition of topics.flatMap((topic) => topic.partitions)) {
      if (this.isSettled(partition)) {
        this.holdEndsMs.delete(partition);
        continue;
      }
      const endsMs = this.holdEndsMs.get(partition) ?? nowMs + ELECTION_HOLD_MS;
      this.holdEndsMs.set(partition, endsMs);
      if (endsMs > nowMs) electing.push(partition);
      waitEndsMs = Math.max(waitEndsMs, endsMs);
    }
    await this.untilSettled(electing, waitEndsMs - nowMs);
  }

  /** Takes settled partitions off the list as it goes, so that each change of the view costs little. */
  private untilSettled(pending: PartitionInfo[], timeoutMs: number): Promise<boolean> {
    return this.view.until(() => {
      pending.length = pending.findLastIndex((partition) => !this.isSettled(partition)) + 1;
      return pending.length === 0;
    }, timeoutMs);
  }

  private isSettled(partition: PartitionInfo): boolean {
    return this.membership.leaderOf(partition) !== undefined || !this.view.holds(partition.topic);
  }
}
