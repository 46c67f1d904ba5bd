import { allocateAligned } from '../platform/aligned-memory.js';
import { alignDown, alignUp, type BlockFile, errorCodeOf } from '../platform/disk.js';

const READS_AT_ONCE = 2;
/** What callers should keep a read to, unless one batch is larger. */
export const READ_BYTES_MAX = 2 * 1024 * 1024;

/** Does a few reads at a time, into aligned memory that it reuses. */
export class BlockReader {
  private readonly idleMemory = Array.from({ length: READS_AT_ONCE }, (): Buffer => Buffer.alloc(0));
  private readonly waiting: ((memory: Buffer) => void)[] = [];

  /** Lends out the blocks that cover a range. A file that is short, missing or unreadable yields fewer bytes. */
  async withBlocks<Result>(
    open: () => Promise<BlockFile>,
    from: number,
    to: number,
    use: (blocks: Buffer) => Result,
  ): Promise<Result> {
    let memory = this.idleMemory.pop() ?? (await new Promise<Buffer>((resolve) => this.waiting.push(resolve)));
    try {
      const sizeBytes = Math.max(0, alignUp(to) - alignDown(from));
      if (sizeBytes > memory.length) memory = allocateAligned(Math.max(sizeBytes, 2 * memory.length));
      const blocks = memory.subarray(0, sizeBytes);
      const readBytes = await open()
        .then((file) => file.read(blocks, alignDown(from)))
        .catch(unlessUnreadable);
      return use(blocks.subarray(0, readBytes ?? 0));
    } finally {
      const next = this.waiting.shift();
      if (next === undefined) this.idleMemory.push(memory);
      else next(memory);
    }
  }
}

/** Passes on every error but those that mean that the stored bytes are gone. */
export function unlessUnreadable(error: unknown): undefined {
  if (!['ENOENT', 'EIO', 'EBADMSG', 'EUCLEAN'].includes(errorCodeOf(error) ?? '')) throw error;
  return undefined;
}
