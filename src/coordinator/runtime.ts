import { ErrorCode } from '../../wire/errors.js';
import type { Leadership, LeadershipListener } from '../partition/leadership.js';
import type { Timer } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import { type Call, Shard, type ShardOptions } from './runtime-shard.js';
import type { Decision, StateMachine } from './state-machine.js';

export interface RuntimeOptions<Machine, LogRecord> extends ShardOptions<Machine, LogRecord> {
  readonly topicName: string;
  /** Whether clients are being sent to this node for the partition, which happens a little before `began`. */
  readonly isElected: (partitionIndex: number) => boolean;
  readonly logger: Logger;
  /** Stops the node. */
  readonly fail: (error: Error) => void;
}

/** A request that arrived before its partition was loaded. */
interface EarlyCall {
  readonly timer: Timer;
  readonly retry: () => void;
  readonly refuse: (errorCode: ErrorCode) => void;
}

/** Runs a state machine over each partition of an internal topic that this node leads. */
export class CoordinatorRuntime<Machine extends StateMachine<LogRecord>, LogRecord> implements LeadershipListener {
  private readonly shards = new Map<number, Shard<Machine, LogRecord>>();
  private readonly earlyCalls = new Map<number, Set<EarlyCall>>();
  private closed = false;

  constructor(private readonly options: RuntimeOptions<Machine, LogRecord>) {}

  began(partitionIndex: number, leadership: Leadership): void {
    if (this.closed) return;
    const { topicName, clock, logger } = this.options;
    const fail = (cause: unknown): void => {
      // A read may fail because leadership has ended, and by then nothing rests on it.
      if (this.shards.get(partitionIndex) !== shard) return;
      this.close();
      const reason = cause instanceof Error ? cause.message : String(cause);
      this.options.fail(new Error(`coordinator of ${topicName}-${partitionIndex} failed: ${reason}`, { cause }));
    };
    const shard = new Shard(leadership, this.options, fail);
    this.shards.get(partitionIndex)?.close();
    this.shards.set(partitionIndex, shard);
    const startedAtMs = clock.monotonicMs();
    const serve = (): void => {
      if (!shard.isServing) return;
      const loadMs = Math.round(clock.monotonicMs() - startedAtMs);
      logger.debug({ topicName, partitionIndex, epoch: leadership.epoch, loadMs }, 'coordinator loaded');
      for (const call of this.takeEarlyCalls(partitionIndex)) call.retry();
    };
    shard.load().then(serve).catch(fail);
  }

  ended(partitionIndex: number): void {
    this.shards.get(partitionIndex)?.close();
    this.shards.delete(partitionIndex);
    for (const call of this.takeEarlyCalls(partitionIndex)) call.refuse(ErrorCode.NotCoordinator);
  }

  /** Runs an operation. Its reply leaves once all that it wrote or saw is committed. Never rejects. */
  write<Reply>(
    partitionIndex: number,
    operation: (machine: Machine) => Decision<LogRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    return this.submit(partitionIndex, 'committed', operation, refusal);
  }

  /** As `write`, and a reply that wrote nothing is as current as one from `read`. */
  decide<Reply>(
    partitionIndex: number,
    operation: (machine: Machine) => Decision<LogRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    return this.submit(partitionIndex, 'current', operation, refusal);
  }

  /** Answers from state that is committed and that no other leader can have overtaken. Never rejects. */
  read<Reply>(
    partitionIndex: number,
    query: (machine: Machine) => Reply,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    return this.submit(partitionIndex, 'confirmed', (machine) => ({ records: [], reply: query(machine) }), refusal);
  }

  /** The stored values at log offsets that a reply has shown to be committed. Undefined if this node no longer leads. */
  async readBack(partitionIndex: number, logOffsets: readonly number[]): Promise<Map<number, Buffer> | undefined> {
    return this.shards.get(partitionIndex)?.readBack(logOffsets);
  }

  /** The loaded state, to look at without waiting. Part of it may be uncommitted. */
  peek(partitionIndex: number): Machine | undefined {
    const shard = this.shards.get(partitionIndex);
    return shard?.isServing ? shard.machine : undefined;
  }

  /** For estimates only: their state may be uncommitted, or still loading. */
  machines(): Machine[] {
    return Array.from(this.shards.values(), ({ machine }) => machine);
  }

  close(): void {
    this.closed = true;
    for (const partitionIndex of [...this.shards.keys(), ...this.earlyCalls.keys()]) this.ended(partitionIndex);
  }

  private submit<Reply>(
    partitionIndex: number,
    barrier: Call<Machine, LogRecord, Reply>['barrier'],
    operation: (machine: Machine) => Decision<LogRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    return new Promise((reply) => {
      this.route(partitionIndex, { barrier, operation, reply, refuse: (errorCode) => reply(refusal(errorCode)) });
    });
  }

  private route<Reply>(partitionIndex: number, call: Call<Machine, LogRecord, Reply>): void {
    const shard = this.shards.get(partitionIndex);
    if (shard?.isServing) return shard.execute(call);
    const { isElected, clock, limits } = this.options;
    if (this.closed || (shard === undefined && !isElected(partitionIndex)))
      return call.refuse(ErrorCode.NotCoordinator);

    const calls = this.earlyCalls.get(partitionIndex) ?? new Set();
    if (calls.size >= limits.waitersMax) return call.refuse(ErrorCode.CoordinatorLoadInProgress);
    const early: EarlyCall = {
      timer: clock.after(limits.loadWaitMs, () => {
        calls.delete(early);
        const isLoading = this.shards.has(partitionIndex);
        call.refuse(isLoading ? ErrorCode.CoordinatorLoadInProgress : ErrorCode.CoordinatorNotAvailable);
      }),
      retry: () => this.route(partitionIndex, call),
      refuse: call.refuse,
    };
    this.earlyCalls.set(partitionIndex, calls.add(early));
  }

  private takeEarlyCalls(partitionIndex: number): Iterable<EarlyCall> {
    const calls = this.earlyCalls.get(partitionIndex) ?? [];
    this.earlyCalls.delete(partitionIndex);
    for (const call of calls) call.timer.cancel();
    return calls;
  }
}
