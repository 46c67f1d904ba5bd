import type { ByteRange } from '../../objects/store.js';
import { bufferPool } from '../../platform/buffer-pool.js';

/** As large as a block, so that the memory which the cache has just freed serves again. */
const PAGE_BYTES = 1024 * 1024;

/** A whole object in borrowed memory. Its index comes last, so its blocks cannot be told apart while it arrives. */
export class StagedObject {
  private readonly pages: Buffer[] = [];
  private filledBytes = 0;

  constructor(private readonly sizeBytes: number) {
    for (let at = 0; at < sizeBytes; at += PAGE_BYTES)
      this.pages.push(bufferPool.take(Math.min(PAGE_BYTES, sizeBytes - at)));
  }

  append(chunk: Buffer): void {
    for (let at = 0; at < chunk.length && this.filledBytes < this.sizeBytes;) {
      const copied = chunk.copy(this.pageAt(this.filledBytes), this.filledBytes % PAGE_BYTES, at);
      at += copied;
      this.filledBytes += copied;
    }
  }

  *chunks({ start, end }: ByteRange): Generator<Buffer> {
    for (let at = start; at < end;) {
      const within = at % PAGE_BYTES;
      const length = Math.min(PAGE_BYTES - within, end - at);
      yield this.pageAt(at).subarray(within, within + length);
      at += length;
    }
  }

  release(): void {
    for (const page of this.pages.splice(0)) bufferPool.give(page);
  }

  private pageAt(position: number): Buffer {
    return this.pages[Math.floor(position / PAGE_BYTES)]!;
  }
}
