import { batchRecordCount } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { Leader } from '../replication/leader.js';
import { DamageError } from '../storage/errors.js';
import type { Storage } from '../storage/storage.js';
import type { Leadership } from './leadership.js';
import type { Partition } from './partition.js';

const TRY_AGAIN_MS = 100;

export interface InternalLeadershipParts {
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly clock: Clock;
  readonly mayServe: () => boolean;
}

/** Lends one epoch of an internal partition to a coordinator. */
export class InternalLeadership implements Leadership {
  readonly epoch: number;
  /** Counts the batches that still wait for room. */
  endOffset: number;
  private readonly backlog: Buffer[] = [];

  constructor(
    private readonly partition: Partition,
    private readonly leader: Leader,
    private readonly parts: InternalLeadershipParts,
  ) {
    this.epoch = leader.epoch;
    this.endOffset = partition.log.state.endOffset;
  }

  get startOffset(): number {
    return this.partition.log.state.startOffset;
  }

  get hasQuorum(): boolean {
    return this.isCurrent && this.leader.hasQuorum && this.parts.mayServe();
  }

  /** Waits out damage: the segment will be repaired, or the partition handed over. */
  async read(offset: number, maxBytes: number): Promise<Buffer> {
    const { log } = this.partition;
    while (this.isCurrent && offset < log.state.endOffset) {
      try {
        return Buffer.concat((await log.read(offset, log.state.endOffset, maxBytes)).chunks);
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
      }
      await sleep(this.parts.clock, TRY_AGAIN_MS);
    }
    return Buffer.alloc(0);
  }

  append(batch: Buffer): void {
    this.endOffset += batchRecordCount(batch, 0);
    if (this.backlog.push(batch) === 1) this.appendBacklog();
  }

  /** Unlike a producer, a coordinator keeps waiting without a quorum: its state already reflects what it appended. */
  committed(): Promise<boolean> {
    const { partition, endOffset } = this;
    return new Promise((resolve) => {
      const settle = (errorCode: ErrorCode): void => {
        if (errorCode === ErrorCode.None || !this.isCurrent) resolve(errorCode === ErrorCode.None);
        else partition.awaitCommit({ endOffset, settle });
      };
      if (this.isCurrent) partition.awaitCommit({ endOffset, settle });
      else resolve(false);
    });
  }

  async confirmed(): Promise<boolean> {
    const committed = this.committed();
    // False means that the epoch has ended, so a quorum that is only missing for now is waited for.
    while (!(await this.leader.confirm())) {
      if (!this.isCurrent) return false;
      await sleep(this.parts.clock, TRY_AGAIN_MS);
    }
    return committed;
  }

  private get isCurrent(): boolean {
    return this.partition.leader === this.leader;
  }

  private appendBacklog(): void {
    const { backlog } = this;
    const { storage } = this.parts;
    while (backlog.length > 0 && this.isCurrent) {
      if (!storage.hasRoom(backlog[0]!.length)) {
        storage.whenRoom(backlog[0]!.length, () => this.appendBacklog(), 'cluster');
        return;
      }
      this.partition.append(backlog.shift()!);
    }
  }
}
