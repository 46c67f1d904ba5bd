import {
  BATCH_HEADER_BYTES,
  batchCompression,
  batchMaxTimestamp,
  batchProducerId,
  batchRecordCount,
  Compression,
  stampLogAppendTime,
} from '../../wire/batch.js';
import { type BatchRefusal, type BatchRules, checkBatch } from '../../wire/batch-check.js';
import { RECORD_ERRORS_MAX } from '../../wire/batch-rules.js';
import { EMPTY_BYTES } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { stableSeedOf } from '../../wire/key-routing.js';
import { INLINE_VALUE_BYTES_MAX } from '../../wire/payload-terms.js';
import { awaitsCutovers } from '../control/cutovers.js';
import type { IssuerView } from '../control/producer-ids.js';
import type { TopicInfo } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import type { SequenceVerdict } from '../partition/producer-state.js';
import type { Bag, BagItem } from '../platform/bag.js';
import type { Clock } from '../platform/clock.js';
import type { Storage } from '../storage/storage.js';
import type { Principal } from '../tenancy/principal.js';
import type { TenantMeter } from '../tenancy/quotas/meter.js';
import type { Scheduler } from '../tenancy/scheduling/scheduler.js';
import { COSTS_MS, type Share } from '../tenancy/scheduling/share.js';
import type { Access } from './access.js';
import type { Locator } from './locator.js';
import { admitToMirrored } from './mirrored-writes.js';
import type { ProduceLatency } from './produce-latency.js';
import { isPassing } from './payloads/large-write.js';
import { NO_STORE_ADVICE, type PayloadService } from './payloads/service.js';
import type { ProduceOrder } from './produce-order.js';
import type { TenantCounters, TrafficCounters } from './traffic-counters.js';
import {
  ASK_COORDINATOR,
  askCoordinator,
  judgeTransactional,
  type TransactionOptions,
} from './transactional-writes.js';
import type { TransactionService } from './transactions.js';
import type { Write } from './write.js';

/** What one batch may inflate to. */
const UNCOMPRESSED_BYTES_MAX = 128 * 1024 * 1024;
/** Of one request, that upload their values together. */
const BATCHES_AT_ONCE = 8;
const AHEAD_BYTES_MAX = 2 * 1024 * 1024;
const MAY_NOT_WRITE = {
  errorCode: ErrorCode.TopicAuthorizationFailed,
  message: 'The user is not allowed to write to the topic',
};

export interface ProduceTools {
  readonly access: Access;
  readonly view: IssuerView;
  readonly locator: Locator;
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly counters: TrafficCounters;
  readonly scheduler: Pick<Scheduler, 'shareOf'>;
  readonly transactions: Pick<TransactionService, 'admit'>;
  /** Undefined on a node without an object store. */
  readonly payloads: PayloadService | undefined;
  readonly clock: Clock;
}

export interface ProduceHost {
  readonly parts: ProduceTools;
  /** The operations that have paused or wait for a commit. */
  readonly waiting: Bag<ProduceOperation>;
  readonly latency: ProduceLatency;
  warnExpired(topic: TopicInfo, timestampMs: number): void;
}

export interface ProduceOptions extends TransactionOptions {
  readonly principal: Principal;
  /** Undefined for a tenant without quotas. */
  readonly meter: TenantMeter | undefined;
  readonly order: ProduceOrder;
  /** Where the request starts in its connection's stream. */
  readonly streamPosition: number;
  /** Without it, the operation finishes as soon as its batches are appended. */
  readonly awaitsCommit: boolean;
  readonly timeoutMs: number;
  readonly allowZstd: boolean;
  /**
   * For batches that a node has made of a publication: the partition count that it routed them for. That node has
   * charged the rates, and the sequences number requests.
   */
  readonly publishedFor?: number;
}

export interface ProduceListener {
  /** After `start` returned false: every batch has now been appended or refused. */
  appended(): void;
  /** Every write has its outcome. */
  finished(): void;
}

