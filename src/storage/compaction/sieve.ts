import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchCompression,
  batchEndOffset,
  batchHasLogAppendTime,
  batchIsControl,
  batchIsTransactional,
  batchLeaderEpoch,
  batchMaxTimestamp,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
  Compression,
} from '../../../wire/batch.js';
import { RecordScan } from '../../../wire/record-scan.js';
import {
  batchIsGap,
  clearTransactional,
  describeRecords,
  emptyBatch,
  GAP_OFFSETS_MAX,
  writeGap,
} from '../../../wire/thinned-batch.js';
import { readMarker } from '../../../wire/transaction-marker.js';
import type { Aborts } from './aborts.js';
import { type Authors, FORGOTTEN_PRODUCERS_MAX, RECORDS_PER_STEP, type Survey, type Workshop } from './survey.js';

export interface BatchSink {
  /** The memory is good only during the call. */
  add(buffer: Buffer, at: number): void;
}

/** The second half of a pass: takes out of a log, from its start, what a survey has shown to be dead. */
export class Sieve {
  /** The first tombstone or marker that stays until the horizon has passed it. */
  firstWaitingOffset: number;
  /** Counts the batches that did not come out as they went in. */
  changeCount = 0;
  private readonly scan = new RecordScan();
  private readonly gapHeader = Buffer.alloc(BATCH_HEADER_BYTES);
  private gapOffset = 0;
  private gapEndOffset = 0;
  private gapEpoch = 0;
  /** Forgotten producers that still have a record. Without their last header, a new copy would expect an old sequence. */
  private readonly forgotten = new Set<number>();
  /** Of the batch in hand. Its survivors are moved together in place, a run of neighbours at a time. */
  private keptCount = 0;
  private keptEnd = 0;
  private runAt = 0;
  private runEnd = 0;
  private latestMs = -1;

  constructor(
    private readonly survey: Survey,
    private readonly horizonOffset: number,
    private readonly authors: Authors,
    private readonly workshop: Workshop,
  ) {
    this.firstWaitingOffset = Math.min(survey.firstTombstoneOffset, survey.toOffset);
  }

  /** Call with consecutive batches. Their memory is written over. */
  async take(batches: Buffer, endOffset: number, sink: BatchSink): Promise<void> {
    const { scan, workshop } = this;
    const aborts = await this.survey.abortsAmong(batches, endOffset);
    for (let at = 0, end = 0; at < batches.length; at = end) {
      end = at + batchSizeBytes(batches, at);
      if (this.settleByHeader(batches, at, aborts, sink)) continue;
      const isCompressed = batchCompression(batches, at) !== Compression.None;
      const records = isCompressed ? await workshop.inflate(batches.subarray(at, end)) : batches;
      const recordsAt = isCompressed ? 0 : at + BATCH_HEADER_BYTES;
      scan.begin(batches, at, records, recordsAt);
      this.keptEnd = this.runAt = this.runEnd = recordsAt;
      this.keptCount = 0;
      this.latestMs = -1;
      while (this.step()) await workshop.pause();
      if (this.keptCount === batchRecordCount(batches, at)) this.keep(batches, at, sink);
      else if (this.keptCount === 0) this.remove(batches, at, sink);
      else {
        const thinned = isCompressed
          ? await workshop.deflate(batches.subarray(at, at + BATCH_HEADER_BYTES), records.subarray(0, this.keptEnd))
          : batches.subarray(at, this.keptEnd);
        const latestMs = batchHasLogAppendTime(thinned, 0) ? batchMaxTimestamp(thinned, 0) : this.latestMs;
        describeRecords(thinned, thinned.length - BATCH_HEADER_BYTES, this.keptCount, latestMs);
        this.changeCount++;
        this.keep(thinned, 0, sink);
      }
    }
  }

  /** Gives out the gap that is still growing. Call at the end of each segment that is written. */
  closeGap(sink: BatchSink): void {
    if (this.gapOffset === this.gapEndOffset) return;
    writeGap(this.gapHeader, this.gapOffset, this.gapEndOffset, this.gapEpoch);
    this.gapOffset = this.gapEndOffset;
    sink.add(this.gapHeader, 0);
  }

  /** Returns false if the records must be looked at. */
  private settleByHeader(buffer: Buffer, at: number, aborts: Aborts, sink: BatchSink): boolean {
    const { keys, fromOffset, toOffset } = this.survey;
    const baseOffset = batchBaseOffset(buffer, at);
    const endOffset = batchEndOffset(buffer, at);
    const recordCount = batchRecordCount(buffer, at);
    if (batchIsGap(buffer, at)) this.widenGap(buffer, at, sink);
    else if (baseOffset >= toOffset) this.pass(buffer, at, sink);
    else if (batchIsControl(buffer, at)) this.settleMarker(buffer, at, sink);
    else if (recordCount === 0 || aborts.include(buffer, at)) this.remove(buffer, at, sink);
    else {
      if (baseOffset < fromOffset || endOffset > toOffset) return false;
      const liveCount = keys.countLatest(baseOffset - fromOffset, endOffset - fromOffset);
      if (liveCount === 0) this.remove(buffer, at, sink);
      else if (liveCount === recordCount) this.keep(buffer, at, sink);
      else return false;
    }
    return true;
  }

