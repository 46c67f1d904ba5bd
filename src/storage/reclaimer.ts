import { type Clock, nextTurn } from '../platform/clock.js';
import type { Disk } from '../platform/disk.js';
import { type CheckpointHeader, encodeEntry, writeCheckpoint } from './checkpoint.js';
import { type DiskSpace, Watermark } from './disk-space.js';
import type { Flusher } from './flusher.js';
import type { GroupCommit } from './group-commit.js';
import type { Journal } from './journal.js';
import type { JournalFiles } from './journal-files.js';
import { fileNumberOf, type JournalCursor } from './journal-format.js';
import type { StorageLimits } from './limits.js';
import type { Log } from './log.js';
import type { MemoryRing } from './memory-ring.js';

/** The fuller the ring when a pass starts, the fewer and larger its writes. The rest takes what arrives meanwhile. */
const PASS_SHARE = 0.7;
const ENCODED_BYTES_PER_TURN = 128 * 1024;

export interface ReclaimerParts {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly limits: StorageLimits;
  readonly ring: MemoryRing;
  readonly journal: Journal;
  readonly journalFiles: JournalFiles;
  readonly commit: GroupCommit;
  readonly flusher: Flusher;
  readonly logs: ReadonlyMap<number, Log>;
  readonly space: Pick<DiskSpace, 'watermark'>;
  /** Memory or journal space has come free. */
  readonly freed: () => void;
  readonly fail: (error: unknown) => void;
}

/**
 * Frees memory and journal space. A pass notes how far both are used and flushes every log that has batches there.
 * It goes oldest first, so memory comes free all along. The journal is free once a checkpoint says so.
 */
export class Reclaimer {
  private passing = false;
  private checkpointing: Promise<void> | undefined;
  private stopped = false;

  constructor(
    private readonly parts: ReclaimerParts,
    private header: CheckpointHeader,
  ) {}

  /** How much a restart would replay. */
  get journalBytes(): number {
    return this.parts.journal.position - this.header.replayFrom.position;
  }

  /** Starts a pass if one is due. `starved` says that an append is waiting for memory. */
  consider(starved: boolean): void {
    if (this.passing || this.stopped) return;
    const { ring } = this.parts;
    if (ring.pinnedBytes > (starved ? 0 : ring.memory.length * PASS_SHARE) || this.checkpointIsDue) this.startPass();
  }

  async close(): Promise<void> {
    this.stopped = true;
    await this.checkpointing;
  }

  private get checkpointIsDue(): boolean {
    const { limits, space } = this.parts;
    // On a full disk the journal must get by on the files that it has.
    const dueBytes =
      space.watermark === Watermark.NoWrites
        ? Math.min(limits.checkpointBytes, limits.journalFileBytes / 2)
        : limits.checkpointBytes;
    return this.checkpointing === undefined && this.journalBytes >= dueBytes;
  }

  private startPass(): void {
    const { ring, journal, flusher, logs, freed } = this.parts;
    const ringHead = ring.head;
    const replayFrom = this.checkpointIsDue ? journal.cut() : undefined;
    const dirty = [...logs.values()]
      .filter(({ state }) => state.flushedOffset < state.endOffset)
      .map((log) => ({
        log,
        position: log.tail.positionOf(log.tail.entryOf(log.state.flushedOffset)),
        isFlushed: false,
      }))
      .sort((a, b) => a.position - b.position);
    let oldest = 0;
    let isOver = false;
    const advance = (): void => {
      if (isOver || this.stopped) return;
      while (dirty[oldest]?.isFlushed === true) oldest++;
      ring.floor = Math.max(ring.floor, dirty[oldest]?.position ?? ringHead);
      isOver = oldest === dirty.length;
      this.passing = !isOver;
      if (isOver && replayFrom !== undefined) this.checkpointing = this.checkpoint(replayFrom).catch(this.parts.fail);
      freed();
    };
    this.passing = true;
    for (const entry of dirty) {
      flusher.drain(entry.log, () => {
        entry.isFlushed = true;
        advance();
      });
    }
    this.parts.clock.defer(advance);
  }

  private async checkpoint(replayFrom: JournalCursor): Promise<void> {
    const { disk, clock, journal, journalFiles, commit, logs, freed } = this.parts;
    const entries: Buffer[] = [];
    let turnBytes = 0;
    // A log that is created meanwhile is found by the replay, so the list is fixed now.
    for (const log of Array.from(logs.values())) {
      if (turnBytes >= ENCODED_BYTES_PER_TURN) {
        turnBytes = 0;
        await nextTurn(clock);
      }
      if (log.deleted) continue;
      if (log.checkpointEntry === undefined) {
        log.checkpointEntry = encodeEntry(log.state, journal.position);
        turnBytes += log.checkpointEntry.length;
      }
      entries.push(log.checkpointEntry);
      log.tail.forgetOverwritten();
    }
    // The entries reflect records that may not be durable yet, and a checkpoint must not be ahead of the journal.
    if (!(await commit.durable())) return;
    const header = { ...this.header, replayFrom };
    await writeCheckpoint(disk, header, entries);
    this.header = header;
    await journalFiles.freeBelow(fileNumberOf(header.layout, replayFrom.position));
    this.checkpointing = undefined;
    freed();
  }
}
