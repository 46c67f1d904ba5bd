// One LZ4 block: sequences of some literal bytes and then a copy of earlier output. Libraries accept endings that the
// reference decoder refuses, so every sequence has to be read here anyway, and copying while reading is the cheaper half.

/** Short runs are copied eight bytes at a time, which reads and writes up to this far past their end. */
export const OVERRUN_BYTES = 8;
const LONG_RUN_BYTES = 96;

/**
 * Inflates the block that lies in `memory` from `start` to `end` to the same memory at `outStart`. Returns the end of
 * the output, or -1 if that would pass `outLimit`. Both areas have `OVERRUN_BYTES` to spare after them.
 */
export function inflateBlock(
  memory: Buffer,
  view: DataView,
  { start, end, outStart, outLimit, blockBytesMax }: BlockPlace,
): number {
  const outEnd = outStart + blockBytesMax;
  let at = start;
  let out = outStart;
  while (at < end) {
    const token = view.getUint8(at++);
    let literalBytes = token >> 4;
    for (let more = literalBytes === 15; more && at < end; more = memory[at++] === 255) literalBytes += memory[at]!;
    if (literalBytes > end - at) break;
    if (literalBytes > outLimit - out) return -1;
    copy(memory, view, at, out, literalBytes);
    at += literalBytes;
    out += literalBytes;
    if (at === end) return out;

    // The reference decoder, which Java and librdkafka use, needs these margins after every copy.
    if (at > end - 8 || out > outEnd - 12) break;
    const distance = view.getUint16(at, true);
    at += 2;
    if (distance === 0 || distance > out - outStart) throw new Error('a block copies from outside itself');
    let copyBytes = token & 15;
    for (let more = copyBytes === 15; more && at < end; more = memory[at++] === 255) copyBytes += memory[at]!;
    copyBytes += 4;
    if (at > end - 6 || copyBytes > outEnd - 5 - out) break;
    if (copyBytes > outLimit - out) return -1;
    if (distance >= copyBytes) copy(memory, view, out - distance, out, copyBytes);
    else repeat(memory, out - distance, out, out + copyBytes);
    out += copyBytes;
  }
  throw new Error('a block does not end in literal bytes within its size');
}

export interface BlockPlace {
  readonly start: number;
  readonly end: number;
  readonly outStart: number;
  readonly outLimit: number;
  /** What the frame allows. */
  readonly blockBytesMax: number;
}

function copy(memory: Buffer, view: DataView, from: number, to: number, sizeBytes: number): void {
  if (sizeBytes >= LONG_RUN_BYTES) {
    memory.copyWithin(to, from, from + sizeBytes);
    return;
  }
  let done = 0;
  do {
    view.setInt32(to + done, view.getInt32(from + done, true), true);
    view.setInt32(to + done + 4, view.getInt32(from + done + 4, true), true);
    done += 8;
  } while (done < sizeBytes);
}

/** A copy that overlaps its source repeats it. Each pass doubles what there is to copy from. */
function repeat(memory: Buffer, from: number, to: number, end: number): void {
  for (let at = to; at < end; at += at - from) memory.copyWithin(at, from, from + Math.min(at - from, end - at));
}