  private settleMarker(buffer: Buffer, at: number, sink: BatchSink): void {
    const offset = batchBaseOffset(buffer, at);
    if (offset >= this.horizonOffset) this.firstWaitingOffset = Math.min(this.firstWaitingOffset, offset);
    else if (!this.isNeeded(buffer, at) && !this.isLastMarker(buffer, at)) return this.drop(buffer, at, sink);
    this.pass(buffer, at, sink);
  }

  private isLastMarker(buffer: Buffer, at: number): boolean {
    return readMarker(buffer, at).serial === this.authors.lastSerialOf(batchProducerId(buffer, at));
  }

  /** Returns whether the batch has more. */
  private step(): boolean {
    const { scan } = this;
    for (let count = Math.min(scan.leftCount, RECORDS_PER_STEP); count > 0; count--) {
      scan.next();
      if (!this.survives()) continue;
      this.keptCount++;
      this.latestMs = Math.max(this.latestMs, scan.createTimeMs);
      if (scan.recordAt !== this.runEnd) this.moveRun(scan.recordAt);
      this.runEnd = scan.recordEnd;
    }
    if (scan.leftCount > 0) return true;
    this.moveRun(0);
    return false;
  }

  private survives(): boolean {
    const { scan } = this;
    const { keys, fromOffset, toOffset } = this.survey;
    const { offset } = scan;
    if (offset >= fromOffset) return offset >= toOffset || keys.isLatest(offset - fromOffset);
    if (scan.keyBytes >= 0 && keys.has(scan.records, scan.keyAt, scan.keyBytes)) return false;
    if (!scan.isTombstone) return true;
    if (offset < this.horizonOffset) return false;
    this.firstWaitingOffset = Math.min(this.firstWaitingOffset, offset);
    return true;
  }

  private moveRun(nextAt: number): void {
    if (this.runAt !== this.keptEnd) this.scan.records.copyWithin(this.keptEnd, this.runAt, this.runEnd);
    this.keptEnd += this.runEnd - this.runAt;
    this.runAt = nextAt;
  }

  /** For a batch of records that has survivors. */
  private keep(buffer: Buffer, at: number, sink: BatchSink): void {
    if (batchIsTransactional(buffer, at)) {
      clearTransactional(buffer.subarray(at));
      this.changeCount++;
    }
    const producerId = batchProducerId(buffer, at);
    if (this.survey.isForgotten(producerId) && this.forgotten.size < FORGOTTEN_PRODUCERS_MAX)
      this.forgotten.add(producerId);
    this.pass(buffer, at, sink);
  }

  private remove(buffer: Buffer, at: number, sink: BatchSink): void {
    if (!this.isNeeded(buffer, at)) return this.drop(buffer, at, sink);
    if (batchRecordCount(buffer, at) > 0) {
      emptyBatch(buffer.subarray(at));
      this.changeCount++;
    }
    this.pass(buffer, at, sink);
  }

  private isNeeded(buffer: Buffer, at: number): boolean {
    const producerId = batchProducerId(buffer, at);
    if (producerId < 0) return false;
    const neededFrom =
      this.authors.neededFrom(producerId) ??
      (this.forgotten.has(producerId) ? (this.survey.lastBatches.get(producerId) ?? 0) : Infinity);
    return batchBaseOffset(buffer, at) >= neededFrom;
  }

  private pass(buffer: Buffer, at: number, sink: BatchSink): void {
    this.closeGap(sink);
    sink.add(buffer, at);
  }

  private drop(buffer: Buffer, at: number, sink: BatchSink): void {
    this.changeCount++;
    this.widenGap(buffer, at, sink);
  }

  private widenGap(buffer: Buffer, at: number, sink: BatchSink): void {
    const epoch = batchLeaderEpoch(buffer, at);
    const endOffset = batchEndOffset(buffer, at);
    if (epoch !== this.gapEpoch || endOffset - this.gapOffset > GAP_OFFSETS_MAX) this.closeGap(sink);
    if (this.gapOffset === this.gapEndOffset) this.gapOffset = batchBaseOffset(buffer, at);
    this.gapEndOffset = endOffset;
    this.gapEpoch = epoch;
  }
}
