// Kafka's int64 as a JavaScript number. Offsets and timestamps fit in 53 bits, and BigInt would allocate on every read.

const TWO_TO_32 = 2 ** 32;
const TWO_TO_63 = 2 ** 63;

/** Exact up to 2^53, and the nearest number beyond that. */
export function readInt64(buffer: Buffer, at: number): number {
  const high = buffer.readInt32BE(at);
  const low = buffer.readInt32BE(at + 4);
  // A value that fits in 32 bits skips floating point, so that V8 keeps it unboxed.
  return high === low >> 31 ? low : high * TWO_TO_32 + (low >>> 0);
}

/** Clamps to the int64 range, so that Infinity means "the largest". */
export function writeInt64(buffer: Buffer, at: number, value: number): void {
  if (value >= TWO_TO_63) {
    buffer.writeInt32BE(0x7fffffff, at);
    buffer.writeInt32BE(-1, at + 4);
    return;
  }
  const whole = Math.max(Math.trunc(value), -TWO_TO_63);
  buffer.writeInt32BE(Math.floor(whole / TWO_TO_32), at);
  buffer.writeInt32BE(whole | 0, at + 4);
}
