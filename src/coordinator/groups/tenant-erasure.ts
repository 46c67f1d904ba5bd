// Erasing a group whatever state it is in, because its tenant is being deleted.
import type { AnyGroup } from './any-group.js';
import { Group } from './group.js';
import type { GroupRecord } from './records.js';
import type { StoredGroup } from './store.js';

/** Stops the group's timers and answers whoever waits on it. What this writes is the caller's to discard. */
export function disband(group: AnyGroup): void {
  if (group instanceof Group) for (const member of group.members) group.remove(member);
  else for (const member of group.members) group.remove(member);
  group.dissolve();
}

/** The headers come first. Without one, a coordinator that takes over half way loads no members. */
export function* deletionsOf(stored: StoredGroup): Generator<GroupRecord> {
  const { key } = stored;
  if (stored.header !== null) yield { kind: 'header', key, value: null };
  if (stored.consumerHeader !== null) yield { kind: 'consumerHeader', key, value: null };
  for (const memberId of stored.members.keys()) yield { kind: 'member', key, memberId, value: null };
  for (const memberId of stored.assignments.keys()) yield { kind: 'assignment', key, memberId, value: null };
  for (const memberId of stored.consumers.keys()) yield { kind: 'consumer', key, memberId, value: null };
  for (const memberId of stored.holdings.keys()) yield { kind: 'holding', key, memberId, value: null };
  for (const [topicId, offsets] of stored.offsets)
    for (const partitionIndex of offsets.keys()) yield { kind: 'offset', key, topicId, partitionIndex, value: null };
}
