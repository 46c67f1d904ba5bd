import { batchIsTransactional, batchMaxTimestamp, batchRecordCount, stampLogAppendTime } from '../../wire/batch.js';
import { type BatchRefusal, type BatchRules, checkBatch } from '../../wire/batch-check.js';
import { EMPTY_BYTES } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { TopicInfo } from '../control/view.js';
import type { CommitWaiter, Partition } from '../partition/partition.js';
import type { Clock, Timer } from '../platform/clock.js';
import type { Storage } from '../storage/storage.js';
import type { Logger } from '../telemetry/logger.js';
import type { Histogram, Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Locator, PartitionName } from './locator.js';
import type { ProduceOrder } from './produce-order.js';
import type { TenantCounters, TrafficCounters } from './traffic-counters.js';

/** What one batch may inflate to. */
const UNCOMPRESSED_BYTES_MAX = 128 * 1024 * 1024;
const TIMEOUT_SWEEP_MS = 100;
const LATENCY_BUCKETS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

export interface ProduceParts {
  readonly locator: Locator;
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly counters: TrafficCounters;
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

export interface ProduceOptions {
  readonly principal: Principal;
  readonly order: ProduceOrder;
  /** Where the request starts in its connection's stream. */
  readonly streamPosition: number;
  /** Without it, the operation finishes as soon as its batches are appended. */
  readonly awaitsCommit: boolean;
  readonly timeoutMs: number;
  readonly allowZstd: boolean;
}

export interface ProduceListener {
  /** After `start` returned false: every batch has now been appended or refused. */
  appended(): void;
  /** Every write has its outcome. */
  finished(): void;
}

/** One batch for one partition, and then its outcome. */
export class Write implements PartitionName, CommitWaiter {
  errorCode: ErrorCode = ErrorCode.None;
  errorMessage: string | null = null;
  baseOffset = -1;
  logAppendTimeMs = -1;
  logStartOffset = -1;
  endOffset = -1;
  isChecked = false;
  /** Set while the write waits for its commit. */
  operation: ProduceOperation | undefined;

  constructor(
    readonly topicName: string,
    readonly topicId: string,
    readonly index: number,
    public batch: Buffer,
  ) {}

  settle(errorCode: ErrorCode): void {
    this.operation?.settle(this, errorCode);
  }
}

export class ProduceService {
  readonly waiting = new Set<ProduceOperation>();
  readonly latency: Histogram;
  private readonly warnedTopics = new WeakSet<TopicInfo>();
  private readonly timer: Timer;

  constructor(readonly parts: ProduceParts) {
    const help = 'From the arrival of a produce request to its outcome.';
    this.latency = parts.metrics.histogram('quorate_produce_duration_seconds', help, LATENCY_BUCKETS_SECONDS);
    this.timer = parts.clock.every(TIMEOUT_SWEEP_MS, () => {
      const nowMs = parts.clock.monotonicMs();
      for (const operation of this.waiting) operation.expire(nowMs);
    });
  }

  prepare(writes: readonly Write[], options: ProduceOptions, listener: ProduceListener): ProduceOperation {
    return new ProduceOperation(this, writes, options, listener);
  }

  /** Timestamps in seconds look decades old, and their records would vanish within minutes. */
  warnExpired(topic: TopicInfo, timestampMs: number): void {
    if (this.warnedTopics.has(topic)) return;
    this.warnedTopics.add(topic);
    const message = 'a batch is already past retention; record timestamps are milliseconds since 1970';
    this.parts.logger.warn({ tenant: topic.tenant, topic: topic.name, timestampMs }, message);
  }

  close(): void {
    this.timer.cancel();
  }
}

/** Appends one request's batches in order, pausing when it must, and gathers their outcomes. */
export class ProduceOperation {
  private readonly counters: TenantCounters;
  private readonly startMs: number;
  private next = 0;
  /** The writes that wait for a commit, and one more until all are appended. */
  private openCount = 1;
  private hasPaused = false;
  private hasSettledView = false;

  constructor(
    private readonly service: ProduceService,
    private readonly writes: readonly Write[],
    private readonly options: ProduceOptions,
    private readonly listener: ProduceListener,
  ) {
    this.counters = service.parts.counters.of(options.principal.tenant);
    this.startMs = service.parts.clock.monotonicMs();
  }

  /** Returns whether every batch has been dealt with. Either way, the caller may reuse their memory. */
  start(): boolean {
    if (this.advance()) return true;
    this.hasPaused = true;
    for (const write of this.writes.slice(this.next)) write.batch = Buffer.from(write.batch);
    return false;
  }

  /** Refuses the whole request, in place of `start`. */
  refuseAll(errorCode: ErrorCode, message: string): void {
    for (const write of this.writes) this.refuse(write, errorCode, message);
    this.countDown();
  }

  settle(write: Write, errorCode: ErrorCode): void {
    write.operation = undefined;
    if (errorCode !== ErrorCode.None) {
      this.service.parts.counters.outcomeUnknown(this.options.principal.tenant, errorCode);
      fail(write, errorCode, 'The batch was appended, but a majority has not confirmed it. It may still be stored');
    }
    this.countDown();
  }

  expire(nowMs: number): void {
    if (nowMs - this.startMs < this.options.timeoutMs) return;
    for (const write of this.writes) write.settle(ErrorCode.RequestTimedOut);
  }

  private advance(): boolean {
    const wallMs = this.service.parts.clock.wallMs();
    for (; this.next < this.writes.length; this.next++) {
      const write = this.writes[this.next]!;
      if (write.errorCode === ErrorCode.None && !this.attempt(write, wallMs)) return false;
      write.batch = EMPTY_BYTES;
    }
    if (this.openCount > 1) this.service.waiting.add(this);
    this.countDown();
    return true;
  }

