import {
  BATCH_HEADER_BYTES,
  batchCompression,
  batchEndOffset,
  batchRecordCount,
  batchSizeBytes,
  Compression,
} from '../../../wire/batch.js';
import { readRecords } from '../../../wire/record-reader.js';
import { RecordScan } from '../../../wire/record-scan.js';
import { type DecodedRecord, inflateRecords } from '../../../wire/records.js';
import { giveBack } from '../../platform/leases.js';

/** Consecutive records of one batch. */
export interface Run {
  /** Only its header is read. */
  readonly batch: Buffer;
  /** Uncompressed, from the run's first record on. */
  readonly records: Buffer;
  readonly count: number;
}

/** What one partition gives to one reply. */
export class Portion {
  private decoded: DecodedRecord[] | undefined;

  constructor(
    readonly runs: readonly Run[],
    readonly nextOffset: number,
    /** With the overhead of each record. */
    readonly sizeBytes: number,
  ) {}

  get count(): number {
    return this.runs.reduce((sum, { count }) => sum + count, 0);
  }

  /** Shows each record where it lies, until the test fails. */
  every(test: (scan: RecordScan, batch: Buffer) => boolean): boolean {
    const scan = new RecordScan();
    for (const { batch, records, count } of this.runs) {
      scan.begin(batch, 0, records, 0);
      for (let left = count; left > 0; left--) {
        scan.next();
        if (!test(scan, batch)) return false;
      }
    }
    return true;
  }

  /** Decodes only the records that fail the test. */
  except(test: (scan: RecordScan) => boolean): DecodedRecord[] {
    const failing: DecodedRecord[] = [];
    this.every((scan, batch) => {
      if (!test(scan)) failing.push(readRecords(batch, scan.records.subarray(scan.recordAt), 1)[0]!);
      return true;
    });
    return failing;
  }

  /** Made only if someone asks. */
  get records(): readonly DecodedRecord[] {
    return (this.decoded ??= this.runs.flatMap(({ batch, records, count }) => readRecords(batch, records, count)));
  }
}

/** Batches that have been read from a log, to be handed out in portions. Each is inflated once, however small those are. */
export class Supply {
  private at = 0;
  private open: Run | undefined;

  constructor(
    private readonly batches: Buffer,
    /** Nothing before this is left. */
    public offset: number,
    readonly endOffset: number,
  ) {}

  get isEmpty(): boolean {
    return this.offset >= this.endOffset;
  }

  get leftBytes(): number {
    return this.batches.length - this.at + (this.open?.records.length ?? 0);
  }

  /** The memory that it keeps alive. */
  get heldBytes(): number {
    return this.batches.length + (this.open?.records.length ?? 0);
  }

  /** Optional, and only once nothing will read it or its portions again. */
  release(): void {
    giveBack(this.batches);
  }

  /** As many records as fit `maxBytes`, each counted with `overheadBytes` more. `needsOne` lets the first exceed it. */
  async take(maxBytes: number, overheadBytes: number, needsOne: boolean): Promise<Portion> {
    const scan = new RecordScan();
    const runs: Run[] = [];
    let sizeBytes = 0;
    while (this.open !== undefined || this.at < this.batches.length) {
      const { batch, records, count } = this.open ?? (await this.openNext());
      scan.begin(batch, 0, records, 0);
      let [startAt, endAt, skippedCount, takenCount] = [0, 0, 0, 0];
      for (; skippedCount + takenCount < count; endAt = scan.recordEnd) {
        scan.next();
        const costBytes = scan.recordEnd - scan.recordAt + overheadBytes;
        if (scan.offset < this.offset) {
          startAt = scan.recordEnd;
          skippedCount++;
        } else if (sizeBytes + costBytes <= maxBytes || (needsOne && sizeBytes === 0)) {
          sizeBytes += costBytes;
          takenCount++;
        } else break;
      }
      if (takenCount > 0) runs.push({ batch, records: records.subarray(startAt), count: takenCount });
      const leftCount = count - skippedCount - takenCount;
      this.open = leftCount === 0 ? undefined : { batch, records: records.subarray(endAt), count: leftCount };
      this.offset = leftCount === 0 ? Math.max(this.offset, batchEndOffset(batch, 0)) : scan.offset;
      if (leftCount > 0) return new Portion(runs, this.offset, sizeBytes);
    }
    this.offset = this.endOffset;
    return new Portion(runs, this.offset, sizeBytes);
  }

  private openNext(): Run | Promise<Run> {
    const { batches } = this;
    const batch = batches.subarray(this.at, (this.at += batchSizeBytes(batches, this.at)));
    const count = batchRecordCount(batch, 0);
    if (batchCompression(batch, 0) === Compression.None)
      return { batch, records: batch.subarray(BATCH_HEADER_BYTES), count };
    return inflateRecords(batch).then((records) => ({ batch, records, count }));
  }
}
