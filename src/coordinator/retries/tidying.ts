// Deleting what has lost its purpose.
import type { ClusterView } from '../../control/view.js';
import type { GroupMachine } from '../groups/machine.js';
import type { RetryRecord } from './records.js';
import type { GroupRetries, Loss, RetryStore } from './store.js';

/** The retries of a deleted group or topic, and the skipped records that the group has committed past. */
export function* leftoversOf(
  store: RetryStore,
  { key, lanes }: GroupRetries,
  groups: GroupMachine,
  view: ClusterView,
): Generator<readonly [RetryRecord, Loss | undefined]> {
  if (groups.find(key) === undefined) {
    for (const record of store.deletionsOfGroup(key)) yield [record, 'group_deleted'];
    return;
  }
  for (const lane of lanes.values()) {
    // A view that lags has yet to hear of the topic.
    if (view.topicById(key.tenant, lane.topicId) === undefined && view.revision >= lane.topicRevision) {
      for (const record of lane.deletions()) yield [record, 'topic_deleted'];
      continue;
    }
    const committedOffset = groups.committedOffset(key, lane) ?? 0;
    for (const entry of lane.skipped)
      if (entry.offset < committedOffset) for (const record of lane.deletionsOf(entry)) yield [record, undefined];
  }
}
