// Stands in for src/platform/aligned-memory.ts, whose every call reserves gigabytes of address space.
import { alignUp } from '../../src/platform/disk.js';

const CHUNK_BYTES = 16 * 1024 * 1024;

const chunks: ArrayBuffer[] = [];
let chunkIndex = 0;
let usedBytes = 0;

/** With whatever an earlier run left in it. */
export function allocateDirty(bytes: number): Buffer {
  if (bytes > CHUNK_BYTES) return Buffer.from(new ArrayBuffer(Math.ceil(bytes / CHUNK_BYTES) * CHUNK_BYTES), 0, bytes);
  if (usedBytes + bytes > CHUNK_BYTES) {
    chunkIndex++;
    usedBytes = 0;
  }
  const memory = Buffer.from((chunks[chunkIndex] ??= new ArrayBuffer(CHUNK_BYTES)), usedBytes, bytes);
  usedBytes += alignUp(bytes);
  return memory;
}

export function allocateAligned(bytes: number): Buffer {
  return allocateDirty(bytes).fill(0);
}

/** Takes everything back at the end of a run. */
export function releaseAligned(): void {
  chunkIndex = usedBytes = 0;
}
