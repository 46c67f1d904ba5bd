import { readInt32, readInt64 } from './integers.js';
import { MESSAGE_ELEMENTS_MAX, STRING_BYTES_MAX } from './limits.js';

/** The bytes are not the message they claim to be. Decoding throws nothing else. */
export class MalformedMessageError extends Error {
  override readonly name = 'MalformedMessageError';
}

/** Reads one message. Every length is checked against the bytes that remain before anything is allocated. */
export class Reader {
  position: number;
  private elementsLeft: number;

  constructor(
    private readonly buffer: Buffer,
    start = 0,
    private readonly end = buffer.length,
    private readonly elementsMax = MESSAGE_ELEMENTS_MAX,
  ) {
    this.position = start;
    this.elementsLeft = elementsMax;
  }

  get remaining(): number {
    return this.end - this.position;
  }

  int8(): number {
    return (this.buffer[this.take(1)]! << 24) >> 24;
  }

  int16(): number {
    const at = this.take(2);
    return ((this.buffer[at]! << 24) >> 16) | this.buffer[at + 1]!;
  }

  int32(): number {
    return readInt32(this.buffer, this.take(4));
  }

  uint32(): number {
    return this.int32() >>> 0;
  }

  int64(): number {
    return readInt64(this.buffer, this.take(8));
  }

  float64(): number {
    return this.buffer.readDoubleBE(this.take(8));
  }

  boolean(): boolean {
    return this.buffer[this.take(1)] !== 0;
  }

  uvarint(): number {
    let value = 0;
    for (let shift = 0; shift < 28; shift += 7) {
      const byte = this.buffer[this.take(1)]!;
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    const last = this.buffer[this.take(1)]!;
    if (last > 0x0f) throw new MalformedMessageError('a varint does not fit in 32 bits');
    return (value | (last << 28)) >>> 0;
  }

  varint(): number {
    const zigzag = this.uvarint();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  varlong(): number {
    // The sign is taken off first: doubled by the zigzag, a safe integer would no longer be exact.
    let byte = this.buffer[this.take(1)]!;
    const negative = (byte & 1) === 1;
    let magnitude = (byte & 0x7f) >> 1;
    for (let scale = 64; byte >= 0x80; scale *= 128) {
      byte = this.buffer[this.take(1)]!;
      if (scale === 2 ** 62 && byte > 1) throw new MalformedMessageError('a varlong does not fit in 64 bits');
      magnitude += (byte & 0x7f) * scale;
    }
    return negative ? -magnitude - 1 : magnitude;
  }

  uuid(): string {
    const at = this.take(16);
    return this.buffer.toString('base64url', at, at + 16);
  }

  string(compact: boolean): string {
    return this.nullableString(compact) ?? unexpectedNull('string');
  }

  nullableString(compact: boolean): string | null {
    const length = compact ? this.uvarint() - 1 : this.int16();
    if (length < 0) return null;
    if (length > STRING_BYTES_MAX) throw stringTooLong(length);
    const at = this.take(length);
    const text = this.buffer.toString('utf8', at, at + length);
    // Each invalid byte becomes a three-byte replacement character, and replies must be able to echo the result.
    if (length * 3 > STRING_BYTES_MAX && Buffer.byteLength(text) > STRING_BYTES_MAX) {
      throw stringTooLong(Buffer.byteLength(text));
    }
    return text;
  }

  /** A view of the reader's buffer, not a copy. */
  bytes(compact: boolean): Buffer {
    return this.nullableBytes(compact) ?? unexpectedNull('bytes field');
  }

  nullableBytes(compact: boolean): Buffer | null {
    const length = compact ? this.uvarint() - 1 : this.int32();
    return length < 0 ? null : this.raw(length);
  }

  /** A view of the next bytes, which have no length before them. */
  raw(length: number): Buffer {
    const at = this.take(length);
    return this.buffer.subarray(at, at + length);
  }

  skip(length: number): void {
    this.take(length);
  }

  /** The number of elements that follow, or -1 for null. */
  arrayLength(compact: boolean): number {
    const length = compact ? this.uvarint() - 1 : this.int32();
    return length < 0 ? -1 : this.admitElements(length);
  }

  /** For the versions in which an array may not be null. */
  requiredArrayLength(compact: boolean): number {
    const length = this.arrayLength(compact);
    return length < 0 ? unexpectedNull('array') : length;
  }

  taggedFieldCount(): number {
    return this.admitElements(this.uvarint());
  }

  /** Confirms that a known tagged field took exactly the size it declared. */
  endTaggedField(start: number, sizeBytes: number): void {
    if (this.position - start !== sizeBytes) {
      throw new MalformedMessageError(`a tagged field declares ${sizeBytes} bytes but holds ${this.position - start}`);
    }
  }

  skipTaggedFields(): void {
    for (let left = this.taggedFieldCount(); left > 0; left--) {
      this.uvarint();
      this.take(this.uvarint());
    }
  }

  private admitElements(count: number): number {
    if (count > this.remaining) {
      throw new MalformedMessageError(`${count} elements cannot fit in the ${this.remaining} bytes that remain`);
    }
    this.elementsLeft -= count;
    if (this.elementsLeft < 0) {
      throw new MalformedMessageError(`the message has more than ${this.elementsMax} elements`);
    }
    return count;
  }

  /** Steps over the next bytes and returns where they start. */
  private take(length: number): number {
    const at = this.position;
    if (length < 0 || length > this.end - at) {
      throw new MalformedMessageError(`a field needs ${length} bytes but ${this.end - at} remain`);
    }
    this.position = at + length;
    return at;
  }
}

function unexpectedNull(kind: string): never {
  throw new MalformedMessageError(`a required ${kind} is null`);
}

function stringTooLong(sizeBytes: number): MalformedMessageError {
  return new MalformedMessageError(`a string of ${sizeBytes} bytes is over the limit of ${STRING_BYTES_MAX}`);
}
