import { ErrorCode } from '../../wire/errors.js';
import type { Leadership } from '../partition/leadership.js';
import type { Clock, Timer } from '../platform/clock.js';
import { type Barrier, CommitQueue, type Waiter } from './runtime-commits.js';
import type { RuntimeLimits } from './runtime-limits.js';
import { MachineLog } from './runtime-log.js';
import { type Decision, type MachineHost, Parked, type RecordCodec, type StateMachine } from './state-machine.js';

const TICK_MS = 500;

export interface ShardOptions<Machine, LogRecord> {
  readonly codec: RecordCodec<LogRecord>;
  readonly createMachine: (host: MachineHost<LogRecord>) => Machine;
  readonly clock: Clock;
  readonly limits: RuntimeLimits;
}

export interface Call<Machine, LogRecord, Reply> {
  /** A commit shows who leads as well as a confirmation does, so 'current' is whichever the operation needs. */
  readonly barrier: Barrier | 'current';
  readonly operation: (machine: Machine) => Decision<LogRecord, Reply>;
  readonly reply: (reply: Reply) => void;
  readonly refuse: (errorCode: ErrorCode) => void;
}

/** One state machine over one partition, for one epoch. */
export class Shard<Machine extends StateMachine<LogRecord>, LogRecord> implements MachineHost<LogRecord> {
  private phase: 'loading' | 'serving' | 'closed' = 'loading';
  private readonly clock: Clock;
  readonly machine: Machine;
  private readonly log: MachineLog<LogRecord>;
  private readonly commits: CommitQueue<LogRecord>;
  private readonly timers = new Set<Timer>();
  private readonly parked = new Set<Waiter>();
  private stoppedMs = 0;

  constructor(
    private readonly leadership: Leadership,
    { codec, createMachine, clock, limits }: ShardOptions<Machine, LogRecord>,
    private readonly fail: (error: unknown) => void,
  ) {
    this.clock = clock;
    this.log = new MachineLog(leadership, codec, clock, limits);
    this.commits = new CommitQueue(this.log, leadership, clock, limits, fail);
    this.machine = createMachine(this);
  }

  get epoch(): number {
    return this.leadership.epoch;
  }

  get isServing(): boolean {
    return this.phase === 'serving';
  }

  private get isAvailable(): boolean {
    return this.leadership.hasQuorum && this.commits.hasRoom;
  }

  async load(): Promise<void> {
    const complete = await this.log.load((record, logOffset) => this.machine.replay(record, logOffset));
    if (!complete || this.phase === 'closed') return;
    this.phase = 'serving';
    this.timers.add(this.clock.every(TICK_MS, () => this.tick()));
    this.machine.loaded();
  }

  execute<Reply>(call: Call<Machine, LogRecord, Reply>): void {
    if (!this.isAvailable) return call.refuse(ErrorCode.CoordinatorNotAvailable);
    try {
      const { records, reply } = call.operation(this.machine);
      this.apply(records);
      if (reply instanceof Parked) this.park(reply, call);
      else if (call.barrier === 'committed' && this.commits.allCommitted) call.reply(reply);
      else this.hold(reply, call, records.length > 0);
    } catch (error) {
      call.refuse(ErrorCode.NotCoordinator);
      this.fail(error);
    }
  }

  /** Undefined if leadership ended first. */
  async readBack(logOffsets: readonly number[]): Promise<Map<number, Buffer> | undefined> {
    const values = await this.log.readBack(logOffsets).catch((error: unknown) => this.fail(error));
    return this.isServing && values instanceof Map ? values : undefined;
  }

  nowMs(): number {
    return this.clock.monotonicMs() - this.stoppedMs;
  }

  after(delayMs: number, operation: () => readonly LogRecord[]): Timer {
    const fire = (): void => {
      if (!this.isAvailable) {
        pending = this.clock.after(TICK_MS, fire);
        return;
      }
      this.timers.delete(timer);
      try {
        this.apply(operation());
      } catch (error) {
        this.fail(error);
      }
    };
    let pending = this.clock.after(delayMs, fire);
    const timer: Timer = {
      cancel: () => {
        pending.cancel();
        this.timers.delete(timer);
      },
    };
    this.timers.add(timer);
    return timer;
  }

  whenCommitted(run: (isCommitted: boolean) => void): void {
    if (!this.isServing) return run(false);
    this.commits.wait('committed', (outcome) => {
      if (outcome === ErrorCode.CoordinatorNotAvailable) this.clock.after(TICK_MS, () => this.whenCommitted(run));
      else run(outcome === ErrorCode.None);
    });
  }

  close(): void {
    this.phase = 'closed';
    for (const timer of this.timers) timer.cancel();
    this.commits.close();
    this.refuseParked(ErrorCode.NotCoordinator);
  }

  private apply(records: readonly LogRecord[]): void {
    if (records.length === 0) return;
    const logOffsets = this.commits.write(records);
    for (const [index, record] of records.entries()) this.machine.replay(record, logOffsets[index]!);
  }

  private hold<Reply>(reply: Reply, call: Call<Machine, LogRecord, Reply>, hasWritten = false): void {
    const barrier = call.barrier !== 'current' ? call.barrier : hasWritten ? 'committed' : 'confirmed';
    this.commits.wait(barrier, (outcome) => {
      if (outcome === ErrorCode.None) call.reply(reply);
      else call.refuse(outcome);
    });
  }

  private park<Reply>(parked: Parked<Reply>, call: Call<Machine, LogRecord, Reply>): void {
    const waiter: Waiter = (outcome) => call.refuse(outcome);
    this.parked.add(waiter);
    parked.whenAnswered((reply) => {
      // The answering operation has not written its records yet, but they will join the same round.
      if (this.parked.delete(waiter)) this.hold(reply, call);
    });
  }

  private refuseParked(errorCode: ErrorCode): void {
    for (const waiter of this.parked) waiter(errorCode);
    this.parked.clear();
  }

  private tick(): void {
    this.commits.expire();
    if (!this.leadership.hasQuorum) this.refuseParked(ErrorCode.CoordinatorNotAvailable);
    if (!this.isAvailable) this.stoppedMs += TICK_MS;
  }
}