/** Appends one request's batches in order, pausing when it must, and gathers their outcomes. */
export class ProduceOperation implements BagItem {
  bagIndex = -1;
  private readonly counters: TenantCounters;
  private readonly share: Share;
  private readonly startMs: number;
  private sizeBytes = 0;
  /** Whether its latency tells the scheduler how quiet tenants fare. */
  private isProbe = false;
  private readonly usedMs: number;
  /** When the last batch was appended, if any then waited for its commit. */
  private appendedMs = NaN;
  private durableMs = -Infinity;
  private isInDoubt = false;
  /** It never paused, so its latency is that of replication alone. */
  private isPlain = false;
  private next = 0;
  /** The writes that wait for a commit, and one more until all are appended. */
  private openCount = 1;
  private hasSettledView = false;
  /** Looked up again after every pause. */
  private isRestricted = true;
  /** One allowance for the whole request, since naming a record can take more bytes than sending it. */
  private recordErrorsLeft = RECORD_ERRORS_MAX;

  constructor(
    private readonly service: ProduceHost,
    private readonly writes: readonly Write[],
    private readonly options: ProduceOptions,
    private readonly listener: ProduceListener,
  ) {
    this.counters = service.parts.counters.of(options.principal.tenant);
    this.share = service.parts.scheduler.shareOf(options.principal.tenant);
    this.startMs = service.parts.clock.monotonicMs();
    this.usedMs = this.share.usedMs;
  }

  /** Returns whether every batch has been dealt with. Either way, the caller may reuse their memory. */
  start(): boolean {
    for (const { batch } of this.writes) this.sizeBytes += batch.length;
    const isProbe = this.share.depart(this.sizeBytes, this.startMs);
    this.share.charge(this.sizeBytes * COSTS_MS.producedByte, this.startMs);
    if (this.advance()) {
      this.isProbe = isProbe;
      this.isPlain = true;
      return true;
    }
    this.service.waiting.add(this);
    for (const write of this.writes.slice(this.next)) write.batch = Buffer.from(write.batch);
    return false;
  }

  /** The client has gone and will send these again, so what is not appended yet is dropped rather than kept waiting. */
  abandon(): void {
    for (const write of this.writes.slice(this.next)) {
      write.batch = EMPTY_BYTES;
      if (write.errorCode === ErrorCode.None) this.refuse(write, ErrorCode.NetworkException, null);
    }
  }

  /** Refuses the whole request, in place of `start`. */
  refuseAll(errorCode: ErrorCode, message: string): void {
    for (const write of this.writes) this.refuse(write, errorCode, message);
    this.countDown();
  }

  /** As `refuseAll`, when the client will send it again. */
  refuseAllForNow(errorCode: ErrorCode, message: string): void {
    for (const write of this.writes) this.refuseForNow(write, errorCode, message);
    this.countDown();
  }

  settle(write: Write, errorCode: ErrorCode): void {
    write.operation = undefined;
    this.durableMs = Math.max(this.durableMs, write.durableMs);
    if (errorCode !== ErrorCode.None) {
      this.isProbe = false;
      this.isInDoubt = true;
      this.service.parts.counters.outcomeUnknown(this.options.principal.tenant, errorCode);
      write.fail(errorCode, 'The batch was appended, but a majority has not confirmed it. It may still be stored');
    }
    this.countDown();
  }

  expire(nowMs: number): void {
    if (nowMs - this.startMs < this.options.timeoutMs) return;
    if (this.next < this.writes.length) {
      for (const write of this.writes.slice(this.next)) {
        if (write.errorCode === ErrorCode.None)
          this.refuseForNow(write, ErrorCode.RequestTimedOut, 'The batch was not appended in time');
      }
      this.resume();
    }
    for (const write of this.writes) write.settle(ErrorCode.RequestTimedOut);
  }

  private advance(): boolean {
    const wallMs = this.service.parts.clock.wallMs();
    this.isRestricted = !this.service.parts.access.isUnrestricted(this.options.principal);
    for (; this.next < this.writes.length; this.next++) {
      const write = this.writes[this.next]!;
      if (write.errorCode === ErrorCode.None && !this.attempt(write, wallMs)) return false;
      write.batch = EMPTY_BYTES;
    }
    if (this.openCount > 1) {
      this.service.waiting.add(this);
      this.appendedMs = this.service.parts.clock.monotonicMs();
    }
    this.countDown();
    return true;
  }

  private resume(): void {
    // A timeout may have ended the pause already.
    if (this.next >= this.writes.length) return;
    this.share.begin();
    if (this.advance()) this.listener.appended();
    this.share.end();
  }

