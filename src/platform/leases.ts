// Pooled memory for bytes that pass through several hands. Whoever uses them last gives them back, or nobody does.
// Fresh buffers at the rate of a busy HTTP port would have the engine collect its whole heap several times a second.
import { bufferPool } from './buffer-pool.js';

const LEASE_BYTES_MIN = 16 * 1024;

const leased = new WeakMap<ArrayBufferLike, Buffer>();

/** With arbitrary content. */
export function lease(sizeBytes: number): Buffer {
  if (sizeBytes < LEASE_BYTES_MIN) return Buffer.allocUnsafe(sizeBytes);
  const memory = bufferPool.take(sizeBytes);
  leased.set(memory.buffer, memory);
  return memory.subarray(0, sizeBytes);
}

export function leaseCopy(pieces: readonly Buffer[]): Buffer {
  const copy = lease(pieces.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const piece of pieces) at += piece.copy(copy, at);
  return copy;
}

/** Takes any view of a lease, once, when nothing will read it again. Other buffers are ignored. */
export function giveBack({ buffer }: Buffer): void {
  const memory = leased.get(buffer);
  if (memory === undefined) return;
  leased.delete(buffer);
  bufferPool.give(memory);
}
