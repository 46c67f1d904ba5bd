import type { BlockFile, Disk } from '../platform/disk.js';
import { StorageClosedError } from './errors.js';
import { isPiece, type LogIdentity, type Piece, type Segment } from './log-state.js';
import { SEGMENT_DIRECTORY, segmentPath } from './segment-format.js';

interface Entry {
  file: Promise<BlockFile> | undefined;
  users: number;
  /** They wait for the users to finish. */
  readonly waiters: (() => void)[];
}

/** Opens segment files and packs on demand, keeps a bounded number open, and never removes one that is in use. */
export class SegmentFiles {
  isClosed = false;
  /** By serial, least recently used first. */
  private readonly entries = new Map<number, Entry>();
  /** By the serial of each pack, those of the pieces that still need it. */
  private readonly packs = new Map<number, Set<number>>();
  private nextDirectorySync: Promise<void> | undefined;
  private lastDirectorySync: Promise<void> = Promise.resolve();

  constructor(
    private readonly disk: Disk,
    private readonly openMax: number,
    private nextSerial: number,
  ) {}

  newSerial(): number {
    return this.nextSerial++;
  }

  /** Its pack stays until the piece is removed. */
  keep({ serial, packSerial }: Piece): void {
    this.packs.set(packSerial, (this.packs.get(packSerial) ?? new Set<number>()).add(serial));
  }

  /** The segment is protected from the moment of the call, although the file is opened only when `work` asks. */
  async use<Result>(
    log: LogIdentity,
    segment: Segment,
    work: (open: () => Promise<BlockFile>) => Promise<Result>,
  ): Promise<Result> {
    if (this.isClosed) throw new StorageClosedError();
    const serial = segment.packSerial ?? segment.serial;
    const entry = this.entries.get(serial) ?? { file: undefined, users: 0, waiters: [] };
    this.entries.delete(serial);
    this.entries.set(serial, entry);
    entry.users++;
    try {
      return await work(() => (entry.file ??= this.open(log, segment, entry)));
    } finally {
      if (--entry.users === 0) for (const resolve of entry.waiters.splice(0)) resolve();
      await this.closeSurplus();
    }
  }

  /** Whether a file of the segment's own is being read or written. A piece has none. */
  isInUse({ serial }: Segment): boolean {
    return (this.entries.get(serial)?.users ?? 0) > 0;
  }

  /** Resolves once the names of all files created before the call are durable. Callers share syncs. */
  syncNames(): Promise<void> {
    this.nextDirectorySync ??= this.lastDirectorySync.then(() => {
      this.nextDirectorySync = undefined;
      return (this.lastDirectorySync = this.disk.syncDirectory(SEGMENT_DIRECTORY));
    });
    return this.nextDirectorySync;
  }

  /** No log may still list the segment. A pack goes with the last of its pieces. */
  async remove(log: LogIdentity, segment: Segment): Promise<void> {
    if (isPiece(segment)) {
      const pieces = this.packs.get(segment.packSerial);
      if (pieces?.delete(segment.serial) !== true || pieces.size > 0) return;
      this.packs.delete(segment.packSerial);
    }
    await this.closeWhenIdle(segment.packSerial ?? segment.serial);
    if (!isPiece(segment)) await this.disk.remove(segmentPath(log, segment, 'index'));
    await this.disk.remove(segmentPath(log, segment, 'segment'));
  }

  /** Waits for reads and repairs that are under way, so that nothing touches the directory afterwards. */
  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.allSettled([...this.entries.keys()].map((serial) => this.closeWhenIdle(serial)));
  }

  private async open(log: LogIdentity, segment: Segment, entry: Entry): Promise<BlockFile> {
    try {
      return await this.disk.open(
        segmentPath(log, segment, 'segment'),
        segment.fileBytes === 0 ? 'create' : 'existing',
      );
    } catch (error) {
      entry.file = undefined;
      throw error;
    }
  }

  private async closeWhenIdle(serial: number): Promise<void> {
    const entry = this.entries.get(serial);
    if (entry !== undefined && entry.users > 0) await new Promise<void>((resolve) => entry.waiters.push(resolve));
    await this.closeEntry(serial);
  }

  private async closeSurplus(): Promise<void> {
    if (this.entries.size <= this.openMax) return;
    for (const [serial, entry] of this.entries) if (entry.users === 0) return this.closeEntry(serial);
  }

  private async closeEntry(serial: number): Promise<void> {
    const file = this.entries.get(serial)?.file;
    this.entries.delete(serial);
    await (await file)?.close();
  }
}
