import { allocateAligned } from '../platform/aligned-memory.js';
import { type Clock, sleep } from '../platform/clock.js';
import { alignUp, type BlockFile, type Disk, errorCodeOf, isOutOfSpace } from '../platform/disk.js';
import type { Logger } from '../telemetry/logger.js';
import type { StorageLimits } from './limits.js';

/** Each one includes those before it. */
export const Watermark = { None: 0, NoNewPartitions: 1, SmallBursts: 2, NoWrites: 3 } as const;
export type Watermark = (typeof Watermark)[keyof typeof Watermark];

const BALLAST_PATH = 'reserve';
/** A broker that lives only for one test never pays for the ballast, nor does a used-up quota pay for it constantly. */
const BALLAST_DELAY_MS = 5000;
const BALLAST_CHUNK_BYTES = 1024 * 1024;
const RETRY_AFTER_MS = 250;
/** Writes resume only with this much more than the reserve, so that the node does not flap. */
const RESUME_FACTOR = 1.1;

export interface DiskSpaceParts {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly limits: StorageLimits;
  /** 0 derives it from the limits. */
  readonly reserveBytes: number;
  /** The nodes that write to this disk, each of which needs its room at the same time. */
  readonly sharerCount?: number;
}

/**
 * Keeps room for what the node has already promised to store. Watermarks stop its own traffic in time. Against
 * another program filling the disk there is a ballast file, which is given up when a write finds no space.
 */
export class DiskSpace {
  /** The same disk, except that it waits out a lack of space or of file descriptors. */
  readonly disk: Disk;
  freeBytes = Infinity;
  private readonly reserveBytes: number;
  private readonly ballastBytes: number;
  private ballastDueMs = 0;
  /** Writes that are waiting for space. */
  private starvedCount = 0;
  private wasFull = false;
  private hasBallast = false;
  private isClosed = false;

  constructor(private readonly parts: DiskSpaceParts) {
    const { memoryBytes, checkpointBytes, journalFileBytes } = parts.limits;
    // Enough to flush all of memory, and for the journal to grow as long as it ever gets.
    const neededBytes = memoryBytes + 2 * checkpointBytes + 4 * journalFileBytes;
    this.reserveBytes = parts.reserveBytes || neededBytes * (parts.sharerCount ?? 1);
    this.ballastBytes = alignUp(Math.min(this.reserveBytes, memoryBytes + 3 * journalFileBytes));
    this.postponeBallast();
    this.disk = patientDisk(parts.disk, (attempt) => this.untilSpace(attempt));
  }

  get watermark(): Watermark {
    const reserves = this.freeBytes / this.reserveBytes;
    if (reserves < (this.wasFull ? RESUME_FACTOR : 1)) return Watermark.NoWrites;
    if (reserves < 2) return Watermark.SmallBursts;
    return reserves < 3 ? Watermark.NoNewPartitions : Watermark.None;
  }

  /** Compaction may be the only way out of a full disk, so it may borrow half of the reserve. */
  get roomToCompactBytes(): number {
    return this.freeBytes - this.reserveBytes / 2;
  }

  /** Counts an append against the last measurement, so that a burst cannot outrun the next. */
  spend(bytes: number): void {
    this.freeBytes -= bytes;
  }

  async measure(): Promise<void> {
    const { freeBytes } = await this.parts.disk.space();
    // What the file system calls free may be beyond a quota.
    this.freeBytes = this.starvedCount > 0 ? 0 : freeBytes;
    const isFull = this.watermark === Watermark.NoWrites;
    const figures = { freeBytes, reserveBytes: this.reserveBytes };
    if (isFull && !this.wasFull)
      this.parts.logger.error(figures, 'the disk is full; writes are refused until there is room');
    if (!isFull && this.wasFull) this.parts.logger.info(figures, 'the disk has room again');
    this.wasFull = isFull;
  }

  /** Lays the ballast down if it is missing and there is room for it. */
  async keepBallast(): Promise<void> {
    const { disk, clock } = this.parts;
    const isDue = !this.hasBallast && clock.monotonicMs() >= this.ballastDueMs;
    if (!isDue || this.freeBytes < RESUME_FACTOR * this.reserveBytes + this.ballastBytes) return;
    const chunk = allocateAligned(Math.min(BALLAST_CHUNK_BYTES, this.ballastBytes));
    let file: BlockFile | undefined;
    try {
      file = await disk.open(BALLAST_PATH, 'create');
      this.hasBallast = true;
      const lastAt = Math.ceil(this.ballastBytes / chunk.length - 1) * chunk.length;
      if ((await file.read(chunk, lastAt)) === chunk.length) return;
      for (let at = 0; at <= lastAt && this.hasBallast && !this.isClosed; at += chunk.length)
        await file.write([chunk], at);
    } catch (error) {
      this.postponeBallast();
      if (!isShortage(error)) throw error;
    } finally {
      await file?.close();
    }
  }

  /** Writes that wait for space fail from now on. */
  close(): void {
    this.isClosed = true;
  }

  /** Unlike a failed sync, a lack of space leaves no doubt: the same bytes are written again from our own memory. */
  private async untilSpace<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const { disk, clock } = this.parts;
    let isStarved = false;
    try {
      for (let failures = 0; ; failures++) {
        try {
          return await attempt();
        } catch (error) {
          if (!isShortage(error) || (this.isClosed && failures > 0)) throw error;
          if (isOutOfSpace(error)) {
            if (!isStarved) this.starvedCount++;
            isStarved = true;
            this.freeBytes = 0;
            this.postponeBallast();
            await disk.remove(BALLAST_PATH);
          }
        }
        if (failures > 0) await sleep(clock, RETRY_AFTER_MS);
      }
    } finally {
      if (isStarved) this.starvedCount--;
    }
  }

  private postponeBallast(): void {
    this.hasBallast = false;
    this.ballastDueMs = this.parts.clock.monotonicMs() + BALLAST_DELAY_MS;
  }
}

/** Of space or of file descriptors. Either can pass. */
function isShortage(error: unknown): boolean {
  return isOutOfSpace(error) || ['EMFILE', 'ENFILE'].includes(errorCodeOf(error) ?? '');
}

function patientDisk(disk: Disk, wait: <Result>(attempt: () => Promise<Result>) => Promise<Result>): Disk {
  return {
    async open(path, mode) {
      const file = await wait(() => disk.open(path, mode));
      return {
        write: (buffers, position) => wait(() => file.write(buffers, position)),
        read: (target, position) => file.read(target, position),
        sync: () => file.sync(),
        close: () => file.close(),
      };
    },
    replaceFile: (path, content) => wait(() => disk.replaceFile(path, content)),
    // Such a file can be rebuilt, so nothing waits for it.
    writeFileUnsynced: (path, content) =>
      disk.writeFileUnsynced(path, content).catch((error: unknown) => {
        if (!isShortage(error)) throw error;
      }),
    rename: (from, to) => wait(() => disk.rename(from, to)),
    openDirectory: (path) => wait(() => disk.openDirectory(path)),
    readFile: (path) => wait(() => disk.readFile(path)),
    remove: (path) => disk.remove(path),
    syncDirectory: (path) => wait(() => disk.syncDirectory(path)),
    space: () => disk.space(),
  };
}
