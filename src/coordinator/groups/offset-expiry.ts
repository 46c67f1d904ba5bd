import type { TopicInfo } from '../../control/view.js';
import type { AnyGroup } from './any-group.js';
import type { StoredOffset } from './records.js';

/** Judges the offsets of one group. It goes by stored Unix times, so a new coordinator comes to the same verdict. */
export class OffsetExpiry {
  /** Reading subscriptions takes time, so it is done once for each generation that is met. */
  private known: { group: AnyGroup; generationId: number; isSubscribed: (topic: TopicInfo) => boolean } | undefined;

  constructor(private readonly retentionMs: number) {}

  hasExpired(group: AnyGroup, topic: TopicInfo, { committedAtMs }: StoredOffset): boolean {
    const cutoffMs = group.context.wallMs() - this.retentionMs;
    if (committedAtMs > cutoffMs) return false;
    if (group.state === 'Empty') return group.changedAtMs <= cutoffMs;
    // In a rebalance, the topic's reader may be on its way back.
    if (group.state !== 'Stable') return false;
    const generationId = 'epoch' in group ? group.epoch : group.generationId;
    if (this.known?.group !== group || this.known.generationId !== generationId) {
      this.known = { group, generationId, isSubscribed: group.subscriptionTest() };
    }
    return !this.known.isSubscribed(topic);
  }
}
