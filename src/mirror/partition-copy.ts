import {
  batchBaseOffset,
  batchCrcMatches,
  batchEndOffset,
  batchMaxTimestamp,
  batchSizeBytes,
} from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { batchIsGap, batchIsThinned } from '../../wire/thinned-batch.js';
import { firstOwnEpochOf, isCopy, type MirrorLink, type StopReason, stopReasonOf } from '../control/mirror-records.js';
import type { Partition } from '../partition/partition.js';
import { trimDeleted } from '../partition/retention-sweep.js';
import type { Leader } from '../replication/leader.js';
import { DamageError } from '../storage/errors.js';
import type { Logger } from '../telemetry/logger.js';
import type { TenantMeter } from '../tenancy/quotas/meter.js';
import type { Share } from '../tenancy/scheduling/share.js';
import { agree, gapOf, HOLE_OFFSETS_MAX, type Run } from './batches.js';
import { type Consignment, Intake, type IntakeParts } from './intake.js';
import { Risk } from './risk.js';
import type { CopyStatus } from './status.js';

const RETRY_MS = { first: 50, last: 3000 };
/** However soon the source drops its tombstones, a failover here does not count as an absence. */
const ABSENCE_MS_MIN = 60_000;

const STOP_MESSAGES: Readonly<Record<StopReason, string>> = {
  truncated: 'The source has truncated its log: it no longer has the last records that were copied.',
  recreated: 'The topic was deleted and created again at the source.',
  expired: 'The source has removed records, tombstones or transaction markers that were not yet copied.',
};

export interface CopyHost {
  readonly parts: IntakeParts & { readonly logger: Logger };
  readonly isHalted: boolean;
  readonly share: Share;
  readonly meter: TenantMeter;
  counted(sizeBytes: number): void;
}

/** One partition's part of a fetch. It is void once the copy has been set back. */
export interface Question {
  readonly copy: PartitionCopy;
  readonly attempt: number;
  readonly offset: number;
}

export interface Answer {
  readonly run: Run;
  readonly highWatermark: number;
  readonly lastStableOffset: number;
  readonly logStartOffset: number;
}

/** Copies one partition for one epoch of leadership. The log's end is all the progress that there is to keep. */
export class PartitionCopy {
  readonly topic: string;
  readonly index: number;
  /** The source's leader. Undefined until its metadata has been asked, and again after any failure. */
  route: { readonly nodeId: number; readonly epoch: number } | undefined;
  retryAtMs = 0;
  /** Found here, and not yet in the topic's record. */
  unrecordedStop: StopReason | undefined;
  private readonly risk: Risk;
  private attempt = 0;
  private failureCount = 0;
  private problem: string | undefined;
  private loggedProblem: string | undefined;
  private isChecked = false;
  /** Until something has come, an empty copy starts wherever the source does. */
  private isFresh: boolean;
  private nextOffset = 0;
  /** Signs of a lasting fault, each of which a race could also cause once. */
  private doubts = { truncated: 0, expired: 0 };
  private activeMs: number;
  private isDeleting = false;

  constructor(
    readonly partition: Partition,
    readonly leader: Leader,
    private readonly host: CopyHost,
  ) {
    const { info, log } = partition;
    const nowMs = host.parts.clock.wallMs();
    this.topic = info.topic.name;
    this.index = info.index;
    this.risk = new Risk(nowMs);
    this.isFresh = this.endOffset === 0;
    const writtenMs = log.state.flushedOffset === this.endOffset ? log.state.segments.at(-1)?.writtenMs : undefined;
    this.activeMs = writtenMs ?? nowMs;
    this.rewind();
  }

  get link(): MirrorLink | undefined {
    return this.partition.info.topic.record.mirror;
  }

  get stopReason(): StopReason | undefined {
    const { link } = this;
    return this.unrecordedStop ?? (link && stopReasonOf(link, this.index));
  }

  /** Whether this leadership is one that copies. */
  get isCurrent(): boolean {
    const { partition, leader, link } = this;
    if (partition.leader !== leader || link === undefined || !isCopy(partition.info.topic.record)) return false;
    return leader.epoch >= link.epochFloor && leader.epoch < firstOwnEpochOf(link);
  }

  get isActive(): boolean {
    return this.isCurrent && !this.host.isHalted && this.stopReason === undefined;
  }

  private get endOffset(): number {
    return this.partition.log.state.endOffset;
  }

  status(): CopyStatus {
    const { partition, stopReason, host } = this;
    const { commitOffset } = partition.log;
    const working = this.isChecked ? 'copying' : 'checking';
    return {
      topic: this.topic,
      index: this.index,
      state: stopReason !== undefined ? 'stopped' : host.isHalted ? 'halted' : working,
      stopReason: stopReason ?? null,
      problem: stopReason === undefined ? (this.problem ?? null) : STOP_MESSAGES[stopReason],
      startOffset: partition.firstOffset,
      endOffset: commitOffset,
      appendedOffset: this.endOffset,
      openTransactions: partition.producers.transactions?.openCount ?? 0,
      ...this.risk.figures(host.parts.clock.wallMs(), commitOffset),
    };
  }

