import { batchBaseOffset, batchBaseTimestamp, batchRecordCount } from './batch.js';

/** Finds the offset and key of each record in a batch that has been checked, and allocates nothing. */
export class RecordScan {
  /** The memory that the positions below refer to. */
  records: Buffer = Buffer.alloc(0);
  recordAt = 0;
  recordEnd = 0;
  offset = 0;
  keyAt = 0;
  /** Negative if there is no key. */
  keyBytes = 0;
  /** Where the bytes are whose length `toValue` or `nextField` gave last. */
  fieldAt = 0;
  leftCount = 0;
  private baseOffset = 0;
  private baseTimestampMs = 0;
  private timestampAt = 0;
  private position = 0;

  /** The batch's header is in `buffer` at `at`, and its uncompressed records are in `records` from `recordsAt`. */
  begin(buffer: Buffer, at: number, records: Buffer, recordsAt: number): void {
    this.baseOffset = batchBaseOffset(buffer, at);
    this.baseTimestampMs = batchBaseTimestamp(buffer, at);
    this.leftCount = batchRecordCount(buffer, at);
    this.records = records;
    this.recordEnd = recordsAt;
  }

  /** Call only while `leftCount` is above 0. */
  next(): void {
    const { records } = this;
    this.leftCount--;
    this.position = this.recordAt = this.recordEnd;
    const sizeBytes = this.varint();
    let at = this.position;
    this.recordEnd = at + sizeBytes;
    this.timestampAt = ++at;
    while (records[at++]! >= 0x80);
    this.position = at;
    this.offset = this.baseOffset + this.varint();
    this.keyBytes = this.varint();
    this.keyAt = this.position;
  }

  /** They mean something only in a batch with references. */
  get attributes(): number {
    return this.records[this.timestampAt - 1]!;
  }

  /** Whether the record has a key and no value. */
  get isTombstone(): boolean {
    return this.keyBytes >= 0 && this.toValue() < 0;
  }

  /** The value's length, which is negative if there is none. `toHeaders` may follow. */
  toValue(): number {
    this.position = this.keyAt + Math.max(this.keyBytes, 0);
    return this.nextField();
  }

  /** Their count. Each is then two calls of `nextField`. */
  toHeaders(): number {
    return this.varint();
  }

  nextField(): number {
    const length = this.varint();
    this.fieldAt = this.position;
    if (length > 0) this.position += length;
    return length;
  }

  /** As the producer gave it. */
  get createTimeMs(): number {
    const { records } = this;
    let at = this.timestampAt;
    let byte = records[at]!;
    const isNegative = (byte & 1) === 1;
    let size = (byte & 0x7f) >> 1;
    for (let factor = 64; byte >= 0x80; factor *= 128) size += ((byte = records[++at]!) & 0x7f) * factor;
    return this.baseTimestampMs + (isNegative ? -size - 1 : size);
  }

  private varint(): number {
    const { records } = this;
    let at = this.position;
    let byte = records[at++]!;
    let bits = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) bits |= ((byte = records[at++]!) & 0x7f) << shift;
    this.position = at;
    return (bits >>> 1) ^ -(bits & 1);
  }
}
