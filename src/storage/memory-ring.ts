import { allocateAligned } from '../platform/aligned-memory.js';
import { assert } from '../platform/assert.js';
import { alignUp } from '../platform/disk.js';

/**
 * The node's one cache of recent batches, shared by all logs and overwritten oldest first. A position counts bytes
 * since the node started, so it also tells whether its bytes are still there.
 */
export class MemoryRing {
  memory: Buffer;
  /** Where the next batch goes. */
  head = 0;
  /** Everything below this is in segments and may be overwritten. */
  floor = 0;

  constructor(
    sizeBytes: number,
    private readonly directBytesMin: number,
  ) {
    this.memory = allocateAligned(alignUp(sizeBytes));
  }

  get oldestPosition(): number {
    return this.head - this.memory.length;
  }

  get pinnedBytes(): number {
    return this.head - this.floor;
  }

  indexOf(position: number): number {
    // After 2 GiB a position is a double. `%` is then a call, and its boxed result slows every function that gets it.
    const { length } = this.memory;
    return (position - Math.floor(position / length) * length) >>> 0;
  }

  /** A direct batch gets whole blocks to itself, so that it can be written to disk from where it lies. */
  isDirect(sizeBytes: number): boolean {
    return sizeBytes >= this.directBytesMin;
  }

  /** Whether the batch fits into a share of the ring. An empty ring has room for anything. */
  hasRoom(sizeBytes: number, share: number): boolean {
    const bytes = this.isDirect(sizeBytes) ? alignUp(sizeBytes) : sizeBytes;
    return this.floor === this.head || this.placeFor(bytes) + bytes - this.floor <= this.memory.length * share;
  }

  allocate(sizeBytes: number): number {
    const bytes = this.isDirect(sizeBytes) ? alignUp(sizeBytes) : sizeBytes;
    const wasEmpty = this.floor === this.head;
    if (wasEmpty && bytes > this.memory.length) this.grow(bytes);
    const position = this.placeFor(bytes);
    if (wasEmpty) this.floor = position;
    this.head = position + bytes;
    assert(this.pinnedBytes <= this.memory.length, 'a batch overwrote one that is not in a segment yet');
    return position;
  }

  private placeFor(bytes: number): number {
    const position = this.isDirect(bytes) ? alignUp(this.head) : this.head;
    const index = this.indexOf(position);
    return index + bytes > this.memory.length ? position + this.memory.length - index : position;
  }

  /** A leader with a larger budget may send a batch that exceeds ours. */
  private grow(bytes: number): void {
    this.memory = allocateAligned(alignUp(bytes));
    // A whole lap on, every earlier position counts as overwritten.
    this.head += 2 * this.memory.length - this.indexOf(this.head);
  }
}
