import { Reader } from '../../wire/reader.js';
import { Writer } from '../../wire/writer.js';
import { seal, unseal } from './sealed-file.js';
import { lastIndexAtMost } from './search.js';

const FORMAT = { magic: 'QIDX', version: 1 };

/** A sparse index of one segment by offset and by time. It can always be rebuilt from the segment. */
export class SegmentIndex {
  readonly offsets: number[] = [];
  readonly filePositions: number[] = [];
  /** The largest timestamp before each point. Unlike the timestamps themselves, these ascend. */
  private readonly timestampsBefore: number[] = [];
  /** The largest timestamp of the batches seen so far. */
  maxTimestamp = -1;
  /** Where damage hides the rest of the segment, if it does. */
  readableBytes = Infinity;

  constructor(private readonly intervalBytes: number) {}

  /** Call for every batch, in order. */
  see(baseOffset: number, filePosition: number, maxTimestamp: number): void {
    const count = this.filePositions.length;
    if (count === 0 || filePosition - this.filePositions[count - 1]! >= this.intervalBytes) {
      this.addPoint(baseOffset, filePosition, this.maxTimestamp);
    }
    if (maxTimestamp > this.maxTimestamp) this.maxTimestamp = maxTimestamp;
  }

  /** An offset before which no record is as late as `timestampMs`. */
  offsetBefore(timestampMs: number): number {
    return this.offsets[Math.max(0, lastIndexAtMost(this.timestampsBefore, timestampMs - 1))]!;
  }

  encode(): Buffer {
    const writer = new Writer();
    for (const [point, offset] of this.offsets.entries()) {
      writer.int64(offset);
      writer.int64(this.filePositions[point]!);
      writer.int64(this.timestampsBefore[point]!);
    }
    return seal(FORMAT, [writer.finish()]);
  }

  /** A damaged file loads as empty. The batches from the last point on must then be seen again. */
  load(file: Buffer, path: string): void {
    const reader = new Reader(unseal(FORMAT, file, path) ?? Buffer.alloc(0));
    while (reader.remaining > 0) this.addPoint(reader.int64(), reader.int64(), reader.int64());
    this.maxTimestamp = this.timestampsBefore.at(-1) ?? -1;
  }

  private addPoint(offset: number, filePosition: number, timestampBefore: number): void {
    this.offsets.push(offset);
    this.filePositions.push(filePosition);
    this.timestampsBefore.push(timestampBefore);
  }
}