  /** Returns false after arranging for `resume` to be called. Everything is looked at afresh after a pause. */
  private attempt(write: Write, wallMs: number): boolean {
    const { locator, storage } = this.service.parts;
    const { principal, order, streamPosition } = this.options;
    const denial = this.isRestricted ? this.denialOf(write) : undefined;
    if (denial !== undefined) return this.refuse(write, denial.errorCode, denial.message);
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
    const { record } = partition.info.topic;
    if (record.mirror !== undefined || record.isFenced === true) {
      const refusal = admitToMirrored(this.service.parts.view, partition, write.batch);
      if (refusal?.errorCode === ErrorCode.NotLeaderOrFollower)
        return this.refuseForNow(write, refusal.errorCode, refusal.message);
      if (refusal !== undefined) return this.refuse(write, refusal.errorCode, refusal.message);
    }
    const { publishedFor } = this.options;
    if (publishedFor !== undefined && publishedFor !== partition.info.topic.partitions.length)
      return this.refuseForNow(write, ErrorCode.NotLeaderOrFollower, 'The topic is growing');
    const routing = partition.config.hasStableRouting ? this.routingFor(write, partition) : undefined;
    if (routing === 'paused')
      return this.refuseForNow(
        write,
        ErrorCode.NotEnoughReplicas,
        "Its shards wait for the older partitions' cutovers",
      );
    if (!write.isChecked && write.large === undefined) {
      const outcome = checkBatch(write.batch, this.rulesFor(partition, wallMs, routing, write.batch.length));
      write.isChecked = true;
      if (outcome instanceof Promise) {
        void this.share.aside(outcome.catch(inflationFailure)).then((checked) => this.checkedLater(write, checked));
        return false;
      }
      if (outcome !== undefined && !this.goesByReference(write, outcome)) return this.refuseChecked(write, outcome);
    }
    const inherited = order.inherited(write, partition, write.batch, streamPosition);
    if (inherited !== undefined)
      return this.refuse(write, inherited, 'An earlier batch for this partition was refused');
    if (partition.isOutOfSpace)
      return this.refuseForNow(write, ErrorCode.KafkaStorageError, 'Too little disk space is left');
    if (!partition.isWritable)
      return this.refuseForNow(write, ErrorCode.NotEnoughReplicas, 'Too few replicas can be reached');
    const objection = judgeTransactional(write, partition, this.options);
    if (objection === ASK_COORDINATOR) {
      // Asking can add a partition to the transaction, which takes the same right as writing to it.
      const rest = this.writes
        .slice(this.next)
        .filter((each) => !this.isRestricted || this.denialOf(each) === undefined);
      void askCoordinator(this.service.parts, principal.tenant, rest, this.options).then(() => this.resume());
      return false;
    }
    if (objection?.errorCode === ErrorCode.NotEnoughReplicas)
      return this.refuseForNow(write, objection.errorCode, objection.message);
    if (objection !== undefined) return this.refuseIfLeading(write, partition, objection);
    const verdict = partition.producers.judge(write.batch, publishedFor !== undefined);
    // The header is enough for a duplicate or a refusal, so neither costs an upload.
    if (write.large !== undefined && verdict.kind === 'next') {
      const outcome = write.large.outcomeOn(partition);
      if (outcome === undefined) {
        void write.large.prepare(partition, this.rulesFor(partition, wallMs, routing, 0)).then(() => this.resume());
        this.prepareAhead(wallMs);
        return false;
      }
      if (Buffer.isBuffer(outcome)) write.batch = outcome;
      else if (isPassing(outcome)) return this.refuseForNow(write, outcome.errorCode, outcome.message);
      else return this.refuseChecked(write, outcome);
    }
    if (!storage.hasRoom(write.batch.length)) {
      storage.whenRoom(write.batch.length, () => this.resume(), 'producers', principal.tenant);
      return false;
    }
    write.logStartOffset = partition.firstOffset;
    // The retry of a batch that is stored must not be reported as refused.
    const overQuota =
      verdict.kind === 'duplicate' ? undefined : this.options.meter?.checkBatch(batchProducerId(write.batch, 0));
    if (overQuota !== undefined) return this.refuse(write, ErrorCode.PolicyViolation, overQuota);
    if (verdict.kind === 'refused') return this.refuseIfLeading(write, partition, verdict);
    this.append(write, partition, verdict, wallMs);
    return true;
  }

