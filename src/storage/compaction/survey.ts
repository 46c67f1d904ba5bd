import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchCompression,
  batchEndOffset,
  batchIsControl,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
  Compression,
} from '../../../wire/batch.js';
import { RecordScan } from '../../../wire/record-scan.js';
import { type AbortedTransaction, Aborts } from './aborts.js';
import { GROUP_KEYS_MAX, type KeyMap } from './key-map.js';

/** One batch may hold millions of records, so even that is worked through in steps. */
export const RECORDS_PER_STEP = 4096;

export const FORGOTTEN_PRODUCERS_MAX = 100_000;

/** What a partition knows of those who wrote its log. */
export interface Authors {
  /** The aborted transactions that overlap a range below the last stable offset. */
  abortedBetween(fromOffset: number, toOffset: number): Promise<readonly AbortedTransaction[]>;
  /** From which offset on a new copy needs the producer's batches, if only as headers. Undefined if it is forgotten. */
  neededFrom(producerId: number): number | undefined;
  /** That of the producer's latest marker, by which a new copy knows one that is sent again. -1 if there is none. */
  lastSerialOf(producerId: number): number;
}

/** The slow parts of the work, which must not hold up the event loop. */
export interface Workshop {
  /** The uncompressed records of a batch, in memory of their own. */
  inflate(batch: Buffer): Promise<Buffer>;
  /** The same header, followed by the records compressed with its codec. */
  deflate(header: Buffer, records: Buffer): Promise<Buffer>;
  pause(): Promise<void>;
}

/** The first half of a pass: finds the latest record of each key from `fromOffset` on, as far as memory lasts. */
export class Survey {
  /** Is lowered if the map fills up. */
  toOffset: number;
  /** No tombstone that the survey has seen lies before this. */
  firstTombstoneOffset = Infinity;
  /** Where each forgotten producer's last batch of records begins. */
  readonly lastBatches = new Map<number, number>();
  private readonly scan = new RecordScan();
  private recordsThisTurn = 0;

  constructor(
    readonly keys: KeyMap,
    readonly fromOffset: number,
    private readonly authors: Authors,
    private readonly workshop: Workshop,
  ) {
    this.toOffset = fromOffset + keys.recordsMax;
  }

  /** Call with consecutive batches. */
  async take(batches: Buffer, endOffset: number): Promise<void> {
    const { scan, workshop } = this;
    const aborts = await this.abortsAmong(batches, endOffset);
    for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
      if (batchBaseOffset(batches, at) >= this.toOffset) return;
      if (batchEndOffset(batches, at) <= this.fromOffset || batchIsControl(batches, at)) continue;
      const producerId = batchProducerId(batches, at);
      if (this.isForgotten(producerId) && this.lastBatches.size < FORGOTTEN_PRODUCERS_MAX)
        this.lastBatches.set(producerId, batchBaseOffset(batches, at));
      if (batchRecordCount(batches, at) === 0 || aborts.include(batches, at)) continue;
      // Bytes are no measure here: each of the first keys costs a fresh page of the map.
      if (this.recordsThisTurn >= RECORDS_PER_STEP) {
        this.recordsThisTurn = 0;
        await workshop.pause();
      }
      this.recordsThisTurn += batchRecordCount(batches, at);
      if (batchCompression(batches, at) === Compression.None) scan.begin(batches, at, batches, at + BATCH_HEADER_BYTES);
      else scan.begin(batches, at, await workshop.inflate(batches.subarray(at, at + batchSizeBytes(batches, at))), 0);
      while (this.step()) await workshop.pause();
    }
  }

  isForgotten(producerId: number): boolean {
    return producerId >= 0 && this.authors.neededFrom(producerId) === undefined;
  }

  async abortsAmong(batches: Buffer, endOffset: number): Promise<Aborts> {
    return new Aborts(
      await this.authors.abortedBetween(batchBaseOffset(batches, 0), Math.min(endOffset, this.toOffset)),
    );
  }

  /** Returns whether the batch has more. */
  private step(): boolean {
    const { scan, keys, fromOffset } = this;
    for (let left = Math.min(scan.leftCount, RECORDS_PER_STEP); left > 0; left -= GROUP_KEYS_MAX) {
      for (let count = Math.min(left, GROUP_KEYS_MAX); count > 0; count--) {
        scan.next();
        const { offset } = scan;
        if (offset < fromOffset || offset >= this.toOffset) continue;
        if (scan.keyBytes < 0) keys.keep(offset - fromOffset);
        else keys.enqueue(scan.records, scan.keyAt, scan.keyBytes, offset - fromOffset);
        if (offset < this.firstTombstoneOffset && scan.isTombstone) this.firstTombstoneOffset = offset;
      }
      const refused = keys.putQueued(scan.records);
      if (refused !== -1) this.toOffset = fromOffset + refused;
      if (scan.offset >= this.toOffset) return false;
    }
    return scan.leftCount > 0;
  }
}