  /** Undefined while nothing could be appended. */
  ask(): Question | undefined {
    if (this.obstacle() === undefined) return { copy: this, attempt: this.attempt, offset: this.nextOffset };
    this.setBack(this.obstacle());
    return undefined;
  }

  awaits({ attempt }: Question): boolean {
    return attempt === this.attempt && this.isActive;
  }

  /** Lets the next fetch leave before this answer has been appended. */
  expect({ endOffset }: Run): void {
    this.nextOffset = Math.max(this.nextOffset, endOffset ?? 0);
  }

  /** Whatever went wrong, the source may have another log by the time that it answers again. */
  setBack(problem: string | undefined): void {
    const { clock, logger } = this.host.parts;
    // A single failure is what any change of leader looks like.
    if (problem !== undefined && problem !== this.loggedProblem && this.failureCount > 0)
      logger.warn({ ...this.names, problem: (this.loggedProblem = problem) }, 'cannot copy a partition');
    this.problem = problem;
    this.route = undefined;
    this.retryAtMs = clock.monotonicMs() + Math.min(RETRY_MS.first * 2 ** this.failureCount++, RETRY_MS.last);
    this.rewind();
  }

  stop(reason: StopReason): void {
    this.unrecordedStop = reason;
    this.host.parts.logger.error({ ...this.names, reason, endOffset: this.endOffset }, STOP_MESSAGES[reason]);
    this.route = undefined;
    this.rewind();
  }

  /** The source lacks the offset of the question. `startOffset` is where its log begins, if it has said. */
  outOfRange({ offset }: Question, startOffset: number | undefined): void {
    if (startOffset === undefined || (this.isFresh && startOffset > HOLE_OFFSETS_MAX))
      return this.setBack('The source does not say where the partition starts.');
    if (startOffset >= this.endOffset && offset < startOffset) {
      // The source has deleted the last batch, so there is nothing to compare.
      this.rewind();
      this.isChecked = true;
      this.nextOffset = startOffset;
    }
    // A deposed leader of the source could say so too, so its metadata is asked again first.
    else if (++this.doubts.truncated > 1) this.stop('truncated');
    else {
      this.failureCount = 0;
      this.setBack(`The source ends before offset ${offset}.`);
    }
  }

  /** Resolves once the answer is in the log, or has been given up. It has yet to commit. */
  async take(question: Question, answer: Answer, turn: Consignment['turn']): Promise<void> {
    const { partition, host } = this;
    const { share, meter } = host;
    const checkRoom = (): string | undefined => meter.checkRoom('storage.bytes');
    const mayAppend = (): boolean => this.awaits(question) && (this.obstacle() ?? checkRoom()) === undefined;
    const append = (batches: Buffer) =>
      new Intake(host.parts, { partition, batches, share, meter, turn, mayAppend }).run();
    const { run, highWatermark } = answer;
    let { batches } = run;
    if (highWatermark >= this.endOffset)
      this.risk.heard(host.parts.clock.wallMs(), highWatermark, partition.log.commitOffset);
    if (question.offset > this.endOffset) {
      // The source starts beyond the copy's end, but perhaps within the batch that comes next.
      if (batches.length === 0 && highWatermark > question.offset && run.flaw === undefined) return;
      const isNext = batches.length > 0 && batchBaseOffset(batches, 0) === this.endOffset && !batchIsGap(batches, 0);
      if (!this.isFresh && !isNext) return this.stop('expired');
      if (batches.length === 0 && run.flaw === undefined) {
        await append(gapOf(question.offset - 1, question.offset));
        if (this.endOffset !== question.offset) return this.giveUp(question);
      }
    } else if (!this.isChecked) {
      if (!(await this.check(question, answer))) return;
      if (batches.length > 0 && batchEndOffset(batches, 0) <= this.endOffset)
        batches = batches.subarray(batchSizeBytes(batches, 0));
    }
    const fromOffset = this.endOffset;
    // A full tenant goes on asking, since what the source deletes makes room here, and the risk must stay known.
    const overQuota = highWatermark > fromOffset ? checkRoom() : undefined;
    if (overQuota !== undefined) {
      this.followStart(answer.logStartOffset);
      return this.setBack(overQuota);
    }
    if ((run.endOffset ?? 0) > fromOffset) {
      if (batchBaseOffset(batches, 0) < fromOffset && !batchIsGap(batches, 0)) return this.diverge(batches);
      if (this.mayHaveMissedTombstones(batches)) return this.stop('expired');
      const refusal = await append(batches);
      this.isFresh &&= this.endOffset === 0;
      if (refusal !== undefined && this.awaits(question))
        return this.setBack(`The batch after offset ${this.endOffset - 1} cannot be copied. ${refusal.message}.`);
      if (this.endOffset !== run.endOffset || !this.awaits(question)) return this.giveUp(question);
      this.risk.copied(
        batches.length,
        this.endOffset - Math.max(fromOffset, batchBaseOffset(batches, 0)),
        batchMaxTimestamp(batches, 0),
      );
      host.counted(batches.length);
    }
    if (run.flaw !== undefined)
      return this.setBack(`The batch after offset ${this.endOffset - 1} cannot be copied: ${run.flaw}.`);
    this.conclude(answer);
  }

