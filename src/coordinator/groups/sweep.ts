import type { ClusterView } from '../../control/view.js';
import type { GroupMap } from './group-map.js';
import type { Group, GroupContext } from './group.js';
import type { GroupStore } from './store.js';
import { fateOfTopic } from './topics.js';

export const SWEEP_INTERVAL_MS = 60_000;
/** Long enough for tools to show a group that has just stopped. */
export const EMPTY_GROUP_GRACE_MS = 600_000;
const STEPS_PER_TURN = 1000;

/** Every so often, drops the offsets of deleted topics and the groups that are left with nothing. */
export function startSweeping(
  groups: GroupMap<Group>,
  store: GroupStore,
  view: ClusterView,
  context: GroupContext,
): void {
  /** Each step writes one record at most. */
  function* sweep(): Generator<void> {
    for (const group of groups.values()) {
      const { key } = group;
      for (const [topicId, offsets] of store.get(key)?.offsets ?? []) {
        const isDeleted = fateOfTopic(view, key.tenant, topicId, offsets) === 'deleted';
        for (const partitionIndex of isDeleted ? offsets.keys() : []) {
          context.write({ kind: 'offset', key, topicId, partitionIndex, value: null });
          context.events.offsetDropped(key);
          yield;
        }
        yield;
      }
      if (isAbandoned(group)) {
        groups.delete(key);
        if (store.get(key) !== undefined) context.write({ kind: 'header', key, value: null });
      }
      yield;
    }
  }

  function isAbandoned({ key, state, pending, emptySinceMs }: Group): boolean {
    if (state !== 'Empty' || pending.size > 0 || (store.get(key)?.offsets.size ?? 0) > 0) return false;
    return context.nowMs() - emptySinceMs >= EMPTY_GROUP_GRACE_MS;
  }

  function resumeAfter(delayMs: number, steps: Generator<void>): void {
    context.after(delayMs, () => {
      for (let count = 0; count < STEPS_PER_TURN; count++) {
        if (steps.next().done) return resumeAfter(SWEEP_INTERVAL_MS, sweep());
      }
      resumeAfter(0, steps);
    });
  }

  resumeAfter(SWEEP_INTERVAL_MS, sweep());
}
