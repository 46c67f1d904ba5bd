import type { GroupKey } from '../groups/records.js';
import { Heap } from './heap.js';
import { KeyFilter } from './key-filter.js';
import { Entry, type Lease, Queue } from './queue.js';
import type { Debt, Place, RetryRecord, Status, Waiting } from './records.js';

/** Queues whose time has come, in one call. */
const WAKINGS_MAX = 2000;

/** What waits in one partition for one group, indexed so that no question about one record visits the others. */
export class Lane implements Place {
  readonly topicId: string;
  readonly partitionIndex: number;
  readonly entries = new Map<number, Entry>();
  readonly pausedKeys = new Map<string, Queue>();
  readonly keyFilter = new KeyFilter(this.pausedKeys);
  /** Under `pause-partition`. */
  whole: Queue | undefined;
  readonly retrying = new Set<Entry>();
  readonly dead = new Set<Entry>();
  readonly skipped = new Set<Entry>();
  readonly unpublished = new Set<Entry>();
  /** Some part of their bodies has yet to be written. */
  readonly uncopied = new Set<Entry>();
  /** By member id. No set is empty. */
  readonly leased = new Map<string, Set<Queue>>();
  debt: Debt | undefined;
  sizeBytes = 0;
  /** The highest offset that has waited here. */
  lastOffset = -1;
  topicRevision = 0;
  /** By the time of a retry, or of the end of a lease. A queue behind a dead letter is in neither heap. */
  private readonly sleeping = new Heap<Queue>();
  /** By the offset of the first record. */
  private readonly ready = new Heap<Queue>();

  constructor(
    readonly key: GroupKey,
    { topicId, partitionIndex }: Place,
  ) {
    this.topicId = topicId;
    this.partitionIndex = partitionIndex;
  }

  get waitingCount(): number {
    return this.entries.size - this.skipped.size;
  }

  /** The queue that a record belongs in, if one exists. */
  queueFor(keyId: string | null): Queue | undefined {
    return (keyId === null ? undefined : this.pausedKeys.get(keyId)) ?? this.whole;
  }

  /** The queue whose turn it is, among those that start below `position`. */
  nextReady(position: number, nowMs: number): Queue | undefined {
    const { sleeping, ready } = this;
    for (let count = 0; count < WAKINGS_MAX && sleeping.first !== undefined && sleeping.first.rank <= nowMs; count++) {
      const queue = sleeping.first;
      sleeping.delete(queue);
      ready.add(queue, queue.head!.offset);
    }
    return ready.first !== undefined && ready.first.rank < position ? ready.first : undefined;
  }

  /** When `nextReady` will have something, in Unix time. */
  dueAtMs(position: number): number {
    return (this.ready.first?.rank ?? Infinity) < position ? 0 : (this.sleeping.first?.rank ?? Infinity);
  }

  /** The lowest offset that is due, wherever the member reads. */
  get firstReadyOffset(): number {
    return this.ready.first?.rank ?? Infinity;
  }

  lend(queue: Queue, lease: Lease): void {
    this.endLease(queue);
    queue.lease = lease;
    this.leased.set(lease.memberId, (this.leased.get(lease.memberId) ?? new Set<Queue>()).add(queue));
    this.schedule(queue);
  }

  /** Makes all that the member holds due again. */
  reclaim(memberId: string): void {
    for (const queue of this.leased.get(memberId) ?? []) this.reclaimQueue(queue);
  }

  reclaimQueue(queue: Queue): void {
    this.endLease(queue);
    this.schedule(queue);
  }

  /** Keeps a queue from going out until its next change. */
  unschedule(queue: Queue): void {
    this.sleeping.delete(queue);
    this.ready.delete(queue);
  }

  replay(record: Exclude<RetryRecord, { kind: 'redrive' }>, logOffset: number): void {
    if (record.kind === 'debt') {
      this.debt = record.value ?? undefined;
      return;
    }
    const entry = this.entries.get(record.offset);
    if (record.kind === 'waiting') {
      if (entry !== undefined) this.remove(entry);
      if (record.value !== null) this.add(record.offset, logOffset, record.value);
      return;
    }
    // A body is written first. Without one, compaction has taken it during the load, and this record's end follows.
    if (entry === undefined) return;
    if (record.kind === 'history') entry.historyAt = record.value === null ? -1 : logOffset;
    else if (record.kind === 'part') this.setPart(entry, record.index, record.value === null ? -1 : logOffset);
    else this.setStatus(entry, record.value ?? undefined);
  }

