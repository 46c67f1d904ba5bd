import { MINUTE_MS } from '../../config/quantities.js';
import type { ClusterView } from '../../control/view.js';
import type { AnyGroup } from './any-group.js';
import { ConsumerGroup } from './consumer/group.js';
import { TURN_COST_MAX, type Work } from './consumer/pacer.js';
import type { GroupMap } from './group-map.js';
import type { GroupContext } from './group.js';
import { OffsetExpiry } from './offset-expiry.js';
import type { GroupStore } from './store.js';
import { fateOfTopic } from './topics.js';

/** Long enough for tools to show a group that has just stopped. */
export const EMPTY_GROUP_GRACE_MS = 600_000;
/** Of a step that may write a record. */
const STEP_COST = TURN_COST_MAX / 1000;

/** Every so often, drops expired offsets, those of deleted topics, and the groups that are left with nothing. */
export function startSweeping(
  groups: GroupMap<AnyGroup>,
  store: GroupStore,
  view: ClusterView,
  context: GroupContext,
): void {
  const { settings } = context;
  const intervalMs = settings['offsets.retention.check.interval.ms'];
  const retentionMs = settings['offsets.retention.minutes'] * MINUTE_MS;

  /** Each step writes one record at most. Requests run between steps, so each looks at the state afresh. */
  function* sweep(): Work {
    for (const group of groups.values()) {
      const { key } = group;
      const expiry = new OffsetExpiry(retentionMs);
      for (const [topicId, offsets] of store.get(key)?.offsets ?? []) {
        const known = view.topicById(key.tenant, topicId);
        if (group instanceof ConsumerGroup && known !== undefined) yield* group.members.interests.learn([known]);
        for (const [partitionIndex, offset] of offsets) {
          const current = groups.get(key);
          const topic = view.topicById(key.tenant, topicId);
          const isDeleted = fateOfTopic(view, key.tenant, topicId, offsets) === 'deleted';
          const hasExpired = current && topic && expiry.hasExpired(current, topic, offset);
          if (isDeleted || (hasExpired && !context.isWaiting(key, { topicId, partitionIndex }))) {
            context.write({ kind: 'offset', key, topicId, partitionIndex, value: null });
            context.events.offsetDropped(key, isDeleted ? 'topic_deleted' : 'expired');
          }
          yield STEP_COST;
        }
      }
      if (groups.get(key) === group && isAbandoned(group)) {
        groups.delete(key);
        if (store.get(key) !== undefined) group.dissolve();
      }
      yield STEP_COST;
    }
  }

  function isAbandoned(group: AnyGroup): boolean {
    const { key, state, changedAtMs } = group;
    const expectsMembers = 'pending' in group && group.pending.size > 0;
    if (state !== 'Empty' || expectsMembers || (store.get(key)?.offsets.size ?? 0) > 0) return false;
    if (context.isWaiting(key)) return false;
    return context.wallMs() - changedAtMs >= Math.min(EMPTY_GROUP_GRACE_MS, retentionMs);
  }

  function resumeAfter(delayMs: number, steps: Work): void {
    context.after(delayMs, () => {
      for (let cost = 0; cost < TURN_COST_MAX;) {
        const step = steps.next();
        if (step.done) return resumeAfter(intervalMs, sweep());
        cost += step.value;
      }
      resumeAfter(0, steps);
    });
  }

  resumeAfter(intervalMs, sweep());
}
