// The aborted transactions of a partition. Only the latest are in memory and in checkpoints. Every few hundred, an
// abort marker carries the list of them as a page, so the log itself stores, replicates, repairs and expires the index.
import type { AbortedTransaction } from '../storage/compaction/aborts.js';
import { lastIndexAtMost } from '../storage/search.js';

export const ABORTS_PER_PAGE = 512;
const COLUMNS = 3;

export type { AbortedTransaction };

/** What is known at once about a range of offsets, and the markers whose pages hold the rest. */
export interface AbortedLookup {
  readonly held: AbortedTransaction[];
  readonly pageOffsets: number[];
}

export class AbortedIndex {
  /** In order of marker offset: every abort after `pagedThrough`. */
  private held: AbortedTransaction[] = [];
  private pagedThrough = -1;
  private pageOffsets: number[] = [];
  /** For each page, the least first offset in it. */
  private pageFirstOffsets: number[] = [];

  add(aborted: AbortedTransaction, hasPage: boolean, safeOffset: number): void {
    this.held.push(aborted);
    if (!hasPage) return;
    this.pageFirstOffsets.push(
      this.unpaged().reduce((least, { firstOffset }) => Math.min(least, firstOffset), Infinity),
    );
    this.pageOffsets.push(aborted.markerOffset);
    this.release(safeOffset);
  }

  /** What the marker of `next` should carry: nothing, unless a page is due. */
  pageEndingWith(next: AbortedTransaction): number[] {
    const oldest = this.held.at(1 - ABORTS_PER_PAGE);
    if (oldest === undefined || oldest.markerOffset <= this.lastPageOffset) return [];
    return flatten([...this.unpaged(), next]);
  }

  /** The aborted transactions that overlap the offsets from `from` up to `to`. */
  lookUp(from: number, to: number): AbortedLookup {
    const { held, pageOffsets } = this;
    const found: AbortedLookup = { held: [], pageOffsets: [] };
    for (let index = held.length - 1; index >= 0 && held[index]!.markerOffset >= from; index--) {
      if (held[index]!.firstOffset < to) found.held.push(held[index]!);
    }
    const firstPage = lastIndexAtMost(pageOffsets, from - 1) + 1;
    for (let page = firstPage; page < pageOffsets.length && pageOffsets[page]! <= this.pagedThrough; page++) {
      if (this.pageFirstOffsets[page]! < to) found.pageOffsets.push(pageOffsets[page]!);
    }
    return found;
  }

  /** Drops from memory what the pages below `safeOffset` hold, but for the last, which tailing consumers still ask about. */
  release(safeOffset: number): void {
    const through = this.pageOffsets[lastIndexAtMost(this.pageOffsets, safeOffset - 1) - 1] ?? -1;
    if (through <= this.pagedThrough) return;
    this.pagedThrough = through;
    this.held = this.held.filter(({ markerOffset }) => markerOffset > through);
  }

  trim(startOffset: number): void {
    const count = lastIndexAtMost(this.pageOffsets, startOffset - 1) + 1;
    this.pageOffsets.splice(0, count);
    this.pageFirstOffsets.splice(0, count);
    this.held = this.held.filter(({ markerOffset }) => markerOffset >= startOffset);
  }

  /** A copy without what came at or after `endOffset`. */
  below(endOffset: number): AbortedIndex {
    const count = lastIndexAtMost(this.pageOffsets, endOffset - 1) + 1;
    const copy = new AbortedIndex();
    copy.held = this.held.filter(({ markerOffset }) => markerOffset < endOffset);
    copy.pagedThrough = Math.min(this.pagedThrough, endOffset - 1);
    copy.pageOffsets = this.pageOffsets.slice(0, count);
    copy.pageFirstOffsets = this.pageFirstOffsets.slice(0, count);
    return copy;
  }

  encode(): number[][] {
    return [[this.pagedThrough], flatten(this.held), this.pageOffsets, this.pageFirstOffsets];
  }

  load(nextList: () => number[]): void {
    this.pagedThrough = nextList()[0]!;
    this.held = abortsOfPage(nextList());
    this.pageOffsets = nextList();
    this.pageFirstOffsets = nextList();
  }

  private get lastPageOffset(): number {
    return this.pageOffsets.at(-1) ?? -1;
  }

  private unpaged(): AbortedTransaction[] {
    const { held, lastPageOffset } = this;
    return held.slice(held.findLastIndex(({ markerOffset }) => markerOffset <= lastPageOffset) + 1);
  }
}

export function abortsOfPage(page: readonly number[]): AbortedTransaction[] {
  const aborts: AbortedTransaction[] = [];
  for (let at = 0; at < page.length; at += COLUMNS) {
    aborts.push({ producerId: page[at]!, firstOffset: page[at + 1]!, markerOffset: page[at + 2]! });
  }
  return aborts;
}

function flatten(aborts: readonly AbortedTransaction[]): number[] {
  return aborts.flatMap(({ producerId, firstOffset, markerOffset }) => [producerId, firstOffset, markerOffset]);
}
