import { batchBaseOffset, batchIsControl, batchProducerId, batchRecordCount } from '../../wire/batch.js';
import { encodeMarker, readMarker, type TransactionMarker } from '../../wire/transaction-marker.js';
import { AbortedIndex } from './aborted-index.js';

/** What a producer's latest marker said. */
export interface LastMarker {
  readonly serial: number;
  readonly coordinatorEpoch: number;
}

const NO_MARKER: LastMarker = { serial: -1, coordinatorEpoch: -1 };

/** A marker that the log could still lose, with what a truncation would have to put back. */
interface Ending {
  readonly producerId: number;
  readonly markerOffset: number;
  /** -1 if nothing was open. */
  readonly firstOffset: number;
  readonly before: LastMarker;
}

/** The transactions of one partition, derived from its log. It exists only once the log has had one. */
export class TransactionState {
  aborted = new AbortedIndex();
  /** First offsets by producer id, oldest first. */
  private open = new Map<number, number>();
  private lastMarkers = new Map<number, LastMarker>();
  private endings: Ending[] = [];
  private commitOffset = 0;

  get openCount(): number {
    return this.open.size;
  }

  /** Where the producer's open transaction began, or -1. */
  firstOffsetOf(producerId: number): number {
    return this.open.get(producerId) ?? -1;
  }

  lastMarkerOf(producerId: number): LastMarker {
    return this.lastMarkers.get(producerId) ?? NO_MARKER;
  }

  /** Below this, every transaction has a committed marker. */
  stableOffset(commitOffset: number): number {
    const { endings } = this;
    let offset = Math.min(commitOffset, this.open.values().next().value ?? Infinity);
    for (let index = endings.length - 1; index >= 0 && endings[index]!.markerOffset >= commitOffset; index--) {
      const { firstOffset } = endings[index]!;
      if (firstOffset >= 0 && firstOffset < offset) offset = firstOffset;
    }
    return offset;
  }

  /** The producers that may not be forgotten: a transaction of theirs is open, or a truncation could open it again. */
  busyProducers(): Set<number> {
    const uncommitted = this.endings.filter(({ markerOffset }) => markerOffset >= this.commitOffset);
    return new Set([...this.open.keys(), ...uncommitted.map(({ producerId }) => producerId)]);
  }

  /** The batch that ends the producer's transaction, to be appended at `markerOffset`. */
  markerBatch(marker: TransactionMarker, markerOffset: number, wallMs: number): Buffer {
    const { producerId, isCommit } = marker;
    const firstOffset = this.firstOffsetOf(producerId);
    const page =
      isCommit || firstOffset < 0 ? [] : this.aborted.pageEndingWith({ producerId, firstOffset, markerOffset });
    return encodeMarker(marker, firstOffset, page, wallMs);
  }

  /** For a transactional batch or a marker. */
  append(buffer: Buffer, at: number, commitOffset: number, flushedOffset: number): void {
    // Compaction has emptied it, and may remove the marker that ended it.
    if (batchRecordCount(buffer, at) === 0) return;
    const producerId = batchProducerId(buffer, at);
    const offset = batchBaseOffset(buffer, at);
    if (!batchIsControl(buffer, at)) {
      if (!this.open.has(producerId)) this.open.set(producerId, offset);
      return;
    }
    const { isCommit, serial, coordinatorEpoch, firstOffset, pageLength } = readMarker(buffer, at);
    const safeOffset = this.settle(commitOffset, flushedOffset);
    const before = this.lastMarkerOf(producerId);
    this.endings.push({ producerId, markerOffset: offset, firstOffset: this.firstOffsetOf(producerId), before });
    this.open.delete(producerId);
    this.lastMarkers.set(producerId, { serial, coordinatorEpoch });
    // The marker's own first offset is used, so that a copy which never had the records still has the same index.
    if (isCommit || firstOffset < 0) return;
    this.aborted.add({ producerId, firstOffset, markerOffset: offset }, pageLength > 0, safeOffset);
  }

  /** Lets go of what no reader and no truncation can need. */
  tidy(startOffset: number, commitOffset: number, flushedOffset: number): void {
    this.aborted.release(this.settle(commitOffset, flushedOffset));
    this.aborted.trim(startOffset);
  }

  forget(producerId: number): void {
    this.lastMarkers.delete(producerId);
  }

  /**
   * A copy without what came at or after `endOffset`. Settled markers are not undone. That matters only
   * for a copy that starts at `endOffset`, and it will be sent those markers.
   */
  below(endOffset: number): TransactionState {
    const copy = new TransactionState();
    const open = new Map(this.open);
    copy.lastMarkers = new Map(this.lastMarkers);
    copy.endings = [...this.endings];
    while ((copy.endings.at(-1)?.markerOffset ?? -1) >= endOffset) {
      const { producerId, firstOffset, before } = copy.endings.pop()!;
      open.set(producerId, firstOffset);
      if (before.serial < 0) copy.lastMarkers.delete(producerId);
      else copy.lastMarkers.set(producerId, before);
    }
    copy.open = new Map([...open].filter(([, first]) => first >= 0 && first < endOffset).sort(([, a], [, b]) => a - b));
    copy.aborted = this.aborted.below(endOffset);
    return copy;
  }

  encode(): number[][] {
    return [
      [...this.open].flat(),
      [...this.lastMarkers].flatMap(([producerId, last]) => [producerId, last.serial, last.coordinatorEpoch]),
      this.endings.flatMap(({ producerId, markerOffset, firstOffset, before }) => [
        producerId,
        markerOffset,
        firstOffset,
        before.serial,
        before.coordinatorEpoch,
      ]),
      ...this.aborted.encode(),
    ];
  }

  static load(nextList: () => number[]): TransactionState {
    const state = new TransactionState();
    const eachRow = (read: (next: () => number) => unknown): void => {
      const list = nextList();
      for (let at = 0; at < list.length;) read(() => list[at++]!);
    };
    eachRow((next) => state.open.set(next(), next()));
    eachRow((next) => state.lastMarkers.set(next(), { serial: next(), coordinatorEpoch: next() }));
    eachRow((next) =>
      state.endings.push({
        producerId: next(),
        markerOffset: next(),
        firstOffset: next(),
        before: { serial: next(), coordinatorEpoch: next() },
      }),
    );
    state.aborted.load(nextList);
    return state;
  }

  /**
   * Forgets how to undo the markers that the log cannot lose, and returns where those end. Being committed is not enough:
   * recovery cuts a log at the first batch that is in neither a segment nor the intact journal.
   */
  private settle(commitOffset: number, flushedOffset: number): number {
    const { endings } = this;
    const safeOffset = Math.min(commitOffset, flushedOffset);
    this.commitOffset = commitOffset;
    let count = 0;
    while (count < endings.length && endings[count]!.markerOffset < safeOffset) count++;
    if (count > 0) endings.splice(0, count);
    return safeOffset;
  }
}
