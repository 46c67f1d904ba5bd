// What compaction may and may not do to a log, worked out from the log as it was written.
import {
  batchBaseOffset,
  batchBaseSequence,
  batchCompression,
  batchCrcMatches,
  batchEndOffset,
  batchIsControl,
  batchIsTransactional,
  batchLeaderEpoch,
  batchMaxTimestamp,
  batchProducerEpoch,
  batchProducerId,
} from '../../../wire/batch.js';
import type { DecodedRecord } from '../../../wire/records.js';
import { batchIsGap } from '../../../wire/thinned-batch.js';
import { readMarker } from '../../../wire/transaction-marker.js';

interface Written {
  readonly offset: number;
  readonly header: string;
  readonly epoch: number;
  readonly compression: number;
  readonly key: string | undefined;
  readonly text: string;
  readonly isTombstone: boolean;
  fate: 'marker' | 'open' | 'aborted' | 'committed';
}

export class KeyHistory {
  /** By offset. */
  private readonly written: Written[] = [];
  private readonly latest = new Map<string, Written>();
  private readonly open = new Map<number, Written[]>();

  /** Call with each batch as it was written, in order. */
  add(batch: Buffer, records: readonly DecodedRecord[]): void {
    const producerId = batchProducerId(batch, 0);
    const isMarker = batchIsControl(batch, 0);
    const added = records.map((record): Written => ({
      offset: record.offset,
      header: headerOf(batch),
      epoch: batchLeaderEpoch(batch, 0),
      compression: batchCompression(batch, 0),
      key: record.key?.toString('latin1'),
      text: textOf(record),
      isTombstone: record.key !== null && record.value === null,
      fate: isMarker ? 'marker' : 'open',
    }));
    for (const record of added) this.written[record.offset] = record;
    if (isMarker) {
      this.settle(this.open.get(producerId) ?? [], readMarker(batch, 0).isCommit);
      this.open.delete(producerId);
    } else if (batchIsTransactional(batch, 0))
      this.open.set(producerId, [...(this.open.get(producerId) ?? []), ...added]);
    else this.settle(added, true);
  }

  /** Whether no reader needs the record in order to arrive at the present state. */
  mayGo(offset: number): boolean {
    const record = this.written[offset];
    if (record === undefined || record.fate === 'open') return false;
    if (record.fate !== 'committed' || record.isTombstone) return true;
    return record.key !== undefined && this.latest.get(record.key) !== record;
  }

  /** Whether the record is aborted, or the latest of its key is another, below `cleanOffset`. */
  mustGo(offset: number, cleanOffset: number): boolean {
    const { key, fate } = this.written[offset]!;
    if (fate !== 'committed' || key === undefined) return fate === 'aborted' && offset < cleanOffset;
    const latestOffset = this.latest.get(key)!.offset;
    return offset < latestOffset && latestOffset < cleanOffset;
  }

  /** What is wrong with a batch of a compacted log, if anything. */
  faultOf(batch: Buffer, records: readonly DecodedRecord[]): string | undefined {
    const [baseOffset, endOffset] = [batchBaseOffset(batch, 0), batchEndOffset(batch, 0)];
    const original = this.written[baseOffset];
    const where = `the batch at ${baseOffset}`;
    if (!batchCrcMatches(batch, 0)) return `${where} has a wrong checksum`;
    if (batchMaxTimestamp(batch, 0) !== Math.max(-1, ...records.map(({ timestampMs }) => timestampMs)))
      return `${where} has a wrong time`;
    if (!batchIsGap(batch, 0) && original?.header !== headerOf(batch)) return `${where} has another header`;
    if (records.length > 0 && original?.compression !== batchCompression(batch, 0)) return `${where} has another codec`;
    for (let offset = baseOffset; offset < endOffset; offset++) {
      const record = records.find((candidate) => candidate.offset === offset);
      const written = this.written[offset];
      if (written?.epoch !== batchLeaderEpoch(batch, 0)) return `${where} has another epoch than offset ${offset}`;
      if (record === undefined && !this.mayGo(offset)) return `the record at ${offset} is lost`;
      if (record === undefined) continue;
      if (textOf(record) !== written.text) return `the record at ${offset} has changed`;
      if (written.fate !== 'committed' && !batchIsTransactional(batch, 0))
        return `the record at ${offset} has left its transaction`;
    }
    return undefined;
  }

  /** A key that is deleted, yet has a value for someone who reads just the records at these offsets. */
  revivedKey(offsets: readonly number[]): string | undefined {
    const read = new Map<string | undefined, Written>();
    for (const record of offsets.map((offset) => this.written[offset]!))
      if (record.fate === 'committed') read.set(record.key, record);
    return [...this.latest].find(([key, { isTombstone }]) => isTombstone && read.get(key)?.isTombstone === false)?.[0];
  }

  private settle(records: readonly Written[], isCommit: boolean): void {
    for (const record of records) {
      record.fate = isCommit ? 'committed' : 'aborted';
      if (isCommit && record.key !== undefined && record.offset > (this.latest.get(record.key)?.offset ?? -1))
        this.latest.set(record.key, record);
    }
  }
}

function headerOf(batch: Buffer): string {
  const fields = [batchBaseOffset, batchEndOffset, batchProducerId, batchProducerEpoch, batchBaseSequence];
  return fields.map((field) => field(batch, 0)).join();
}

function textOf({ key, value, headers, timestampMs }: DecodedRecord): string {
  return JSON.stringify([key?.toString('latin1'), value?.toString('latin1'), headers, timestampMs]);
}
