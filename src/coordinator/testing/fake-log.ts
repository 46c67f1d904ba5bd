import { BATCH_HEADER_BYTES, batchEndOffset, stampBatch } from '../../../wire/batch.js';
import { readRecords } from '../../../wire/record-reader.js';
import { encodeBatch } from '../../../wire/records.js';
import { INTERNAL_BATCH_BYTES_MAX, type Leadership } from '../../partition/leadership.js';
import { assert } from '../../platform/assert.js';

/** An internal partition's log, which outlives its leaders. */
export class FakeLog {
  batches: Buffer[] = [];
  readonly startOffset = 0;
  /** How many records compaction has taken. */
  removedCount = 0;
  endOffset = 0;
  commitOffset = 0;
  private epoch = 0;

  /** Leaves of the committed records only the latest value of each key, and the very last. */
  compact(): void {
    const committed = this.batches.filter((batch) => batchEndOffset(batch, 0) <= this.commitOffset);
    const records = committed.flatMap((batch) => readRecords(batch, batch.subarray(BATCH_HEADER_BYTES)));
    const latest = new Map(records.map((record) => [record.key!.toString('hex'), record]));
    const kept = records.filter(
      (record) =>
        record === records.at(-1) || (record.value !== null && latest.get(record.key!.toString('hex')) === record),
    );
    const batches = kept.map((record) => {
      const batch = encodeBatch([record]);
      stampBatch(batch, 0, record.offset, this.epoch);
      return batch;
    });
    this.batches.splice(0, committed.length, ...batches);
    this.removedCount += records.length - kept.length;
  }

  /** Starts an epoch. Of the batches that were not committed, the first `survivorCount` reached the new leader. */
  elect(survivorCount = 0): FakeLeadership {
    const committedCount = this.batches.filter((batch) => batchEndOffset(batch, 0) <= this.commitOffset).length;
    this.batches = this.batches.slice(0, committedCount + survivorCount);
    const last = this.batches.at(-1);
    this.endOffset = last === undefined ? this.startOffset : batchEndOffset(last, 0);
    this.commitOffset = this.endOffset;
    return new FakeLeadership(this, ++this.epoch);
  }
}

interface Wait {
  readonly offset: number;
  readonly needsConfirmation: boolean;
  readonly resolve: (reached: boolean) => void;
}

/** Commits, confirms and reads at once, unless a test holds that back. */
export class FakeLeadership implements Leadership {
  hasQuorum = true;
  private ended = false;
  private readonly held = new Set<'commits' | 'confirmations' | 'reads'>();
  private waits: Wait[] = [];
  private readonly heldReads: (() => void)[] = [];

  constructor(
    private readonly log: FakeLog,
    readonly epoch: number,
  ) {}

  get startOffset(): number {
    return this.log.startOffset;
  }

  get endOffset(): number {
    return this.log.endOffset;
  }

  hold(what: 'commits' | 'confirmations' | 'reads'): void {
    this.held.add(what);
  }

  release(): void {
    this.held.clear();
    for (const resume of this.heldReads.splice(0)) resume();
    this.progress();
  }

  end(): void {
    this.ended = true;
    this.release();
  }

  async read(offset: number, maxBytes: number): Promise<Buffer> {
    if (this.held.has('reads')) await new Promise<void>((resume) => this.heldReads.push(resume));
    const slice: Buffer[] = [];
    let bytes = 0;
    for (const batch of this.ended ? [] : this.log.batches) {
      if (batchEndOffset(batch, 0) <= offset) continue;
      bytes += batch.length;
      if (slice.length > 0 && bytes > maxBytes) break;
      slice.push(batch);
    }
    return Buffer.concat(slice);
  }

  append(batch: Buffer): void {
    if (this.ended) return;
    assert(batch.length <= INTERNAL_BATCH_BYTES_MAX, 'the batch is too large');
    stampBatch(batch, 0, this.log.endOffset, this.epoch);
    this.log.batches.push(batch);
    this.log.endOffset = batchEndOffset(batch, 0);
    this.progress();
  }

  committed(): Promise<boolean> {
    return this.wait(false);
  }

  confirmed(): Promise<boolean> {
    return this.wait(true);
  }

  private wait(needsConfirmation: boolean): Promise<boolean> {
    return new Promise((resolve) => {
      this.waits.push({ offset: this.log.endOffset, needsConfirmation, resolve });
      this.progress();
    });
  }

  private progress(): void {
    if (!this.ended && !this.held.has('commits')) this.log.commitOffset = this.log.endOffset;
    this.waits = this.waits.filter(({ offset, needsConfirmation, resolve }) => {
      const reached = offset <= this.log.commitOffset && !(needsConfirmation && this.held.has('confirmations'));
      if (!this.ended && !reached) return true;
      resolve(!this.ended);
      return false;
    });
  }
}