  /**
   * Begins the uploads of the next batches, since a small one mostly waits for the catalog and for syncs. It decides
   * nothing: each batch is still judged and appended in its turn, and one that is refused then gives up its objects.
   */
  private prepareAhead(wallMs: number): void {
    const { principal, publishedFor } = this.options;
    for (const write of this.writes.slice(this.next + 1, this.next + BATCHES_AT_ONCE)) {
      const { batch } = write;
      const sizeBytes = write.large?.sizeBytes ?? batch.length;
      if (write.errorCode !== ErrorCode.None || sizeBytes <= INLINE_VALUE_BYTES_MAX || sizeBytes > AHEAD_BYTES_MAX)
        continue;
      // A compressed batch needs so much memory that it could hold up the one whose turn it is.
      if (batchCompression(batch, 0) !== Compression.None) continue;
      if (this.isRestricted && this.denialOf(write) !== undefined) continue;
      const partition = this.service.parts.locator.find(principal.tenant, write);
      if (typeof partition === 'number' || !partition.isWritable || partition.config.hasStableRouting) continue;
      if (partition.info.topic.record.mirror !== undefined) continue;
      if (!write.isChecked && write.large === undefined) {
        const outcome = checkBatch(batch, this.rulesFor(partition, wallMs, undefined, sizeBytes));
        if (outcome === undefined) write.isChecked = true;
        else if (!(outcome instanceof Promise)) this.goesByReference(write, outcome);
      }
      if (write.large !== undefined && partition.producers.judge(batch, publishedFor !== undefined).kind === 'next')
        void write.large.prepare(partition, this.rulesFor(partition, wallMs, undefined, 0));
    }
  }

  /** The rule for the batch's keys. If the topic grew while the batch waited, it is checked again. */
  private routingFor(write: Write, { info, producers }: Partition): BatchRules['routing'] | 'paused' {
    const { topic, index } = info;
    if (awaitsCutovers(topic.record, index)) return 'paused';
    // The retry of a batch that is stored must not be reported as refused, though its keys may have moved since.
    const isWhole = write.batch.length >= BATCH_HEADER_BYTES;
    if (isWhole && producers.judge(write.batch, this.options.publishedFor !== undefined).kind === 'duplicate')
      return undefined;
    const partitionCount = topic.partitions.length;
    if (write.routedFor !== partitionCount) write.isChecked = false;
    write.routedFor = partitionCount;
    return { seed: stableSeedOf(topic.tenant, topic.name), partitionCount, index };
  }

  private denialOf(write: Write): BatchRefusal | undefined {
    const { access } = this.service.parts;
    const { principal, transactionalId } = this.options;
    const denial =
      transactionalId === null ? undefined : access.check(principal, 'Write', 'TransactionalId', transactionalId);
    return denial ?? (access.allowsTopic(principal, 'Write', write) ? undefined : MAY_NOT_WRITE);
  }

  /**
   * For a refusal that rests on the log, and that a producer may take as fatal. A leader that has been replaced without
   * knowing it lacks the batches and markers that make this one right.
   */
  private refuseIfLeading(write: Write, { leader }: Partition, { errorCode, message }: BatchRefusal): boolean {
    if (write.isLeaderConfirmed) return this.refuse(write, errorCode, message);
    void leader!.confirm().then((isConfirmed) => {
      write.isLeaderConfirmed = isConfirmed;
      if (!isConfirmed && write.errorCode === ErrorCode.None)
        this.refuseForNow(write, ErrorCode.NotLeaderOrFollower, null);
      this.resume();
    });
    return false;
  }

  private checkedLater(write: Write, checked: BatchRefusal | Buffer): void {
    if (write.errorCode !== ErrorCode.None) return this.resume();
    if (Buffer.isBuffer(checked)) write.batch = checked;
    else if (!this.goesByReference(write, checked)) this.refuseChecked(write, checked);
    this.resume();
  }

  private goesByReference(write: Write, { mayHoldPayloads }: BatchRefusal): boolean {
    if (mayHoldPayloads === true) write.large = this.service.parts.payloads?.largeWrite(write);
    return write.large !== undefined;
  }

