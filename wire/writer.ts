import { writeInt32, writeInt64 } from './integers.js';
import { STRING_BYTES_MAX } from './limits.js';
import { type Loan, LOAN_BYTES_MIN } from './loans.js';

const FIRST_BUFFER_BYTES = 256;
const UUID_TEXT_LENGTH = 22;

/** Writes into the buffer it is given, and moves to a larger one of its own when that is full. */
export class Writer {
  position = 0;

  /** If it is given `loans`, large pieces of records are listed there and not copied. */
  constructor(
    private buffer: Buffer = Buffer.allocUnsafe(FIRST_BUFFER_BYTES),
    private readonly loans?: Loan[],
  ) {}

  /** A view of what was written, not a copy. */
  finish(): Buffer {
    return this.buffer.subarray(0, this.position);
  }

  int8(value: number): void {
    const at = this.reserve(1);
    this.buffer[at] = value;
  }

  int16(value: number): void {
    const at = this.reserve(2);
    this.buffer[at] = value >> 8;
    this.buffer[at + 1] = value;
  }

  int32(value: number): void {
    this.patchInt32(this.reserve(4), value);
  }

  /** Overwrites an int32 written earlier, such as a frame's size. */
  patchInt32(at: number, value: number): void {
    writeInt32(this.buffer, at, value);
  }

  uint32(value: number): void {
    this.int32(value);
  }

  int64(value: number): void {
    const at = this.reserve(8);
    writeInt64(this.buffer, at, value);
  }

  float64(value: number): void {
    const at = this.reserve(8);
    this.buffer.writeDoubleBE(value, at);
  }

  boolean(value: boolean): void {
    this.int8(value ? 1 : 0);
  }

  uvarint(value: number): void {
    let rest = value >>> 0;
    for (; rest >= 0x80; rest >>>= 7) this.int8(rest | 0x80);
    this.int8(rest);
  }

  varint(value: number): void {
    this.uvarint((value << 1) ^ (value >> 31));
  }

  varlong(value: number): void {
    const magnitude = value < 0 ? -value - 1 : value;
    let byte = (magnitude % 64) * 2 + (value < 0 ? 1 : 0);
    for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
      this.int8(byte | 0x80);
      byte = rest % 128;
    }
    this.int8(byte);
  }

  uuid(value: string): void {
    const at = this.reserve(16);
    if (value.length !== UUID_TEXT_LENGTH || this.buffer.write(value, at, 16, 'base64url') !== 16) {
      throw new RangeError(`${JSON.stringify(value)} is not a uuid of ${UUID_TEXT_LENGTH} base64url characters`);
    }
  }

  string(value: string, compact: boolean): void {
    const sizeBytes = Buffer.byteLength(value);
    if (sizeBytes > STRING_BYTES_MAX) {
      throw new RangeError(`cannot encode a string of ${sizeBytes} bytes: the limit is ${STRING_BYTES_MAX}`);
    }
    if (compact) this.uvarint(sizeBytes + 1);
    else this.int16(sizeBytes);
    const at = this.reserve(sizeBytes);
    if (sizeBytes > 0) this.buffer.write(value, at, sizeBytes);
  }

  nullableString(value: string | null, compact: boolean): void {
    if (value !== null) this.string(value, compact);
    else if (compact) this.int8(0);
    else this.int16(-1);
  }

  bytes(value: Uint8Array, compact: boolean): void {
    this.arrayLength(value.length, compact);
    this.raw(value);
  }

  nullableBytes(value: Uint8Array | null, compact: boolean): void {
    if (value === null) this.arrayLength(-1, compact);
    else this.bytes(value, compact);
  }

  /** One bytes field, from one piece or several. */
  records(value: Buffer | readonly Buffer[] | null, compact: boolean): void {
    if (value === null || value instanceof Uint8Array) {
      this.nullableBytes(value, compact);
      return;
    }
    let sizeBytes = 0;
    for (const piece of value) sizeBytes += piece.length;
    this.arrayLength(sizeBytes, compact);
    for (const piece of value) {
      if (this.loans === undefined || piece.length < LOAN_BYTES_MIN) this.raw(piece);
      else this.loans.push({ at: this.position, bytes: piece });
    }
  }

  /** Bytes with no length before them. */
  raw(value: Uint8Array): void {
    const at = this.reserve(value.length);
    this.buffer.set(value, at);
  }

  /** -1 stands for null. */
  arrayLength(length: number, compact: boolean): void {
    if (compact) this.uvarint(length + 1);
    else this.int32(length);
  }

  /** Returns where the field's content starts, to be passed to `endTaggedField` once that is written. */
  beginTaggedField(tag: number): number {
    this.uvarint(tag);
    return this.reserve(1) + 1;
  }

  endTaggedField(start: number): void {
    // One byte was left for the size. The rare field that needs more is moved along.
    const sizeBytes = this.position - start;
    const extraBytes = Math.floor((31 - Math.clz32(sizeBytes | 1)) / 7);
    if (extraBytes > 0) {
      this.reserve(extraBytes);
      this.buffer.copyWithin(start + extraBytes, start, start + sizeBytes);
    }
    this.position = start - 1;
    this.uvarint(sizeBytes);
    this.position += sizeBytes;
  }

  /** Claims the next bytes and returns where they start. It may replace `this.buffer`, so read that afterwards. */
  private reserve(length: number): number {
    const at = this.position;
    if (at + length > this.buffer.length) {
      // The margin lets the few fields after one large value follow without a second move.
      const larger = Buffer.allocUnsafe(Math.max(this.buffer.length * 2, at + length + FIRST_BUFFER_BYTES));
      this.buffer.copy(larger, 0, 0, at);
      this.buffer = larger;
    }
    this.position = at + length;
    return at;
  }
}
