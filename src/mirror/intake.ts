import {
  batchBaseOffset,
  batchCompression,
  batchCrcMatches,
  batchEndOffset,
  batchIsControl,
  batchMaxTimestamp,
  batchSizeBytes,
  Compression,
} from '../../wire/batch.js';
import { type BatchRefusal, type BatchRules, checkBatch } from '../../wire/batch-check.js';
import { invalidRecord } from '../../wire/batch-rules.js';
import { INLINE_VALUE_BYTES_MAX } from '../../wire/payload-terms.js';
import { batchIsGap } from '../../wire/thinned-batch.js';
import { batchBytesCeiling } from '../config/cross-checks.js';
import type { Settings } from '../config/settings.js';
import type { Partition } from '../partition/partition.js';
import { TransactionState } from '../partition/transaction-state.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import type { LargeWrite } from '../service/payloads/large-write.js';
import type { PayloadService } from '../service/payloads/service.js';
import type { Storage } from '../storage/storage.js';
import type { TenantMeter } from '../tenancy/quotas/meter.js';
import type { Share } from '../tenancy/scheduling/share.js';
import { gapOf, sourceMarkerOf } from './batches.js';

const UNCOMPRESSED_BYTES_MAX = 128 * 1024 * 1024;
/** The work of one turn, in bytes that need no inflating. A batch counts for some more than its size. */
const TURN_BYTES = 1024 * 1024;
const BATCH_COST_BYTES = 1024;
const COMPRESSED_COST_FACTOR = 6;

export interface IntakeParts {
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly payloads: PayloadService | undefined;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly fail: (error: unknown) => void;
}

export interface Consignment {
  readonly partition: Partition;
  /** From `findRun`. The first begins at or after the log's end, unless it is a gap. */
  readonly batches: Buffer;
  readonly share: Share;
  readonly meter: TenantMeter;
  /** Shared by the partitions of one reply. */
  readonly turn: { workBytes: number };
  /** Asked before each step. */
  readonly mayAppend: () => boolean;
}

/** Checks a source's batches and appends them at their own offsets, in steps that are the tenant's work. */
export class Intake {
  private readonly rules: BatchRules;
  private at = 0;
  /** The batch at `at`, once it has been checked. */
  private checked: Buffer | undefined;
  /** Set if its large values have gone to the object store. */
  private large: LargeWrite | undefined;
  private refusal: BatchRefusal | undefined;

  constructor(
    private readonly parts: IntakeParts,
    private readonly consignment: Consignment,
  ) {
    this.rules = {
      isCopy: true,
      batchBytesMax: batchBytesCeiling(parts.settings),
      uncompressedBytesMax: UNCOMPRESSED_BYTES_MAX,
      loopBytesMax: consignment.share.stepBytesMax,
      timestampMinMs: -Infinity,
      timestampMaxMs: Infinity,
      allowZstd: true,
      requireKeys: false,
    };
  }

  /** Resolves to the reason if a batch was refused. What came before it is in the log. */
  async run(): Promise<BatchRefusal | undefined> {
    try {
      while (this.hasMore) await this.consignment.share.run('bulk', () => this.step());
    } finally {
      this.large?.close();
    }
    return this.refusal;
  }

  private get hasMore(): boolean {
    return this.at < this.consignment.batches.length && this.refusal === undefined && this.consignment.mayAppend();
  }

