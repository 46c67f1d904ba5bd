import { batchBaseOffset, batchEndOffset, batchSizeBytes } from '../../wire/batch.js';
import { cutGap } from '../../wire/thinned-batch.js';
import { alignUp } from '../platform/disk.js';
import type { MemoryRing } from './memory-ring.js';
import { lastIndexAtMost } from './search.js';
import { PADDING_BYTE } from './segment-format.js';

/** Whole, consecutive batches. */
export interface Slice {
  readonly chunks: Buffer[];
  sizeBytes: number;
  /** The offset after the last batch. */
  endOffset: number;
  /** Set if the chunks lie in a buffer from the pool, which the reader may give back when it is done. */
  readonly pooled: Buffer | undefined;
}

/** Where one log's most recent batches lie in the ring. */
export class Tail {
  private readonly offsets: number[] = [];
  private readonly positions: number[] = [];
  /** A running sum of the batches' sizes, so that a backlog is measured without walking it. */
  private readonly bytesBefore: number[] = [];
  private totalBytes = 0;

  constructor(private readonly ring: MemoryRing) {}

  add(source: Buffer, at: number, sizeBytes: number): void {
    const position = this.ring.allocate(sizeBytes);
    const { memory } = this.ring;
    const index = this.ring.indexOf(position);
    source.copy(memory, index, at, at + sizeBytes);
    if (this.ring.isDirect(sizeBytes)) memory.fill(PADDING_BYTE, index + sizeBytes, index + alignUp(sizeBytes));
    this.offsets.push(batchBaseOffset(source, at));
    this.positions.push(position);
    this.bytesBefore.push(this.totalBytes);
    this.totalBytes += sizeBytes;
  }

  truncate(endOffset: number): void {
    const count = lastIndexAtMost(this.offsets, endOffset - 1) + 1;
    this.totalBytes = this.bytesBefore[count] ?? this.totalBytes;
    this.offsets.length = this.positions.length = this.bytesBefore.length = count;
    // An unclean election may end the log inside a gap.
    const last = this.entryOf(endOffset - 1);
    if (last !== -1) cutGap(this.ring.memory, this.indexOf(last), 0, endOffset);
  }

  /** Drops the entries whose bytes have been overwritten, once they are enough to pay for moving the rest. */
  forgetOverwritten(): void {
    const count = lastIndexAtMost(this.positions, this.ring.oldestPosition - 1) + 1;
    if (count > 0 && count * 2 >= this.positions.length) this.forgetBelow(this.offsets[count] ?? Infinity);
  }

  /** For the end of a segment. Reads below it go to the disk from now on. */
  forgetBelow(offset: number): void {
    const count = lastIndexAtMost(this.offsets, offset - 1) + 1;
    this.offsets.splice(0, count);
    this.positions.splice(0, count);
    this.bytesBefore.splice(0, count);
  }

  /** The entry of the batch that holds `offset`, or -1 if that batch is not in memory. */
  entryOf(offset: number): number {
    const entry = lastIndexAtMost(this.offsets, offset);
    return entry >= 0 && this.positions[entry]! >= this.ring.oldestPosition ? entry : -1;
  }

  /** The size of the batches from the one that holds `offset` to the end, if that one is in memory. */
  bytesFrom(offset: number): number | undefined {
    const entry = this.entryOf(offset);
    return entry === -1 ? undefined : this.totalBytes - this.bytesBefore[entry]!;
  }

  get entryCount(): number {
    return this.offsets.length;
  }

  positionOf(entry: number): number {
    return this.positions[entry]!;
  }

  /** Where in the ring's memory an entry's batch starts. */
  indexOf(entry: number): number {
    return this.ring.indexOf(this.positions[entry]!);
  }

  /** The first batch is included whatever its size. The chunks are views, good until the next append to any log. */
  read(offset: number, endOffset: number, maxBytes: number): Slice | undefined {
    let entry = this.entryOf(offset);
    if (entry === -1) return undefined;
    const { memory } = this.ring;
    const slice: Slice = { chunks: [], sizeBytes: 0, endOffset: offset, pooled: undefined };
    let runStart = this.indexOf(entry);
    let runEnd = runStart;
    let last = runStart;
    for (; entry < this.offsets.length && this.offsets[entry]! < endOffset; entry++) {
      const at = this.indexOf(entry);
      const sizeBytes = batchSizeBytes(memory, at);
      if (slice.sizeBytes > 0 && slice.sizeBytes + sizeBytes > maxBytes) break;
      if (at !== runEnd) {
        slice.chunks.push(memory.subarray(runStart, runEnd));
        runStart = at;
      }
      runEnd = at + sizeBytes;
      last = at;
      slice.sizeBytes += sizeBytes;
    }
    slice.chunks.push(memory.subarray(runStart, runEnd));
    slice.endOffset = batchEndOffset(memory, last);
    return slice;
  }
}
