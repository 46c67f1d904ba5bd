import type { Membership } from '../control/membership.js';
import type { NodeRecord, TopicRecord } from '../control/records.js';
import type { ClusterView, PartitionInfo, TopicInfo } from '../control/view.js';
import type { Clock } from '../platform/clock.js';
import { ElectionHolds, noneLeft } from './election-holds.js';

/** Waits for leaders before topics are described: kafkajs fails a whole Metadata call if one partition has none. */
export class LeaderWaits {
  private readonly holds: ElectionHolds;

  constructor(
    private readonly view: ClusterView,
    private readonly membership: Membership,
    clock: Clock,
  ) {
    this.holds = new ElectionHolds(clock);
  }

  /** Waits for the first leaders of the partitions that topics have just been given. */
  async untilLed(records: readonly TopicRecord[], timeoutMs: number): Promise<void> {
    const partitions = records.flatMap(
      ({ tenant, topicId, growths }) =>
        this.view.topicById(tenant, topicId)?.partitions.slice(growths?.at(-1)?.firstIndex) ?? [],
    );
    await this.view.until(noneLeft(partitions, this.isElecting), timeoutMs);
  }

  /** librdkafka asks as soon as a leader's connection breaks. Told of the same leader, it waits for a second. */
  doubts(leader: NodeRecord | undefined): boolean {
    return leader === undefined || !this.membership.hears(leader.nodeId);
  }

  untilElected(topics: readonly TopicInfo[]): Promise<void> {
    const partitions = topics.flatMap((topic) => topic.partitions);
    return this.holds.hold(partitions, this.isInDoubt, (isOver, timeoutMs) => this.view.until(isOver, timeoutMs));
  }

  private readonly isElecting = (partition: PartitionInfo): boolean =>
    this.membership.leaderOf(partition) === undefined && this.view.holds(partition.topic);

  private readonly isInDoubt = (partition: PartitionInfo): boolean =>
    this.doubts(this.membership.leaderOf(partition)) && this.view.holds(partition.topic);
}
