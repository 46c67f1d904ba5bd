// Handing waiting records out again, and settling them.
import { type RetryContext, type Site, STEP_RECORDS } from './context.js';
import type { Lane } from './lane.js';
import type { Entry } from './queue.js';
import type { RetryRecord } from './records.js';
import { isTooOld } from './rules.js';

/** A redelivery of which nothing is heard for this long goes out again. */
export const LEASE_MS = 30_000;

/** Shared by the partitions of one reply, and counted down. The last record may exceed the bytes. */
export interface Budget {
  recordCount: number;
  sizeBytes: number;
}

export interface Lending {
  /** By ascending offset. */
  readonly entries: Entry[];
  /** The last records of a released queue are among them. If no more are set aside meanwhile, its key flows again. */
  readonly isDraining: boolean;
  /** Of retries that have passed their age. */
  readonly records: RetryRecord[];
}

/**
 * Lends a member what is due. That is only records below its `position`: a member that has gone back to the committed
 * offset first repeats what precedes them. A retry goes alone, and the records behind it follow together once it is settled.
 */
export function lend(context: RetryContext, site: Site, memberId: string, position: number, budget: Budget): Lending {
  const { key, rules } = site;
  const lane = context.store.lane(key, site);
  const entries: Entry[] = [];
  const records: RetryRecord[] = [];
  let isDraining = false;
  if (lane === undefined || lane.debt !== undefined) return { entries, isDraining, records };
  const nowMs = context.wallMs();
  const hasRoom = (): boolean => budget.recordCount > 0 && budget.sizeBytes > 0;
  while (hasRoom()) {
    const queue = lane.nextReady(position, nowMs);
    if (queue === undefined) break;
    const head = queue.head!;
    if (head.status !== undefined && isTooOld(head.status, rules, nowMs)) {
      lane.reclaimQueue(queue);
      lane.unschedule(queue);
      records.push(lane.statusRecord(head, { ...head.status, state: 'dead', serial: context.store.lastLogOffset + 1 }));
      context.events.died(key, site, head.offset, 'age');
      budget.recordCount -= 1;
      continue;
    }
    let last = head;
    for (let entry: Entry | undefined = head; entry !== undefined; entry = entry.next) {
      const follows = head.status === undefined && entry.status === undefined && entry.offset < position;
      if (entry !== head && !(follows && hasRoom())) break;
      entries.push((last = entry));
      budget.recordCount -= 1;
      budget.sizeBytes -= entry.sizeBytes;
    }
    isDraining ||= head.status === undefined && last.next === undefined;
    lane.lend(queue, { memberId, endsAtMs: nowMs + LEASE_MS, throughOffset: last.offset });
  }
  context.events.count(key, 'redelivered', entries.length);
  return { entries: entries.sort((a, b) => a.offset - b.offset), isDraining, records };
}

/**
 * A commit of `offset` settles the record before it if the member was lent it, and those lent ahead of it in its queue.
 * They are added to `settled`, oldest first and for as long as a step has room.
 */
export function settleByCommit(lane: Lane, memberId: string, offset: number, settled: Map<Entry, Lane>): void {
  const entry = lane.entries.get(offset - 1);
  const lease = entry?.queue?.lease;
  if (entry === undefined || lease?.memberId !== memberId || entry.offset > lease.throughOffset) return;
  let first = entry;
  while (first.previous !== undefined && !settled.has(first.previous)) first = first.previous;
  for (let each = first; settled.size < STEP_RECORDS; each = each.next!) {
    settled.set(each, lane);
    if (each === entry) return;
  }
}

/**
 * The named records have succeeded. The owner needs no lease, so that a change of coordinator repeats nothing.
 * None is settled ahead of an earlier record of its queue.
 */
export function settledByName(lane: Lane, memberId: string, isOwner: boolean, offsets: readonly number[]): Set<Entry> {
  const settled = new Set<Entry>();
  for (const offset of offsets.toSorted((a, b) => a - b)) {
    const entry = lane.entries.get(offset);
    if (entry?.queue === undefined || entry.status?.state === 'dead') continue;
    const isNext = entry.previous === undefined || settled.has(entry.previous);
    if (isNext && (isOwner || entry.queue.lease?.memberId === memberId)) settled.add(entry);
  }
  return settled;
}
