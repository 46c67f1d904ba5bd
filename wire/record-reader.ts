import {
  batchBaseOffset,
  batchBaseTimestamp,
  batchHasLogAppendTime,
  batchHasReferences,
  batchMaxTimestamp,
  batchRecordCount,
} from './batch.js';
import { MalformedMessageError, Reader } from './reader.js';
import { decodeReference, type Reference, REFERENCE_RECORD } from './references.js';

export interface RecordHeader {
  readonly key: string;
  readonly value: Buffer | null;
}

export interface RecordPosition {
  readonly offset: number;
  readonly timestampMs: number;
}

export interface DecodedRecord extends RecordPosition {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: RecordHeader[];
  /** Of a value that lies in the object store. `value` is then only the reference's own bytes, which no client may see. */
  readonly reference?: Reference;
}

/** Steps through the uncompressed records of a batch, reading no more of each than it is asked for. */
class RecordCursor {
  offset = 0;
  timestampMs = 0;
  private readonly reader: Reader;
  private readonly baseOffset: number;
  private readonly baseTimestampMs: number;
  private readonly appendTimeMs: number | undefined;
  private recordsLeft: number;
  private recordEnd = 0;
  private readonly mayRefer: boolean;
  private refers = false;

  constructor(batch: Buffer, records: Buffer, count = batchRecordCount(batch, 0)) {
    this.reader = new Reader(records);
    this.baseOffset = batchBaseOffset(batch, 0);
    this.baseTimestampMs = batchBaseTimestamp(batch, 0);
    this.appendTimeMs = batchHasLogAppendTime(batch, 0) ? batchMaxTimestamp(batch, 0) : undefined;
    this.recordsLeft = count;
    this.mayRefer = batchHasReferences(batch, 0);
  }

  next(): boolean {
    if (this.recordsLeft-- <= 0) return false;
    const reader = this.reader;
    reader.skip(this.recordEnd - reader.position);
    const sizeBytes = reader.varint();
    this.recordEnd = reader.position + sizeBytes;
    this.refers = reader.int8() === REFERENCE_RECORD && this.mayRefer;
    const createTimeMs = this.baseTimestampMs + reader.varlong();
    this.timestampMs = this.appendTimeMs ?? createTimeMs;
    this.offset = this.baseOffset + reader.varint();
    return true;
  }

  read(): DecodedRecord {
    const key = this.bytes();
    const value = this.bytes();
    const headers: RecordHeader[] = [];
    for (let left = this.reader.varint(); left > 0; left--) {
      headers.push({ key: this.reader.raw(this.reader.varint()).toString(), value: this.bytes() });
    }
    if (this.reader.position !== this.recordEnd) {
      throw new MalformedMessageError(`the record at offset ${this.offset} does not match its length`);
    }
    const record = { offset: this.offset, timestampMs: this.timestampMs, key, value, headers };
    return this.refers ? { ...record, reference: decodeReference(value!) } : record;
  }

  private bytes(): Buffer | null {
    const length = this.reader.varint();
    return length < 0 ? null : this.reader.raw(length);
  }
}

/** With `count`, only that many are read. */
export function readRecords(batch: Buffer, records: Buffer, count?: number): DecodedRecord[] {
  const cursor = new RecordCursor(batch, records, count);
  const decoded: DecodedRecord[] = [];
  while (cursor.next()) decoded.push(cursor.read());
  return decoded;
}

/** The first record that is at or past `least` in both offset and time. */
export function findRecord(batch: Buffer, records: Buffer, least: RecordPosition): RecordPosition | undefined {
  const cursor = new RecordCursor(batch, records);
  while (cursor.next()) {
    const { offset, timestampMs } = cursor;
    if (offset >= least.offset && timestampMs >= least.timestampMs) return { offset, timestampMs };
  }
  return undefined;
}