  /** The records that end an entry. Its body goes last, so that stopping half way leaves no orphan. */
  *deletionsOf({ offset, status, historyAt, partsAt }: Entry): Generator<RetryRecord> {
    const { key, topicId, partitionIndex } = this;
    if (historyAt >= 0) yield { kind: 'history', key, topicId, partitionIndex, offset, value: null };
    if (status !== undefined) yield { kind: 'status', key, topicId, partitionIndex, offset, value: null };
    for (const [index, partAt] of partsAt?.entries() ?? [])
      if (partAt >= 0) yield { kind: 'part', key, topicId, partitionIndex, offset, index, value: null };
    yield { kind: 'waiting', key, topicId, partitionIndex, offset, value: null };
  }

  *deletions(): Generator<RetryRecord> {
    if (this.debt !== undefined) yield this.debtRecord(null);
    for (const entry of this.entries.values()) yield* this.deletionsOf(entry);
  }

  statusRecord({ offset }: Entry, value: Status): RetryRecord {
    return { kind: 'status', key: this.key, topicId: this.topicId, partitionIndex: this.partitionIndex, offset, value };
  }

  debtRecord(value: Debt | null): RetryRecord {
    return { kind: 'debt', key: this.key, topicId: this.topicId, partitionIndex: this.partitionIndex, value };
  }

  private add(offset: number, bodyAt: number, waiting: Waiting): void {
    const { order, keyId } = waiting;
    const entry = new Entry(offset, bodyAt, waiting);
    this.entries.set(offset, entry);
    if (entry.partsAt !== undefined) this.uncopied.add(entry);
    this.sizeBytes += entry.sizeBytes;
    this.lastOffset = Math.max(this.lastOffset, offset);
    this.topicRevision = Math.max(this.topicRevision, waiting.topicRevision);
    const known = order === 'key' ? this.pausedKeys.get(keyId!) : order === 'partition' ? this.whole : undefined;
    const queue = known ?? new Queue(order, keyId);
    if (order === 'key' && known === undefined) {
      this.pausedKeys.set(keyId!, queue);
      this.keyFilter.added(keyId!);
    }
    if (order === 'partition') this.whole = queue;
    queue.add(entry);
    if (queue.head === entry) this.schedule(queue);
  }

  private remove(entry: Entry): void {
    this.entries.delete(entry.offset);
    this.uncopied.delete(entry);
    this.sizeBytes -= entry.sizeBytes;
    this.dequeue(entry);
    this.setStatus(entry, undefined);
  }

  private setPart(entry: Entry, index: number, logOffset: number): void {
    entry.partsAt![index] = logOffset;
    if (!entry.partsAt!.includes(-1)) this.uncopied.delete(entry);
  }

  private setStatus(entry: Entry, status: Status | undefined): void {
    if (entry.status !== undefined) this[entry.status.state].delete(entry);
    entry.status = status;
    if (status !== undefined) this[status.state].add(entry);
    if (status?.state === 'dead' && !status.isPublished) this.unpublished.add(entry);
    else this.unpublished.delete(entry);
    if (status?.state === 'skipped') this.dequeue(entry);
    else if (entry.queue !== undefined) this.schedule(entry.queue);
  }

  private dequeue(entry: Entry): void {
    const { queue } = entry;
    if (queue === undefined) return;
    queue.delete(entry);
    this.schedule(queue);
    if (queue.size > 0) return;
    if (queue.order === 'key' && this.pausedKeys.delete(queue.keyId!)) this.keyFilter.deleted(queue.keyId!);
    if (queue.order === 'partition') this.whole = undefined;
  }

  private schedule(queue: Queue): void {
    this.unschedule(queue);
    const { head } = queue;
    if (head === undefined || head.offset > (queue.lease?.throughOffset ?? Infinity)) this.endLease(queue);
    if (head === undefined || head.status?.state === 'dead') return;
    const wakeAtMs = queue.lease?.endsAtMs ?? head.status?.dueAtMs;
    if (wakeAtMs === undefined) this.ready.add(queue, head.offset);
    else this.sleeping.add(queue, wakeAtMs);
  }

  private endLease(queue: Queue): void {
    if (queue.lease === undefined) return;
    const { memberId } = queue.lease;
    const queues = this.leased.get(memberId)!;
    queues.delete(queue);
    if (queues.size === 0) this.leased.delete(memberId);
    queue.lease = undefined;
  }
}
