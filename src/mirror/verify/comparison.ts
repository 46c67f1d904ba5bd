// Compares two logs that each side may have compacted in its own way and at its own time. No I/O.
export type SideName = 'source' | 'copy';

export interface Entry {
  readonly offset: number;
  /** Of all that a consumer can see of it. */
  readonly checksum: string;
  /** A digest of the key, if the entry is a committed record that has one. */
  readonly key: string | undefined;
  /** Compaction may remove it without a successor: a marker, a tombstone, or an aborted or keyless record. */
  readonly isDispensable: boolean;
  readonly isMarker?: true;
}

export interface Difference {
  readonly offset: number;
  readonly message: string;
}

const DIFFERENCES_MAX = 10;
/** About 100 MB. */
export const DOUBTS_MAX = 1_000_000;

export class Comparison {
  readonly differences: Difference[] = [];
  /** Set if there were too many doubts to remember. */
  hasOverflowed = false;
  /** By key, the records that one side lacks. A later record with the key explains that. Negative for the source's lack. */
  private readonly doubts = new Map<string, number>();

  constructor(private readonly mayBeCompacted: boolean) {}

  get hasDoubts(): boolean {
    return this.doubts.size > 0;
  }

  get isFull(): boolean {
    return this.differences.length >= DIFFERENCES_MAX;
  }

  /** Takes what the two sides hold at one offset. Offsets must ascend. */
  add(source: Entry | undefined, copy: Entry | undefined): void {
    const entry = (source ?? copy)!;
    const { offset, key } = entry;
    this.supersede(entry);
    if (source !== undefined && copy !== undefined) {
      if (source.checksum !== copy.checksum)
        this.differ(offset, `The checksum is ${source.checksum} at the source, and ${copy.checksum} here.`);
    } else if (!this.mayBeCompacted) this.lacks(source === undefined ? 'source' : 'copy', offset);
    else if (entry.isDispensable || key === undefined) return;
    else if (this.doubts.size >= DOUBTS_MAX) this.hasOverflowed = true;
    else this.doubts.set(key, source === undefined ? -1 - offset : offset);
  }

  /** For an entry of either side that is later than all that were added. */
  supersede({ key }: Entry): void {
    if (key !== undefined) this.doubts.delete(key);
  }

  differ(offset: number, message: string): void {
    if (!this.isFull) this.differences.push({ offset, message });
  }

  /** What is still in doubt is a difference, unless retention has since taken all below `startOffset`. */
  conclude(startOffset: number): void {
    for (const mark of this.doubts.values()) {
      const offset = mark < 0 ? -1 - mark : mark;
      if (offset >= startOffset) this.lacks(mark < 0 ? 'source' : 'copy', offset);
    }
    this.doubts.clear();
  }

  private lacks(side: SideName, offset: number): void {
    this.differ(offset, `The ${side} lacks this record.`);
  }
}
