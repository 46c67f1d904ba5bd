// Big-endian integers. V8 looks Buffer's own methods up afresh at every call, which costs more than the read.
// An int64 is a JavaScript number: offsets and timestamps fit in 53 bits, and BigInt would allocate on every read.

const TWO_TO_32 = 2 ** 32;
const TWO_TO_63 = 2 ** 63;

export function readInt32(buffer: Buffer, at: number): number {
  if (at + 4 > buffer.length) throw outOfBounds(at);
  return (buffer[at]! << 24) | (buffer[at + 1]! << 16) | (buffer[at + 2]! << 8) | buffer[at + 3]!;
}

/** Keeps the low 32 bits, so it also writes an unsigned value. */
export function writeInt32(buffer: Buffer, at: number, value: number): void {
  if (at + 4 > buffer.length) throw outOfBounds(at);
  buffer[at] = value >> 24;
  buffer[at + 1] = value >> 16;
  buffer[at + 2] = value >> 8;
  buffer[at + 3] = value;
}

function outOfBounds(at: number): RangeError {
  return new RangeError(`the integer at byte ${at} is outside its buffer`);
}

/** Exact up to 2^53, and the nearest number beyond that. */
export function readInt64(buffer: Buffer, at: number): number {
  const high = readInt32(buffer, at);
  const low = readInt32(buffer, at + 4);
  // A value that fits in 32 bits skips floating point, so that V8 keeps it unboxed.
  return high === low >> 31 ? low : high * TWO_TO_32 + (low >>> 0);
}

/** Clamps to the int64 range, so that Infinity means "the largest". */
export function writeInt64(buffer: Buffer, at: number, value: number): void {
  if (value >= TWO_TO_63) {
    writeInt32(buffer, at, 0x7fffffff);
    writeInt32(buffer, at + 4, -1);
    return;
  }
  const whole = Math.max(Math.trunc(value), -TWO_TO_63);
  writeInt32(buffer, at, Math.floor(whole / TWO_TO_32));
  writeInt32(buffer, at + 4, whole | 0);
}

export function viewOf(buffer: Buffer): DataView {
  return new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
}