  /** Returns what it must wait for. */
  private step(): Promise<void> | undefined {
    if (!this.hasMore) return undefined;
    const { storage, clock } = this.parts;
    const { partition, batches, turn } = this.consignment;
    while (this.at < batches.length && this.refusal === undefined) {
      if (turn.workBytes >= TURN_BYTES) {
        turn.workBytes = 0;
        return nextTurn(clock);
      }
      const original = batches.subarray(this.at, this.at + batchSizeBytes(batches, this.at));
      const checking = this.checked === undefined ? this.check(original) : undefined;
      if (this.checked === undefined) return checking;
      const batch = this.nextFor(this.checked);
      if (!storage.hasRoom(batch.length)) {
        const { tenant } = partition.info.topic;
        // The room is there only during the call, and the storage must not hear of an error.
        const stepNow = async (): Promise<void> => this.step();
        return new Promise((resolve) => storage.whenRoom(batch.length, () => resolve(stepNow()), 'producers', tenant));
      }
      this.append(batch);
      turn.workBytes += BATCH_COST_BYTES;
      if (partition.log.state.endOffset < batchEndOffset(original, 0)) continue;
      this.large?.appended(partition, batchBaseOffset(original, 0));
      this.large?.close();
      this.at += original.length;
      this.checked = this.large = undefined;
      // Whether the quota has room is asked between steps.
      if (this.consignment.meter.limits['storage.bytes'] !== undefined) break;
    }
    return undefined;
  }

  private append(batch: Buffer): void {
    const { partition, meter } = this.consignment;
    try {
      partition.append(batch);
    } catch (error) {
      // The batch has passed its checks, so this is the log's own failure, and may have left it half changed.
      this.parts.fail(error);
      throw error;
    }
    if (meter.isLimited) meter.add('storage.bytes', batch.length);
  }

  /** Sets `checked` or `refusal`, at once or by the time that the result resolves. */
  private check(batch: Buffer): Promise<void> | undefined {
    const { share, turn } = this.consignment;
    const { payloads } = this.parts;
    const isCompressed = batchCompression(batch, 0) !== Compression.None;
    turn.workBytes += batch.length * (isCompressed ? COMPRESSED_COST_FACTOR : 1);
    if (batchIsControl(batch, 0)) return this.conclude(checkControl(batch) ?? batch);
    // A batch with references is never compressed, so one that is keeps its values if it fits the log.
    const mayRefer = payloads !== undefined && !isCompressed && batch.length > INLINE_VALUE_BYTES_MAX;
    const outcome = checkBatch(batch, mayRefer ? { ...this.rules, valueBytesMax: INLINE_VALUE_BYTES_MAX } : this.rules);
    if (!(outcome instanceof Promise))
      return payloads && outcome?.mayHoldPayloads ? this.storeValues(payloads, batch) : this.conclude(outcome ?? batch);
    const failure = (error: unknown): BatchRefusal => invalidRecord(`It could not be inflated: ${String(error)}`);
    return share.aside(outcome.catch(failure)).then((checked) => this.conclude(checked));
  }

  private async storeValues(payloads: PayloadService, batch: Buffer): Promise<void> {
    const { partition } = this.consignment;
    const write = { batch };
    this.large = payloads.largeWrite(write);
    await this.large.prepare(partition, this.rules);
    const outcome = this.large.outcomeOn(partition)!;
    if (Buffer.isBuffer(outcome)) write.batch = outcome;
    this.conclude(outcome);
  }

  private conclude(outcome: Buffer | BatchRefusal): undefined {
    if (Buffer.isBuffer(outcome)) this.checked = outcome;
    else this.refusal = outcome;
  }

  /** What continues the log on its way to the end of this batch. */
  private nextFor(batch: Buffer): Buffer {
    const { endOffset, derived } = this.consignment.partition.log.state;
    const marker = batchIsControl(batch, 0) ? sourceMarkerOf(batch) : undefined;
    if (marker === null || batchIsGap(batch, 0)) return gapOf(endOffset, batchEndOffset(batch, 0));
    if (batchBaseOffset(batch, 0) > endOffset) return gapOf(endOffset, batchBaseOffset(batch, 0));
    if (marker === undefined) return batch;
    // Our markers also carry the index of aborted transactions.
    return (derived.transactions ?? new TransactionState()).markerBatch(marker, endOffset, batchMaxTimestamp(batch, 0));
  }
}

function checkControl(batch: Buffer): BatchRefusal | undefined {
  const isSound = batchCrcMatches(batch, 0) && sourceMarkerOf(batch) !== undefined;
  return isSound ? undefined : invalidRecord('The control batch is malformed');
}
