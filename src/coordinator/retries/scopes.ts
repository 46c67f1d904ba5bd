// What operators do to failed records: choosing them, redriving them and skipping them.
import { placeOf } from '../groups/pending-offsets.js';
import type { GroupKey } from '../groups/records.js';
import type { RetryContext } from './context.js';
import type { Lane } from './lane.js';
import type { Entry } from './queue.js';
import type { Redrive, RetryRecord, Scope } from './records.js';
import type { RetryStore } from './store.js';

/** Records by ascending offset. None of the lists is empty. */
export type Selection = Map<Lane, Entry[]>;

/** Whether the record is still there, and has not failed or been redriven since the scope was frozen. */
export function isInScope(lane: Lane, entry: Entry, scope: Scope, frozenAt: number): boolean {
  const { status } = entry;
  if (status === undefined || status.serial > frozenAt || lane.entries.get(entry.offset) !== entry) return false;
  if (status.state !== 'dead' && !(status.state === 'retrying' && scope.includesRetrying)) return false;
  return (scope.keyId ?? entry.keyId) === entry.keyId && (scope.errorClass ?? status.errorClass) === status.errorClass;
}

export function select(store: RetryStore, key: GroupKey, scope: Scope, frozenAt = Infinity): Selection {
  const selection: Selection = new Map();
  for (const lane of store.groups.get(key)?.lanes.values() ?? []) {
    const { topicId = lane.topicId, partitionIndex = lane.partitionIndex, offsets } = scope;
    if (topicId !== lane.topicId || partitionIndex !== lane.partitionIndex) continue;
    const candidates =
      offsets === undefined
        ? [...lane.dead, ...(scope.includesRetrying ? lane.retrying : [])]
        : [...new Set(offsets)].flatMap((offset) => lane.entries.get(offset) ?? []);
    const entries = candidates.filter((entry) => isInScope(lane, entry, scope, frozenAt));
    if (entries.length > 0)
      selection.set(
        lane,
        entries.sort((a, b) => a.offset - b.offset),
      );
  }
  return selection;
}

/** What a redrive has yet to do, wherever it was stopped. */
export function remainderOf(store: RetryStore, key: GroupKey, { scope, frozenAt, cursors }: Redrive): Selection {
  const selection = select(store, key, scope, frozenAt);
  for (const [lane, entries] of selection) {
    const cursor = cursors[placeOf(lane)] ?? -1;
    const rest = entries.filter(({ offset }) => offset > cursor);
    if (rest.length > 0) selection.set(lane, rest);
    else selection.delete(lane);
  }
  return selection;
}

/** Makes the record due now, with fresh bounds. It keeps its place in its queue, so its key is released in order. */
export function redriving(context: RetryContext, lane: Lane, entry: Entry): RetryRecord {
  const nowMs = context.wallMs();
  return lane.statusRecord(entry, {
    ...entry.status!,
    state: 'retrying',
    roundAttempts: 0,
    roundStartedAtMs: nowMs,
    dueAtMs: nowMs,
    serial: context.store.lastLogOffset + 1,
  });
}

/** A record that the group has yet to commit past would be read again, so it is remembered as skipped until then. */
export function skipping(lane: Lane, entry: Entry, committedOffset: number): Iterable<RetryRecord> {
  if (entry.offset < committedOffset) return lane.deletionsOf(entry);
  return [lane.statusRecord(entry, { ...entry.status!, state: 'skipped' })];
}
