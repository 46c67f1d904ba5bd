import type { BatchRefusal } from '../../../wire/batch-check.js';
import type { ErrorCode } from '../../../wire/errors.js';
import type { IssuerView } from '../../control/producer-ids.js';
import type { Partition } from '../../partition/partition.js';
import type { SequenceVerdict } from '../../partition/producer-state.js';
import type { Clock } from '../../platform/clock.js';
import type { Storage } from '../../storage/storage.js';
import type { Principal } from '../../tenancy/principal.js';
import type { TenantMeter } from '../../tenancy/quotas/meter.js';
import type { Scheduler } from '../../tenancy/scheduling/scheduler.js';
import type { Share } from '../../tenancy/scheduling/share.js';
import type { Access } from '../access.js';
import type { Locator } from '../locator.js';
import type { PayloadService } from '../payloads/service.js';
import type { TrafficCounters } from '../traffic-counters.js';
import type { TransactionOptions } from '../transactional-writes.js';
import type { TransactionService } from '../transactions.js';
import type { Write } from '../write.js';
import type { ProduceOrder } from './order.js';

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
  /** For an operation that has paused: its connection's next request may begin. It can be said more than once. */
  readOn(): void;
  /** Every write has its outcome. */
  finished(): void;
}

/** A batch is `done` once it is appended or refused. Whoever says `paused` has arranged for `resume` to be called. */
export type Progress = 'done' | 'paused';

/** An operation, as the checks of its batches see it. */
export interface Appending {
  readonly parts: ProduceTools;
  readonly options: ProduceOptions;
  readonly share: Share;
  readonly writes: readonly Write[];
  /** The index of the write whose turn it is. */
  readonly next: number;
  /** Whether the caller's rights have to be checked. */
  readonly isRestricted: boolean;
  /** It waits for leaders once at most. */
  hasSettledView: boolean;
  resume(): void;
  append(write: Write, partition: Partition, verdict: SequenceVerdict, wallMs: number): 'done';
  refuse(write: Write, errorCode: ErrorCode, message: string | null): 'done';
  /** The client will send the batch again, so those that it has sent since must not overtake it. */
  refuseForNow(write: Write, errorCode: ErrorCode, message: string | null): 'done';
  /** For what is wrong with the batch's contents. */
  refuseChecked(write: Write, refusal: BatchRefusal): 'done';
}
