// What a partition's history says of its transactions, and so what a reader of committed records may be shown.
import {
  batchBaseOffset,
  batchIsControl,
  batchIsTransactional,
  batchProducerId,
  batchRecordCount,
} from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import { readMarker } from '../../wire/transaction-marker.js';
import type { Entry } from './history.js';
import type { TransactionHistory } from './transactions.js';

/** As a fetch names it. */
export interface Aborted {
  readonly producerId: number;
  readonly firstOffset: number;
}

interface Written {
  readonly entry: Entry;
  marker: Entry | undefined;
}

export class Isolation {
  /** The transactional batches by base offset, in order. */
  private readonly written = new Map<number, Written>();
  private open: Written[] = [];

  constructor(private readonly transactions: TransactionHistory) {}

  /** Infinity if no transaction is open. */
  get firstOpenOffset(): number {
    return this.open[0]?.entry.baseOffset ?? Infinity;
  }

  /** Call with each committed entry, in order. */
  add(entry: Entry): void {
    if (entry.kind === 'plain') return;
    if (entry.kind === 'transactional') {
      const written = { entry, marker: undefined };
      this.written.set(entry.baseOffset, written);
      this.open.push(written);
      // A story may append batches that no client sent.
      if (entry.batchId !== undefined) this.transactions.stored(entry.batchId);
      return;
    }
    for (const written of this.open) {
      if (written.entry.producerId !== entry.producerId) continue;
      written.marker = entry;
      const { batchId } = written.entry;
      if (batchId !== undefined) this.transactions.marked(batchId, entry.kind === 'commit');
    }
    this.open = this.open.filter(({ marker }) => marker === undefined);
  }

  /** A batch from `from` up to `to` whose transaction has no committed marker below `endOffset`. */
  findUndecided(from: number, to: number, endOffset: number): number | undefined {
    for (const [offset, { marker }] of this.written) {
      if (offset >= from && offset < to && (marker?.baseOffset ?? Infinity) >= endOffset) return offset;
    }
    return undefined;
  }

  /** Sorts a reply's batches as Java's consumer does, and says where that differs from their true fate. */
  faultOfRead(batches: Buffer, aborted: readonly Aborted[], sentMs: number): string | undefined {
    const coming = aborted.toSorted((a, b) => a.firstOffset - b.firstOffset);
    const aborting = new Set<number>();
    for (const batch of splitBatches(batches)) {
      const offset = batchBaseOffset(batch, 0);
      const producerId = batchProducerId(batch, 0);
      while (coming.length > 0 && coming[0]!.firstOffset <= offset) aborting.add(coming.shift()!.producerId);
      if (batchRecordCount(batch, 0) === 0) continue;
      if (batchIsControl(batch, 0) && !readMarker(batch, 0).isCommit) aborting.delete(producerId);
      const written = this.written.get(offset);
      if (written === undefined) continue;
      const { marker } = written;
      if (marker === undefined || marker.committedMs > sentMs) return `the undecided batch at ${offset} is shown`;
      const isHidden = batchIsTransactional(batch, 0) && aborting.has(producerId);
      if (isHidden === (marker.kind === 'commit'))
        return isHidden ? `the committed batch at ${offset} is hidden` : `the aborted batch at ${offset} is shown`;
    }
    return undefined;
  }
}

export function kindOf(batches: Buffer, at: number): Entry['kind'] {
  if (!batchIsTransactional(batches, at)) return 'plain';
  if (!batchIsControl(batches, at)) return 'transactional';
  return readMarker(batches, at).isCommit ? 'commit' : 'abort';
}
