import { allocateAligned } from '../platform/aligned-memory.js';
import { alignUp } from '../platform/disk.js';
import { Appender, type AppenderParts } from './appender.js';
import { byLogId, type Log } from './log.js';
import { isPiece } from './log-state.js';
import { Mover, type MoverParts } from './mover.js';
import { Pack } from './pack.js';

/** Node has four I/O threads, and flushes alone must never keep the journal from one. */
const WRITES_AT_ONCE = 3;
/** A log that gains pieces this many times faster than the others goes back to its own segment out of turn. */
const PIECE_SURPLUS_MAX = 4;

export interface FlusherParts extends AppenderParts, MoverParts {}

interface Goal {
  readonly offset: number;
  readonly reached: () => void;
}

interface Move {
  readonly log: Log;
  readonly write: (staging: Buffer) => Promise<void>;
}

/** Decides which batches go from memory to which file, and when, with at most one write under way for each log. */
export class Flusher {
  readonly mover: Mover;
  private readonly appender: Appender;
  /** Logs with a direct batch: a producer is waiting. */
  private readonly urgent = new Set<Log>();
  private readonly background = new Set<Log>();
  /** Logs with little to flush, until it is known whether they are enough for a pack. */
  private readonly small = new Set<Log>();
  private readonly packable = new Set<Log>();
  private readonly moves = new Set<Move>();
  private readonly busy = new Set<Log>();
  private readonly writes = new Set<{ readonly startMs: number; done?: Promise<void> }>();
  private readonly goals = new Map<Log, Goal[]>();
  private readonly idleStaging: Buffer[] = [];
  private scheduled = false;
  private stopped = false;

  constructor(private readonly parts: FlusherParts) {
    this.appender = new Appender(parts);
    this.mover = new Mover(
      parts,
      (log, loaded) => {
        this.schedule();
        return new Promise((resolve) => {
          this.moves.add({ log, write: (staging) => this.appender.appendPieces(log, loaded, staging).then(resolve) });
        });
      },
      () => this.schedule(),
    );
  }

  get writingMs(): number {
    const [oldest] = this.writes;
    return oldest === undefined ? 0 : this.parts.clock.monotonicMs() - oldest.startMs;
  }

  request(log: Log, urgent: boolean): void {
    this.enqueue(log, urgent);
    this.schedule();
  }

  /** Calls back once every batch that the log has now is in a segment, or is gone. */
  drain(log: Log, reached: () => void): void {
    const goals = this.goals.get(log) ?? [];
    this.goals.set(log, [...goals, { offset: log.state.endOffset, reached }]);
    this.request(log, false);
  }

  async close(): Promise<void> {
    this.stopped = true;
    this.mover.close();
    for (const { done } of Array.from(this.writes)) await done;
  }

  private enqueue(log: Log, urgent: boolean): void {
    if (urgent) this.urgent.add(log);
    else if (log.unflushedBytes < this.parts.limits.pieceBytesMax) this.small.add(log);
    else this.background.add(log);
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.parts.clock.defer(() => {
      this.scheduled = false;
      this.startWrites();
    });
  }

  private startWrites(): void {
    if (this.small.size > 0) this.routeSmall();
    while (!this.stopped && this.writes.size < WRITES_AT_ONCE) {
      if (!(this.startFlush(this.urgent) || this.startFlush(this.background) || this.startPack() || this.startMove()))
        return;
    }
  }

  /** Packs are filled in the order in which the mover visits logs, so that it reads long stretches. */
  private routeSmall(): void {
    const logs = [...this.small];
    this.small.clear();
    if (logs.length < this.parts.limits.packLogsMin) for (const log of logs) this.background.add(log);
    else for (const log of logs.sort(byLogId)) this.packable.add(log);
  }

  /** Takes the first log that can be flushed now out of every queue. */
  private take(queue: Set<Log>): Log | undefined {
    for (const log of queue) {
      if (this.busy.has(log)) continue;
      for (const other of [this.urgent, this.background, this.small, this.packable]) other.delete(log);
      if (!isFlushed(log)) return log;
      this.settle(log, log.state.endOffset);
    }
    return undefined;
  }

  private startFlush(queue: Set<Log>): boolean {
    const log = this.take(queue);
    if (log === undefined) return false;
    const { endOffset } = log.state;
    const write = async (staging: Buffer): Promise<void> => {
      // Otherwise these batches would need a new file, and so might those of every later lap.
      if (isPiece(log.state.segments.at(-1)))
        await this.mover.withPieces([log], (loaded) => this.appender.appendPieces(log, loaded, staging));
      if (!isFlushed(log)) await this.appender.appendRecent(log, staging);
      // The extent was full, or a truncation made it void.
      if (log.state.flushedOffset < endOffset) queue.add(log);
    };
    this.start([log], this.takeStaging(), write);
    return true;
  }

  private startPack(): boolean {
    if (this.packable.size === 0 || this.mover.isBehind) return false;
    const staging = this.takeStaging();
    const pack = new Pack(this.parts, staging);
    const piecesMax = PIECE_SURPLUS_MAX * this.parts.limits.piecesPerMove;
    let isAnyRefused = false;
    for (let log: Log | undefined; pack.hasRoom && (log = this.take(this.packable)) !== undefined;) {
      if (!isPiece(log.state.segments.at(-piecesMax)) && pack.add(log)) this.busy.add(log);
      else {
        this.background.add(log);
        isAnyRefused = true;
      }
    }
    const { logs } = pack;
    if (logs.length === 0) this.idleStaging.push(staging);
    else
      this.start(logs, staging, async () => {
        const voided = await pack.write();
        this.mover.packed(logs, pack.sizeBytes);
        for (const log of voided) this.background.add(log);
      });
    return logs.length > 0 || isAnyRefused;
  }

  private startMove(): boolean {
    for (const move of this.moves) {
      if (this.busy.has(move.log)) continue;
      this.moves.delete(move);
      this.start([move.log], this.takeStaging(), move.write);
      return true;
    }
    return false;
  }

  private takeStaging(): Buffer {
    const { flushBytes, directBytesMin, pieceBytesMax } = this.parts.limits;
    return this.idleStaging.pop() ?? allocateAligned(alignUp(2 * (flushBytes + directBytesMin + pieceBytesMax)));
  }

  private start(logs: readonly Log[], staging: Buffer, work: (staging: Buffer) => Promise<void>): void {
    const write: { startMs: number; done?: Promise<void> } = { startMs: this.parts.clock.monotonicMs() };
    const finished = (): void => {
      this.idleStaging.push(staging);
      this.writes.delete(write);
      for (const log of logs) {
        this.busy.delete(log);
        this.settle(log, log.state.flushedOffset);
        if (this.goals.has(log) && !this.packable.has(log)) this.enqueue(log, false);
      }
      this.startWrites();
    };
    for (const log of logs) this.busy.add(log);
    this.writes.add(write);
    write.done = work(staging)
      .then(finished)
      .catch((error: unknown) => {
        this.stopped = true;
        this.parts.fail(error);
      });
  }

  private settle(log: Log, flushedOffset: number): void {
    const goals = this.goals.get(log);
    if (goals === undefined) return;
    const isReached = (goal: Goal): boolean => Math.min(goal.offset, log.state.endOffset) <= flushedOffset;
    const open = goals.filter((goal) => !isReached(goal));
    if (open.length === 0) this.goals.delete(log);
    else this.goals.set(log, open);
    for (const goal of goals.filter(isReached)) goal.reached();
  }
}

function isFlushed({ deleted, state }: Log): boolean {
  return deleted || state.flushedOffset === state.endOffset;
}