  private append(write: Write, partition: Partition, verdict: SequenceVerdict, wallMs: number): void {
    const { batch } = write;
    const { config } = partition;
    const recordCount = batchRecordCount(batch, 0);
    if (verdict.kind === 'duplicate') {
      this.counters.duplicates.value++;
      write.isDuplicate = true;
      write.baseOffset = verdict.baseOffset;
    } else {
      if (config.timestampType === 'LogAppendTime') stampLogAppendTime(batch, (write.logAppendTimeMs = wallMs));
      const timestampMs = batchMaxTimestamp(batch, 0);
      if (config.retentionMs >= 0 && timestampMs >= 0 && wallMs - timestampMs > config.retentionMs) {
        this.counters.alreadyExpired.value++;
        this.service.warnExpired(partition.info.topic, timestampMs);
      }
      const knownCount = partition.producers.size;
      write.baseOffset = partition.append(batch);
      if (partition.producers.size !== knownCount) this.share.charge(COSTS_MS.producer);
      this.counters.producedBytes.value += batch.length;
      this.counters.producedRecords.value += recordCount;
      this.options.meter?.appended(batch.length, this.options.publishedFor === undefined ? recordCount : 0);
      write.large?.appended(partition, write.baseOffset);
    }
    write.large?.close();
    if (!this.options.awaitsCommit) return;
    // A duplicate waits too: its original may not have committed yet.
    write.endOffset = write.baseOffset + recordCount;
    write.operation = this;
    this.openCount++;
    partition.awaitCommit(write);
  }

  private rulesFor(
    { config }: Partition,
    wallMs: number,
    routing: BatchRules['routing'],
    batchBytes: number,
  ): BatchRules {
    const usesClientTime = config.timestampType === 'CreateTime';
    return {
      batchBytesMax: config.maxMessageBytes,
      uncompressedBytesMax: UNCOMPRESSED_BYTES_MAX,
      loopBytesMax: this.share.stepBytesMax,
      valueBytesMax: this.service.parts.payloads?.valueBytesMaxIn(batchBytes),
      timestampMinMs: usesClientTime ? wallMs - config.timestampBeforeMaxMs : -Infinity,
      timestampMaxMs: usesClientTime ? wallMs + config.timestampAfterMaxMs : Infinity,
      allowZstd: this.options.allowZstd,
      requireKeys: config.isCompacted,
      routing,
    };
  }

  private refuseChecked(write: Write, { errorCode, message, recordErrors = [], mayHoldPayloads }: BatchRefusal): true {
    write.recordErrors = recordErrors.slice(0, this.recordErrorsLeft);
    this.recordErrorsLeft -= write.recordErrors.length;
    const lacksStore = mayHoldPayloads === true && write.large === undefined;
    return this.refuse(write, errorCode, lacksStore ? `${message} (max.message.bytes). ${NO_STORE_ADVICE}` : message);
  }

  private refuseForNow(write: Write, errorCode: ErrorCode, message: string | null): true {
    this.options.order.refused(write, write.batch, errorCode, this.options.streamPosition);
    write.currentLeader = this.service.parts.locator.hint(this.options.principal.tenant, write, errorCode);
    return this.refuse(write, errorCode, message);
  }

  private refuse(write: Write, errorCode: ErrorCode, message: string | null): true {
    this.service.parts.counters.refused(this.options.principal.tenant, 'produce', errorCode);
    write.fail(errorCode, message);
    write.large?.close();
    return true;
  }

  private countDown(): void {
    if (--this.openCount > 0) return;
    const { service } = this;
    service.waiting.delete(this);
    const nowMs = service.parts.clock.monotonicMs();
    this.share.arrive(this.sizeBytes, this.startMs);
    if (this.isProbe) this.share.probed(nowMs - this.startMs, nowMs, this.usedMs);
    service.latency.whole.observe((nowMs - this.startMs) / 1000);
    if (!this.isInDoubt && !Number.isNaN(this.appendedMs))
      service.latency.acknowledged(this.startMs, this.appendedMs, this.durableMs, nowMs);
    if (this.isPlain) service.parts.payloads?.parts.pace.observe(nowMs - this.startMs);
    this.listener.finished();
  }
}

/** The fault is ours, not the batch's. */
function inflationFailure(error: unknown): BatchRefusal {
  return { errorCode: ErrorCode.UnknownServerError, message: `The batch could not be checked: ${String(error)}` };
}
