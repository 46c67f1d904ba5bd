import { alignUp } from '../../src/platform/disk.js';
import { Inode } from './inode.js';
import { Names } from './names.js';
import type { World } from './world.js';

const CAPACITY_BYTES = 2 ** 34;

/** A machine's storage, which outlives its processes. They use it through a `FakeDisk`. */
export class Drive {
  names = new Names();
  capacityBytes = CAPACITY_BYTES;
  /** The capacity is a user's quota: it has an error of its own, and does not show in the free space. */
  isQuota = false;
  /** Multiplies the time that each operation takes. */
  slowness = 1;
  /** Operations on the paths that this accepts do not finish until it is cleared. */
  holds: ((path: string) => boolean) | undefined;
  /** The next write or sync fails with EIO. */
  failsNextWrite = false;
  /** For each operation under way, what it leaves behind if its process ends first. */
  readonly unfinished = new Set<() => void>();
  /** The latest block writes, oldest first. */
  readonly writes: { readonly inode: Inode; readonly position: number }[] = [];

  constructor(
    readonly world: World,
    readonly name: string,
    readonly delayMsMax: number,
    private readonly becameDurable: (block: Buffer) => void = () => {},
  ) {}

  get freeBytes(): number {
    let usedBytes = 0;
    for (const inode of this.names.files.values()) usedBytes += alignUp(inode.sizeBytes);
    return Math.max(0, this.capacityBytes - usedBytes);
  }

  get reportedFreeBytes(): number {
    return this.freeBytes + (this.isQuota ? CAPACITY_BYTES - this.capacityBytes : 0);
  }

  hasRoomFor(bytes: number): boolean {
    return bytes <= 0 || this.capacityBytes === CAPACITY_BYTES || alignUp(bytes) <= this.freeBytes;
  }

  newInode(): Inode {
    return new Inode(this.becameDurable);
  }

  /** Something else takes all the space but `leftBytes`. Returns the step that frees it. */
  fill(leftBytes: number): () => void {
    this.capacityBytes -= Math.max(0, this.freeBytes - leftBytes);
    return () => (this.capacityBytes = CAPACITY_BYTES);
  }

  processEnded(): void {
    if (this.unfinished.size > 0) this.world.reach('a write was cut off');
    for (const abandon of this.unfinished) abandon();
    this.unfinished.clear();
  }

  losePower(): void {
    const { dice } = this.world;
    this.processEnded();
    if (this.names.losePower(dice)) this.world.reach('a change of a name was lost');
    for (const inode of this.names.files.values()) inode.losePower(dice);
  }

  wipe(): void {
    this.unfinished.clear();
    this.names = new Names();
  }

  /** For good, behind the back of any process. */
  loseFile(path: string): void {
    this.names.set(path, undefined);
    this.names.beginSync((other) => other === path)();
  }
}
