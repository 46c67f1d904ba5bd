import { allocateAligned } from '../../platform/aligned-memory.js';
import { type Clock, nextTurn } from '../../platform/clock.js';
import { alignUp, BLOCK_BYTES, type BlockFile, type Disk } from '../../platform/disk.js';
import {
  type Commit,
  DIRECTORY,
  emptyLog,
  encodeFrame,
  FIRST_COMMIT_POSITION,
  LOG_PATH,
  recover,
  SNAPSHOT_PATH,
  snapshotFrames,
  StoreDamagedError,
} from './embedded-format.js';
import type { Table } from './table.js';

const WRITE_BUFFER_BYTES = 256 * 1024;
const LOG_BYTES_BEFORE_SNAPSHOT_MIN = 1024 * 1024;

/** Keeps a table on disk as a snapshot and a log of what came after it. One call at a time. */
export class EmbeddedFiles {
  private readonly buffer = allocateAligned(WRITE_BUFFER_BYTES);
  private position = FIRST_COMMIT_POSITION;
  private nextMark = 0;

  private constructor(
    private readonly disk: Disk,
    private readonly clock: Clock,
    private readonly log: BlockFile,
    readonly table: Table,
    private snapshotBytes: number,
  ) {}

  static async open(disk: Disk, clock: Clock): Promise<EmbeddedFiles> {
    await disk.openDirectory(DIRECTORY);
    const snapshot = await disk.readFile(SNAPSHOT_PATH);
    let log = await disk.readFile(LOG_PATH);
    if (log === undefined) {
      if (snapshot !== undefined) throw new StoreDamagedError(LOG_PATH, 'it is missing');
      log = emptyLog(0);
      await disk.replaceFile(LOG_PATH, [log]);
    }
    const table = recover(snapshot, log);
    // What a killed process left behind can be readable without being durable, so both files are written afresh.
    const snapshotBytes = await writeSnapshot(disk, clock, table);
    await disk.replaceFile(LOG_PATH, [emptyLog(table.revision)]);
    return new EmbeddedFiles(disk, clock, await disk.open(LOG_PATH, 'existing'), table, snapshotBytes);
  }

  /** `commit` holds every transaction that the table has applied since the last call. */
  async append(commit: Commit): Promise<void> {
    this.position = await this.write(encodeFrame(commit), this.position);
    await this.write(encodeFrame({ revision: this.table.revision }), this.nextMark * BLOCK_BYTES);
    this.nextMark ^= 1;
  }

  /** Waiting until the log outweighs the snapshot keeps the cost of a change independent of the table's size. */
  async snapshotIfDue(): Promise<void> {
    if (this.position <= Math.max(LOG_BYTES_BEFORE_SNAPSHOT_MIN, this.snapshotBytes)) return;
    this.snapshotBytes = await writeSnapshot(this.disk, this.clock, this.table);
    this.position = FIRST_COMMIT_POSITION;
  }

  close(): Promise<void> {
    return this.log.close();
  }

  /** Resolves to the position of the block after the frame. */
  private async write(frame: Buffer, position: number): Promise<number> {
    for (let at = 0; at < frame.length; at += this.buffer.length) {
      const copied = frame.copy(this.buffer, 0, at);
      await this.log.write([this.buffer.subarray(0, alignUp(copied)).fill(0, copied)], position + at);
    }
    return position + alignUp(frame.length);
  }
}

/** Resolves to the snapshot's size in bytes. */
async function writeSnapshot(disk: Disk, clock: Clock, table: Table): Promise<number> {
  const frames: Buffer[] = [];
  for (const frame of snapshotFrames(table)) {
    frames.push(frame);
    await nextTurn(clock);
  }
  await disk.replaceFile(SNAPSHOT_PATH, frames);
  return frames.reduce((sum, frame) => sum + frame.length, 0);
}
