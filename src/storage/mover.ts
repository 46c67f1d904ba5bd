import { bufferPool } from '../platform/buffer-pool.js';
import type { Clock } from '../platform/clock.js';
import { type DiskSpace, Watermark } from './disk-space.js';
import { unlessDamaged } from './errors.js';
import type { StorageLimits } from './limits.js';
import { byLogId, type Log } from './log.js';
import { isPiece, type LogState, type Piece, type Segment } from './log-state.js';
import type { SegmentReader } from './segment-reader.js';
import type { Slice } from './tail.js';

/** How much of the packs is held in memory at a time. */
const STEP_BYTES = 8 * 1024 * 1024;
/** Packs wait while the moves of this many laps are due. Otherwise pieces would pile up under a saturating load. */
const LAPS_OWED_MAX = 2;
/** Packs may be all that keeps deleted records on a full disk. */
const FULL_DISK_ROUND_MS = 1000;
/** One quiet log's piece keeps a whole pack until its turn, so a round ends before packs take this much of the room. */
const ROOM_SHARE_PER_ROUND = 1 / 4;

/** The verified batches of pieces, from their log's start offset on. */
export type LoadedPieces = ReadonlyMap<Segment, Slice>;

export interface MoverParts {
  readonly clock: Clock;
  readonly limits: StorageLimits;
  readonly reader: SegmentReader;
  readonly space: Pick<DiskSpace, 'watermark' | 'spend' | 'roomToCompactBytes'>;
  readonly fail: (error: unknown) => void;
}

/**
 * Empties packs. It goes round the logs that have pieces, in the order in which packs hold them, and has each one's
 * pieces moved to its own segment. New pieces set the pace, so the work is spread evenly over the laps of the ring.
 */
export class Mover {
  private readonly holders = new Set<Log>();
  /** The logs that this round has yet to visit, the next one last. */
  private round: Log[] = [];
  private roundStartMs = -Infinity;
  private owedCount = 0;
  private isRunning = false;
  private isClosed = false;

  constructor(
    private readonly parts: MoverParts,
    private readonly move: (log: Log, loaded: LoadedPieces) => Promise<void>,
    /** It may have ceased to be behind. */
    private readonly advanced: () => void,
  ) {}

  get isBehind(): boolean {
    return this.isRunning && this.owedCount > (LAPS_OWED_MAX * this.holders.size) / this.parts.limits.piecesPerMove;
  }

  /** The log has pieces from before the start. */
  adopt(log: Log): void {
    this.holders.add(log);
  }

  /** The logs have each gained a piece of a new pack. */
  packed(logs: readonly Log[], packBytes: number): void {
    const { piecesPerMove, memoryBytes } = this.parts.limits;
    for (const log of logs) this.holders.add(log);
    const roundBytes = Math.max(
      piecesPerMove * memoryBytes,
      ROOM_SHARE_PER_ROUND * this.parts.space.roomToCompactBytes,
    );
    this.owedCount += Math.max(logs.length / piecesPerMove, (this.holders.size * packBytes) / roundBytes);
    this.review();
  }

  /** Starts on whatever is due. */
  review(): void {
    if (this.isRunning || !this.isDue) return;
    this.isRunning = true;
    this.run().catch((error: unknown) => {
      if (!this.isClosed) this.parts.fail(error);
    });
  }

  /** Moves the logs' pieces now, except damaged ones, and none if the disk has no room. */
  moveNow(logs: readonly Log[]): Promise<void> {
    return this.withPieces(logs, async (loaded) => {
      // Thousands of moves with nothing to write would all run in one turn.
      const movable = logs.filter((log) => piecesOf(log).some((piece) => loaded.has(piece)));
      await Promise.all(movable.map((log) => this.move(log, loaded)));
    });
  }

  /** Lends out the logs' intact pieces, with one read for each pack. Does nothing if the disk has no room for them. */
  async withPieces(logs: readonly Log[], use: (loaded: LoadedPieces) => Promise<void>): Promise<void> {
    const { reader, space } = this.parts;
    if (space.roomToCompactBytes < 0) return;
    const packs = new Map<number, Map<Piece, LogState>>();
    for (const log of logs) {
      for (const piece of piecesOf(log)) {
        space.spend(piece.dataBytes);
        packs.set(piece.packSerial, (packs.get(piece.packSerial) ?? new Map<Piece, LogState>()).set(piece, log.state));
      }
    }
    if (packs.size === 0) return;
    const loaded = new Map<Segment, Slice>();
    await Promise.all(Array.from(packs.values(), (pieces) => reader.readTogether(pieces, loaded)));
    for (const log of logs) {
      for (const piece of piecesOf(log)) {
        const slice = loaded.has(piece) ? undefined : await readAlone(log, piece).catch(unlessDamaged);
        if (slice !== undefined) loaded.set(piece, slice);
      }
    }
    await use(loaded);
    for (const { pooled } of loaded.values()) bufferPool.give(pooled!);
  }

  close(): void {
    this.isClosed = true;
  }

  private get isDue(): boolean {
    if (this.holders.size === 0 || this.parts.space.roomToCompactBytes < 0) this.owedCount = 0;
    else if (!this.isClosed) return this.owedCount >= 1 || this.isLate;
    return false;
  }

  private get isLate(): boolean {
    const { clock, limits, space } = this.parts;
    const limitMs = Math.min(
      limits.moveRoundMs,
      space.watermark === Watermark.NoWrites ? FULL_DISK_ROUND_MS : Infinity,
    );
    return clock.monotonicMs() - this.roundStartMs >= limitMs;
  }

  private async run(): Promise<void> {
    while (this.isDue) {
      if (this.round.length === 0) {
        this.round = [...this.holders].sort(byLogId).reverse();
        this.roundStartMs = this.parts.clock.monotonicMs();
      }
      const logs = this.takeStep();
      await this.moveNow(logs);
      for (const log of logs) if (piecesOf(log).length === 0) this.holders.delete(log);
      this.owedCount = Math.max(0, this.owedCount - logs.length);
      this.advanced();
    }
    this.isRunning = false;
  }

  private takeStep(): Log[] {
    const countMax = this.isLate ? Infinity : Math.floor(this.owedCount);
    const logs: Log[] = [];
    for (let bytes = 0; this.round.length > 0 && logs.length < countMax && bytes < STEP_BYTES;) {
      const log = this.round.pop()!;
      logs.push(log);
      for (const { fileBytes } of piecesOf(log)) bytes += fileBytes;
    }
    return logs;
  }
}

function piecesOf(log: Log): Piece[] {
  return log.deleted ? [] : log.state.segments.filter(isPiece);
}

/** An ordinary read fits a piece to the ends of its log, and tells damage to it from damage to its neighbours. */
async function readAlone(log: Log, piece: Piece): Promise<Slice | undefined> {
  const readFrom = (offset: number): Promise<Slice> | undefined =>
    piecesOf(log).includes(piece)
      ? log.readSegment(piece, Math.max(offset, log.state.startOffset), piece.endOffset, Infinity)
      : undefined;
  const slice = await readFrom(piece.baseOffset);
  if (slice === undefined || slice.endOffset === piece.endOffset) return slice;
  // The read stopped short of damage, and meeting it has it repaired.
  await readFrom(slice.endOffset);
  return undefined;
}
