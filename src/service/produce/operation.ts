import { BATCH_HEADER_BYTES, batchMaxTimestamp, batchRecordCount, stampLogAppendTime } from '../../../wire/batch.js';
import type { BatchRefusal } from '../../../wire/batch-check.js';
import { RECORD_ERRORS_MAX } from '../../../wire/batch-rules.js';
import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { TopicInfo } from '../../control/view.js';
import type { Partition } from '../../partition/partition.js';
import type { SequenceVerdict } from '../../partition/producer-state.js';
import type { Bag, BagItem } from '../../platform/bag.js';
import { COSTS_MS, type Share } from '../../tenancy/scheduling/share.js';
import { NO_STORE_ADVICE } from '../payloads/service.js';
import type { TenantCounters } from '../traffic-counters.js';
import type { Write } from '../write.js';
import { attempt } from './attempt.js';
import type { ProduceLatency } from './latency.js';
import type { Appending, ProduceListener, ProduceOptions, ProduceTools } from './terms.js';
import { prepareBehindOthers } from './uploads.js';

export interface ProduceHost {
  readonly parts: ProduceTools;
  /** The operations that have paused or wait for a commit. */
  readonly waiting: Bag<ProduceOperation>;
  readonly latency: ProduceLatency;
  warnExpired(topic: TopicInfo, timestampMs: number): void;
}

/** Appends one request's batches in order, pausing when it must, and gathers their outcomes. */
export class ProduceOperation implements Appending, BagItem {
  bagIndex = -1;
  readonly parts: ProduceTools;
  readonly share: Share;
  next = 0;
  /** Looked up again after every pause. */
  isRestricted = true;
  hasSettledView = false;
  private readonly counters: TenantCounters;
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
  /** The writes that wait for a commit, and one more until all are appended. */
  private openCount = 1;
  /** One allowance for the whole request, since naming a record can take more bytes than sending it. */
  private recordErrorsLeft = RECORD_ERRORS_MAX;

  constructor(
    private readonly service: ProduceHost,
    readonly writes: readonly Write[],
    readonly options: ProduceOptions,
    private readonly listener: ProduceListener,
  ) {
    this.parts = service.parts;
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
    const { line } = this.options.order;
    if ((line.isEmpty || this.writes.length === 0) && this.advance()) {
      this.isProbe = isProbe;
      this.isPlain = true;
      return true;
    }
    this.service.waiting.add(this);
    for (const write of this.writes.slice(this.next)) write.batch = Buffer.from(write.batch);
    if (!line.isEmpty) prepareBehindOthers(this, this.parts.clock.wallMs());
    else if (this.writes[this.next]!.large === undefined) return false;
    const sizeBytes = this.writes.reduce((sum, { batch, large }) => sum + (large?.sizeBytes ?? batch.length), 0);
    line.join({ request: this, sizeBytes, readOn: () => this.listener.readOn() });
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
    const { line } = this.options.order;
    const request = {
      resume: (): void => {
        for (const write of this.writes) this.refuseForNow(write, errorCode, message);
        this.countDown();
        line.leave(request);
      },
    };
    if (line.isEmpty) return request.resume();
    for (const write of this.writes) {
      write.batch = Buffer.from(write.batch.subarray(0, BATCH_HEADER_BYTES));
      write.large?.close();
    }
    line.join({ request, sizeBytes: 0, readOn: () => this.listener.readOn() });
  }

  settle(write: Write, errorCode: ErrorCode): void {
    write.operation = undefined;
    this.durableMs = Math.max(this.durableMs, write.durableMs);
    if (errorCode !== ErrorCode.None) {
      this.isProbe = false;
      this.isInDoubt = true;
      this.parts.counters.outcomeUnknown(this.options.principal.tenant, errorCode);
      write.fail(errorCode, 'The batch was appended, but a majority has not confirmed it. It may still be stored');
    }
    this.countDown();
  }

  expire(nowMs: number): void {
    if (nowMs - this.startMs < this.options.timeoutMs) return;
    // Its reply could not leave before theirs anyway.
    if (this.options.order.line.isBehindOthers(this)) return;
    if (this.next < this.writes.length) {
      for (const write of this.writes.slice(this.next)) {
        if (write.errorCode === ErrorCode.None)
          this.refuseForNow(write, ErrorCode.RequestTimedOut, 'The batch was not appended in time');
      }
      this.resume();
    }
    for (const write of this.writes) write.settle(ErrorCode.RequestTimedOut);
  }

  resume(): void {
    // A timeout may have ended the pause already.
    if (this.next >= this.writes.length) return;
    this.share.begin();
    const isAppended = this.advance();
    if (isAppended) this.listener.readOn();
    this.share.end();
    if (isAppended) this.options.order.line.leave(this);
  }

  append(write: Write, partition: Partition, verdict: SequenceVerdict, wallMs: number): 'done' {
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
    if (!this.options.awaitsCommit) return 'done';
    // A duplicate waits too: its original may not have committed yet.
    write.endOffset = write.baseOffset + recordCount;
    write.operation = this;
    this.openCount++;
    partition.awaitCommit(write);
    return 'done';
  }

  refuseChecked(write: Write, { errorCode, message, recordErrors = [], mayHoldPayloads }: BatchRefusal): 'done' {
    write.recordErrors = recordErrors.slice(0, this.recordErrorsLeft);
    this.recordErrorsLeft -= write.recordErrors.length;
    const lacksStore = mayHoldPayloads === true && write.large === undefined;
    return this.refuse(write, errorCode, lacksStore ? `${message} (max.message.bytes). ${NO_STORE_ADVICE}` : message);
  }

  refuseForNow(write: Write, errorCode: ErrorCode, message: string | null): 'done' {
    this.options.order.refused(write, write.batch, errorCode, this.options.streamPosition);
    write.currentLeader = this.parts.locator.hint(this.options.principal.tenant, write, errorCode);
    return this.refuse(write, errorCode, message);
  }

  refuse(write: Write, errorCode: ErrorCode, message: string | null): 'done' {
    this.parts.counters.refused(this.options.principal.tenant, 'produce', errorCode);
    write.fail(errorCode, message);
    write.large?.close();
    return 'done';
  }

  private advance(): boolean {
    const wallMs = this.parts.clock.wallMs();
    this.isRestricted = !this.parts.access.isUnrestricted(this.options.principal);
    for (; this.next < this.writes.length; this.next++) {
      const write = this.writes[this.next]!;
      if (write.errorCode === ErrorCode.None && attempt(this, write, wallMs) === 'paused') return false;
      write.batch = EMPTY_BYTES;
    }
    if (this.openCount > 1) {
      this.service.waiting.add(this);
      this.appendedMs = this.parts.clock.monotonicMs();
    }
    this.countDown();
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
