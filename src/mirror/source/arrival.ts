import { bufferPool, pooledSizeOf } from '../../platform/buffer-pool.js';
import type { Clock } from '../../platform/clock.js';
import type { BulkFrame } from '../../platform/network.js';
import type { Budget, Lease } from '../../service/payloads/budget.js';

/**
 * How long a reply may take to arrive in room that others wait for. The budget's own rule for slow clients is too strict:
 * many honest replies may share one thin link between regions, and would evict each other for ever.
 */
export const ARRIVAL_MS_MAX = 60_000;

/** Whose memory a large reply takes. */
export interface Account {
  readonly budget: Budget;
  readonly tenant: string;
}

/** A reply in pooled memory. */
export interface Held {
  readonly bytes: Buffer;
  /** Ends its claim on the budget. The bytes stay good, and are collected. */
  disown(): void;
  /** Also gives its memory to the next reply. */
  release(): void;
}

export function hold(sizeBytes: number, lease?: Lease): Held {
  const memory = bufferPool.take(sizeBytes);
  const disown = (): void => lease?.release();
  return { bytes: memory.subarray(0, sizeBytes), disown, release: () => (disown(), bufferPool.give(memory)) };
}

/** A large reply, which is left in the socket until its budget has room for all of it. */
export class Arrival implements BulkFrame {
  private readonly cancel = new AbortController();
  private readonly budget: Budget;
  private held: Held | undefined;
  private dueMs = Infinity;
  private filledBytes = 0;

  constructor(
    { budget, tenant }: Account,
    sizeBytes: number,
    private readonly clock: Clock,
    private readonly owner: { resume(): void; arrived(held: Held): void; failed(error: unknown): void },
  ) {
    this.budget = budget;
    const admit = (lease: Lease): void => {
      try {
        this.cancel.signal.throwIfAborted();
        this.held = hold(sizeBytes, lease);
      } finally {
        if (this.held === undefined) lease.release();
      }
      this.dueMs = clock.monotonicMs() + ARRIVAL_MS_MAX;
      owner.resume();
    };
    budget
      .take(tenant, pooledSizeOf(sizeBytes), this.cancel.signal)
      .then(admit)
      .catch((error: unknown) => owner.failed(error));
  }

  get isWaiting(): boolean {
    return this.held === undefined;
  }

  get isInTheWay(): boolean {
    return this.budget.hasWaiters && this.clock.monotonicMs() >= this.dueMs;
  }

  take(bytes: Buffer): number {
    const count = this.held === undefined ? 0 : bytes.copy(this.held.bytes, this.filledBytes);
    this.filledBytes += count;
    return count;
  }

  finish(): boolean {
    this.owner.arrived(this.held!);
    return true;
  }

  /** The connection has closed before the reply was whole. */
  abandon(): void {
    this.cancel.abort();
    this.held?.release();
    this.held = undefined;
  }
}