  committed(): Promise<ErrorCode> {
    const { partition, endOffset } = this;
    if (partition.leader !== this.leader) return Promise.resolve(ErrorCode.NotLeaderOrFollower);
    return new Promise((settle) => partition.awaitCommit({ endOffset, settle }));
  }

  private get names(): object {
    return {
      tenant: this.partition.info.topic.tenant,
      mirror: this.link?.name,
      topic: this.topic,
      partition: this.index,
    };
  }

  private obstacle(): string | undefined {
    const { partition } = this;
    if (partition.isHandingOver) return 'The leader is changing.';
    if (partition.isOutOfSpace) return 'Too little disk space is left.';
    return partition.isWritable ? undefined : 'Too few replicas can be reached.';
  }

  private rewind(): void {
    this.attempt++;
    this.isChecked = false;
    this.nextOffset = Math.max(this.endOffset - 1, 0);
  }

  private giveUp(question: Question): void {
    if (this.awaits(question)) this.setBack(this.obstacle() ?? this.host.meter.checkRoom('storage.bytes'));
  }

  /** Compares the copy's last batch with the source's. Resolves to whether the answer may be appended. */
  private async check(question: Question, { run, highWatermark }: Answer): Promise<boolean> {
    const { log } = this.partition;
    const { endOffset } = this;
    if (endOffset === 0) return (this.isChecked = true);
    if (run.flaw !== undefined && run.endOffset === undefined) {
      this.setBack(`The batch at offset ${question.offset} cannot be read: ${run.flaw}.`);
      return false;
    }
    if (question.offset >= endOffset || run.endOffset === undefined) {
      const isShort = highWatermark < endOffset;
      this.rewind();
      if (isShort) this.problem = `The source has committed only up to offset ${highWatermark}.`;
      // A new leader's high watermark may lag. Only a fetch beyond its log tells that from a truncation.
      if (isShort && question.offset < endOffset) this.nextOffset = endOffset;
      return false;
    }
    try {
      const own = endOffset > log.state.startOffset ? await log.read(endOffset - 1, endOffset, 1) : undefined;
      if (!this.awaits(question)) return false;
      const batch = own?.chunks[0];
      if (batch === undefined || agree(batch, run.batches.subarray(0, batchSizeBytes(run.batches, 0)))) {
        if (batch !== undefined) this.risk.copied(batch.length, endOffset - batchBaseOffset(batch, 0), -1);
        return (this.isChecked = true);
      }
      this.diverge(run.batches);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.setBack('The end of the copy is damaged here.');
    }
    return false;
  }

  /** The first of these does not fit the copy. A stop is for good, so a batch that is damaged is no evidence. */
  private diverge(batches: Buffer): void {
    if (batchCrcMatches(batches, 0)) this.stop('truncated');
    else this.setBack(`The source's batch at offset ${batchBaseOffset(batches, 0)} fails its CRC.`);
  }

  /** The source keeps a tombstone only so long. Without it, the copy would keep a deleted key for ever. */
  private mayHaveMissedTombstones(batches: Buffer): boolean {
    const { config, firstOffset } = this.partition;
    const absentMs = this.host.parts.clock.wallMs() - this.activeMs;
    if (!config.isCompacted || absentMs <= Math.max(config.deleteRetentionMs, ABSENCE_MS_MIN)) return false;
    if (firstOffset === this.endOffset) return false;
    return batchBaseOffset(batches, 0) > this.endOffset || batchIsThinned(batches, 0);
  }

  private conclude({ run, highWatermark, lastStableOffset, logStartOffset }: Answer): void {
    const { partition, endOffset } = this;
    this.problem = this.loggedProblem = undefined;
    this.isFresh = false;
    this.failureCount = this.doubts.truncated = 0;
    this.activeMs = this.host.parts.clock.wallMs();
    // Every transaction is decided there, so one that is open here has lost its marker to compaction.
    const isAllDecided = run.endOffset === undefined && endOffset === highWatermark && endOffset === lastStableOffset;
    const lacksMarker =
      isAllDecided && logStartOffset < endOffset && (partition.producers.transactions?.openCount ?? 0) > 0;
    this.doubts.expired = lacksMarker && partition.config.isCompacted ? this.doubts.expired + 1 : 0;
    if (this.doubts.expired > 1) return this.stop('expired');
    this.followStart(logStartOffset);
  }

  private followStart(logStartOffset: number): void {
    const { partition, leader } = this;
    const startOffset = Math.min(logStartOffset, partition.log.commitOffset);
    if (startOffset <= partition.log.state.deletedOffset || this.isDeleting) return;
    this.isDeleting = true;
    void leader.deleteBefore(startOffset).then((isDurable) => {
      this.isDeleting = false;
      if (isDurable) trimDeleted(partition);
    });
  }
}
