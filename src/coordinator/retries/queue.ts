import type { Ranked } from './heap.js';
import type { Order, Status, Waiting } from './records.js';

/** What the heap keeps of a waiting record. Its body and history stay in the log. */
export class Entry {
  readonly order: Order;
  readonly sizeBytes: number;
  readonly firstSeenAtMs: number;
  keyId: string | null;
  status: Status | undefined = undefined;
  /** The log offset of its history, or -1. */
  historyAt = -1;
  /** The log offset of each part of a large body, or -1 until it is written. */
  readonly partsAt: number[] | undefined;
  /** Undefined once it is skipped. */
  queue: Queue | undefined = undefined;
  previous: Entry | undefined = undefined;
  next: Entry | undefined = undefined;

  constructor(
    readonly offset: number,
    /** The log offset of its body. */
    readonly bodyAt: number,
    waiting: Waiting,
  ) {
    this.order = waiting.order;
    this.keyId = waiting.keyId;
    this.sizeBytes = waiting.sizeBytes;
    this.firstSeenAtMs = waiting.firstSeenAtMs;
    this.partsAt = waiting.partCount === undefined ? undefined : Array<number>(waiting.partCount).fill(-1);
  }
}

/** The first records of a queue have been redelivered, and the member has yet to say what came of them. */
export interface Lease {
  readonly memberId: string;
  readonly endsAtMs: number;
  throughOffset: number;
}

/** Records that go out in the order of their offsets: those of a key, of a partition, or a lone one. */
export class Queue implements Ranked {
  rank = 0;
  heapIndex = 0;
  size = 0;
  head: Entry | undefined = undefined;
  lease: Lease | undefined = undefined;
  private tail: Entry | undefined = undefined;
  /** The last to be added. Records that belong in the middle come in ascending order too. */
  private latest: Entry | undefined = undefined;

  constructor(
    readonly order: Order,
    readonly keyId: string | null,
  ) {}

  add(entry: Entry): void {
    const isBefore = (other: Entry | undefined): boolean => other !== undefined && other.offset < entry.offset;
    let previous = [this.tail, this.latest, this.head].find(isBefore);
    while (previous !== undefined && isBefore(previous.next)) previous = previous.next;
    this.link(entry, previous === undefined ? this.head : previous.next);
    this.link(previous, entry);
    entry.queue = this;
    // One string for all the records of a key.
    if (this.order === 'key') entry.keyId = this.keyId;
    this.latest = entry;
    this.size += 1;
  }

  delete(entry: Entry): void {
    this.link(entry.previous, entry.next);
    if (this.latest === entry) this.latest = entry.previous;
    entry.queue = entry.previous = entry.next = undefined;
    this.size -= 1;
  }

  private link(first: Entry | undefined, second: Entry | undefined): void {
    if (first === undefined) this.head = second;
    else first.next = second;
    if (second === undefined) this.tail = first;
    else second.previous = first;
  }
}