  private resume(): void {
    if (this.advance() && this.hasPaused) this.listener.appended();
  }

  /** Returns false after arranging for `resume` to be called. Everything is looked at afresh after a pause. */
  private attempt(write: Write, wallMs: number): boolean {
    const { locator, storage } = this.service.parts;
    const { principal, order, streamPosition } = this.options;
    const partition = locator.find(principal.tenant, write);
    if (typeof partition === 'number' || partition.isHandingOver) {
      if (this.hasSettledView)
        return this.refuseForNow(
          write,
          typeof partition === 'number' ? partition : ErrorCode.NotLeaderOrFollower,
          null,
        );
      this.hasSettledView = true;
      void locator.settle(principal.tenant, this.writes.slice(this.next)).then(() => this.resume());
      return false;
    }
    if (!write.isChecked) {
      const outcome = checkBatch(write.batch, this.rulesFor(partition, wallMs));
      write.isChecked = true;
      if (outcome instanceof Promise) {
        void outcome.catch(inflationFailure).then((checked) => this.checkedLater(write, checked));
        return false;
      }
      if (outcome !== undefined) return this.refuse(write, outcome.errorCode, outcome.message);
    }
    if (batchIsTransactional(write.batch, 0))
      return this.refuse(write, ErrorCode.InvalidTxnState, 'Transactions are not supported');
    const inherited = order.inherited(write, partition, write.batch, streamPosition);
    if (inherited !== undefined)
      return this.refuse(write, inherited, 'An earlier batch for this partition was refused');
    if (partition.isOutOfSpace)
      return this.refuseForNow(write, ErrorCode.KafkaStorageError, 'Too little disk space is left');
    if (!partition.isWritable)
      return this.refuseForNow(write, ErrorCode.NotEnoughReplicas, 'Too few replicas can be reached');
    if (!storage.hasRoom(write.batch.length)) {
      storage.whenRoom(write.batch.length, () => this.resume());
      return false;
    }
    this.append(write, partition, wallMs);
    return true;
  }

  private checkedLater(write: Write, checked: BatchRefusal | Buffer): void {
    if (Buffer.isBuffer(checked)) write.batch = checked;
    else this.refuse(write, checked.errorCode, checked.message);
    this.resume();
  }

  private append(write: Write, partition: Partition, wallMs: number): void {
    const { batch } = write;
    const { config, log } = partition;
    const verdict = partition.producers.judge(batch);
    write.logStartOffset = log.state.startOffset;
    if (verdict.kind === 'refused') {
      this.refuse(write, verdict.errorCode, verdict.message);
      return;
    }
    const recordCount = batchRecordCount(batch, 0);
    if (verdict.kind === 'duplicate') {
      this.counters.duplicates.value++;
      write.baseOffset = verdict.baseOffset;
    } else {
      if (config.timestampType === 'LogAppendTime') stampLogAppendTime(batch, (write.logAppendTimeMs = wallMs));
      const timestampMs = batchMaxTimestamp(batch, 0);
      if (config.retentionMs >= 0 && timestampMs >= 0 && wallMs - timestampMs > config.retentionMs) {
        this.counters.alreadyExpired.value++;
        this.service.warnExpired(partition.info.topic, timestampMs);
      }
      write.baseOffset = partition.append(batch);
      this.counters.producedBytes.value += batch.length;
      this.counters.producedRecords.value += recordCount;
    }
    if (!this.options.awaitsCommit) return;
    // A duplicate waits too: its original may not have committed yet.
    write.endOffset = write.baseOffset + recordCount;
    write.operation = this;
    this.openCount++;
    partition.awaitCommit(write);
  }

  private rulesFor({ config }: Partition, wallMs: number): BatchRules {
    const usesClientTime = config.timestampType === 'CreateTime';
    return {
      batchBytesMax: config.maxMessageBytes,
      uncompressedBytesMax: UNCOMPRESSED_BYTES_MAX,
      timestampMinMs: usesClientTime ? wallMs - config.timestampBeforeMaxMs : -Infinity,
      timestampMaxMs: usesClientTime ? wallMs + config.timestampAfterMaxMs : Infinity,
      allowZstd: this.options.allowZstd,
      requireKeys: false,
    };
  }

  private refuseForNow(write: Write, errorCode: ErrorCode, message: string | null): true {
    this.options.order.refused(write, write.batch, errorCode);
    return this.refuse(write, errorCode, message);
  }

  private refuse(write: Write, errorCode: ErrorCode, message: string | null): true {
    this.service.parts.counters.refused(this.options.principal.tenant, 'produce', errorCode);
    fail(write, errorCode, message);
    return true;
  }

  private countDown(): void {
    if (--this.openCount > 0) return;
    const { service } = this;
    service.waiting.delete(this);
    service.latency.observe((service.parts.clock.monotonicMs() - this.startMs) / 1000);
    this.listener.finished();
  }
}

/** Some clients look only at the offset, so a failed write never has one. */
function fail(write: Write, errorCode: ErrorCode, message: string | null): void {
  write.errorCode = errorCode;
  write.errorMessage = message;
  write.baseOffset = write.logAppendTimeMs = -1;
}

/** The fault is ours, not the batch's. */
function inflationFailure(error: unknown): BatchRefusal {
  return { errorCode: ErrorCode.UnknownServerError, message: `The batch could not be checked: ${String(error)}` };
}
