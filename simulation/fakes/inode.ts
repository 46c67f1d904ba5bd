import { BLOCK_BYTES } from '../../src/platform/disk.js';
import { allocateDirty } from './aligned-memory.js';
import type { Dice } from './dice.js';

const SECTOR_BYTES = 512;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/** The content of one file: what a read sees, and what a power failure would leave. Blocks never change once stored. */
export class Inode {
  sizeBytes = 0;
  private durableBytes = 0;
  private readonly blocks: (Buffer | undefined)[] = [];
  /** For each block that is not durable, what the medium holds in its place. */
  private readonly onMedium = new Map<number, Buffer>();

  constructor(private readonly becameDurable: (block: Buffer) => void) {}

  write(buffers: readonly Buffer[], position: number, isDurable: boolean): void {
    const content = buffers.length === 1 ? buffers[0]! : Buffer.concat(buffers);
    for (let at = 0; at < content.length; at += BLOCK_BYTES) {
      const block = allocateDirty(BLOCK_BYTES);
      const copied = content.copy(block, 0, at);
      if (copied < BLOCK_BYTES) block.fill(0, copied);
      this.store((position + at) / BLOCK_BYTES, block, isDurable);
    }
    this.sizeBytes = Math.max(this.sizeBytes, position + content.length);
    if (isDurable) this.durableBytes = Math.max(this.durableBytes, position + content.length);
  }

  /** A write that was cut off: all, none or any of its sectors arrive, and none is durable. */
  writeTorn(buffers: readonly Buffer[], position: number, dice: Dice): void {
    const content = Buffer.concat(buffers);
    const share = dice.pick([0, 0.5, 0.9, 1, 1]);
    if (share === 0) return;
    const old = Buffer.alloc(content.length);
    this.read(old, position);
    this.write([blend(old, content, share, dice)], position, false);
  }

  read(target: Buffer, position: number): number {
    const length = Math.max(0, Math.min(target.length, this.sizeBytes - position));
    for (let at = 0; at < length; at += BLOCK_BYTES) {
      const block = this.blocks[(position + at) / BLOCK_BYTES] ?? ZEROS;
      target.set(length - at < BLOCK_BYTES ? block.subarray(0, length - at) : block, at);
    }
    return length;
  }

  content(): Buffer {
    const content = Buffer.allocUnsafe(this.sizeBytes);
    this.read(content, 0);
    return content;
  }

  sync(): void {
    for (const index of this.onMedium.keys()) this.store(index, this.blocks[index]!, true);
    this.durableBytes = this.sizeBytes;
  }

  losePower(dice: Dice): void {
    if (this.onMedium.size === 0) return;
    const share = dice.pick([0, 0.5, 0.9, 1]);
    for (const [index, old] of this.onMedium) this.store(index, blend(old, this.blocks[index]!, share, dice), true);
    this.cutTo(dice.pick([this.durableBytes, this.sizeBytes, dice.integer(this.durableBytes, this.sizeBytes)]));
  }

  flipBit(position: number, bit: number): void {
    const index = Math.floor(position / BLOCK_BYTES);
    const block = Buffer.from(this.blocks[index] ?? ZEROS);
    block[position % BLOCK_BYTES]! ^= 1 << bit;
    this.blocks[index] = block;
  }

  cutTo(sizeBytes: number): void {
    this.sizeBytes = this.durableBytes = sizeBytes;
    this.blocks.length = Math.ceil(sizeBytes / BLOCK_BYTES);
    for (const index of this.onMedium.keys()) if (index >= this.blocks.length) this.onMedium.delete(index);
    const last = this.blocks.at(-1);
    if (last !== undefined && sizeBytes % BLOCK_BYTES > 0)
      this.blocks[this.blocks.length - 1] = Buffer.from(last).fill(0, sizeBytes % BLOCK_BYTES);
  }

  private store(index: number, block: Buffer, isDurable: boolean): void {
    if (isDurable) {
      this.onMedium.delete(index);
      this.becameDurable(block);
    } else if (!this.onMedium.has(index)) this.onMedium.set(index, this.blocks[index] ?? ZEROS);
    this.blocks[index] = block;
  }
}

/** Takes each sector from `fresh` with the given probability. */
function blend(old: Buffer, fresh: Buffer, share: number, dice: Dice): Buffer {
  const result = Buffer.from(old);
  for (let at = 0; at < result.length; at += SECTOR_BYTES) {
    if (dice.chance(share)) fresh.copy(result, at, at, at + SECTOR_BYTES);
  }
  return result;
}
