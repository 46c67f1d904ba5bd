import { ErrorCode } from '../../wire/errors.js';
import type { Leadership } from '../partition/leadership.js';
import type { Clock } from '../platform/clock.js';
import type { RuntimeLimits } from './runtime-limits.js';
import type { MachineLog } from './runtime-log.js';

/** Told `ErrorCode.None` if its reply may leave, and otherwise why not. */
export type Waiter = (outcome: ErrorCode) => void;

/** What must be true before a reply leaves: its state is committed, or this node is also known to lead still. */
export type Barrier = 'committed' | 'confirmed';

/** The writes and replies of one turn of the event loop. */
interface Round {
  readonly openedAtMs: number;
  readonly waiters: Waiter[];
  barrier: Barrier;
  bytes: number;
}

/** Group commit: each turn's records are appended together, and its replies wait for them and for all before. */
export class CommitQueue<LogRecord> {
  private current: Round | undefined;
  /** Oldest first, the current one included. */
  private readonly rounds = new Set<Round>();
  private uncommittedBytes = 0;
  private waiterCount = 0;
  private overdue = false;

  constructor(
    private readonly log: MachineLog<LogRecord>,
    private readonly leadership: Leadership,
    private readonly clock: Clock,
    private readonly limits: RuntimeLimits,
    private readonly fail: (error: unknown) => void,
  ) {}

  get allCommitted(): boolean {
    return this.uncommittedBytes === 0;
  }

  get hasRoom(): boolean {
    const { uncommittedBytesMax, waitersMax } = this.limits;
    return !this.overdue && this.uncommittedBytes < uncommittedBytesMax && this.waiterCount < waitersMax;
  }

  /** Returns the log offset of each. */
  write(records: readonly LogRecord[]): number[] {
    const { bytes, logOffsets } = this.log.write(records);
    this.round().bytes += bytes;
    this.uncommittedBytes += bytes;
    return logOffsets;
  }

  wait(barrier: Barrier, waiter: Waiter): void {
    const round = this.round();
    if (barrier === 'confirmed') round.barrier = barrier;
    round.waiters.push(waiter);
    this.waiterCount += 1;
  }

  /**
   * Gives up on replies that have waited too long. Their records stay in the log and in the state, since they may
   * yet commit; later replies wait behind them, so nothing is rolled back.
   */
  expire(): void {
    const cutoffMs = this.clock.monotonicMs() - this.limits.commitTimeoutMs;
    for (const round of this.rounds) {
      if (round.openedAtMs > cutoffMs) return;
      this.overdue = true;
      this.release(round, ErrorCode.CoordinatorNotAvailable);
    }
  }

  close(): void {
    this.current = undefined;
    for (const round of this.rounds) this.release(round, ErrorCode.NotCoordinator);
    this.rounds.clear();
  }

  private round(): Round {
    if (this.current !== undefined) return this.current;
    const round: Round = { openedAtMs: this.clock.monotonicMs(), waiters: [], barrier: 'committed', bytes: 0 };
    this.current = round;
    this.rounds.add(round);
    this.clock.defer(() => {
      if (this.current === round) this.commit(round).catch(this.fail);
    });
    return round;
  }

  private async commit(round: Round): Promise<void> {
    this.current = undefined;
    this.log.flush();
    const reached = await this.leadership[round.barrier]();
    // Records that did not commit stay counted, so that no later reply takes the state for committed.
    if (reached) this.uncommittedBytes -= round.bytes;
    this.rounds.delete(round);
    this.overdue = false;
    this.release(round, reached ? ErrorCode.None : ErrorCode.NotCoordinator);
  }

  private release(round: Round, outcome: ErrorCode): void {
    this.waiterCount -= round.waiters.length;
    for (const waiter of round.waiters.splice(0)) waiter(outcome);
  }
}
