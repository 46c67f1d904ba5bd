import type { Clock, Timer } from '../../platform/clock.js';

/** While others wait, a client that has fallen this far behind this rate loses what it holds. */
export const CLIENT_BYTES_PER_SECOND_MIN = 1_000_000;
export const CLIENT_LAG_MS_MAX = 2000;
const REVIEW_MS = 250;
const SPARE_SHARE = 0.25;

interface Waiter {
  readonly tenant: string;
  readonly sizeBytes: number;
  readonly admit: (lease: Lease) => void;
}

/** A share of a budget. */
export class Lease {
  /** Ends the transfer. Set by a holder whose pace is a client's. */
  evict: (() => void) | undefined;
  private lagMs = 0;
  private waitingSinceMs: number | undefined;

  constructor(
    readonly tenant: string,
    public sizeBytes: number,
    private readonly clock: Clock,
    private readonly shrunk: (lease: Lease, byBytes: number) => void,
  ) {}

  get isSlow(): boolean {
    const waitedMs = this.waitingSinceMs === undefined ? 0 : this.clock.monotonicMs() - this.waitingSinceMs;
    return this.lagMs + waitedMs > CLIENT_LAG_MS_MAX;
  }

  /** Only time spent in here counts against the client, so a slow store or disk evicts nobody. */
  async awaitClient(wait: Promise<void>): Promise<void> {
    const sinceMs = (this.waitingSinceMs = this.clock.monotonicMs());
    try {
      await wait;
    } finally {
      this.lagMs += this.clock.monotonicMs() - sinceMs;
      this.waitingSinceMs = undefined;
    }
  }

  moved(sizeBytes: number): void {
    this.lagMs = Math.max(0, this.lagMs - (sizeBytes * 1000) / CLIENT_BYTES_PER_SECOND_MIN);
  }

  shrinkTo(sizeBytes: number): void {
    const byBytes = this.sizeBytes - sizeBytes;
    if (byBytes <= 0) return;
    this.sizeBytes = sizeBytes;
    this.shrunk(this, byBytes);
  }

  release(): void {
    this.shrinkTo(0);
  }
}

/** Bytes of memory or disk that transfers share. The tenant that holds least is next, and nobody overtakes it. */
export class Budget {
  usedBytes = 0;
  private readonly leases = new Set<Lease>();
  private readonly heldBytes = new Map<string, number>();
  private readonly waiters = new Set<Waiter>();
  private timer: Timer | undefined;

  constructor(
    readonly limitBytes: number,
    private readonly clock: Clock,
  ) {}

  get hasWaiters(): boolean {
    return this.waiters.size > 0;
  }

  /** Rejects with the signal's reason. What is larger than the whole budget waits until it has it all. */
  take(tenant: string, sizeBytes: number, signal: AbortSignal): Promise<Lease> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const giveUp = (): void => {
        this.waiters.delete(waiter);
        reject(signal.reason as Error);
        this.admit();
      };
      const admit = (lease: Lease): void => {
        signal.removeEventListener('abort', giveUp);
        resolve(lease);
      };
      const waiter: Waiter = { tenant, sizeBytes: Math.max(1, Math.min(sizeBytes, this.limitBytes)), admit };
      signal.addEventListener('abort', giveUp, { once: true });
      this.waiters.add(waiter);
      this.admit();
    });
  }

  /** For work that can be left undone: at once or not at all, and only while most of the budget is free. */
  takeSpare(tenant: string, sizeBytes: number): Lease | undefined {
    const isSpare = this.waiters.size === 0 && this.usedBytes + sizeBytes <= this.limitBytes * SPARE_SHARE;
    return isSpare ? this.lend(tenant, Math.max(1, sizeBytes)) : undefined;
  }

  private lend(tenant: string, sizeBytes: number): Lease {
    const lease = new Lease(tenant, sizeBytes, this.clock, this.shrunk);
    this.leases.add(lease);
    this.count(tenant, sizeBytes);
    return lease;
  }

  private admit(): void {
    for (let next = this.next(); next !== undefined && this.fits(next); next = this.next()) {
      this.waiters.delete(next);
      next.admit(this.lend(next.tenant, next.sizeBytes));
    }
    if (this.waiters.size > 0) this.timer ??= this.clock.every(REVIEW_MS, () => this.evictSlow());
    else {
      this.timer?.cancel();
      this.timer = undefined;
    }
  }

  private next(): Waiter | undefined {
    let next: Waiter | undefined;
    const heldBy = ({ tenant }: Waiter): number => this.heldBytes.get(tenant) ?? 0;
    for (const waiter of this.waiters) if (next === undefined || heldBy(waiter) < heldBy(next)) next = waiter;
    return next;
  }

  private fits({ sizeBytes }: Waiter): boolean {
    return this.usedBytes + sizeBytes <= this.limitBytes;
  }

  /** No more than those who wait have need of. */
  private evictSlow(): void {
    let shortBytes = this.usedBytes - this.limitBytes;
    for (const { sizeBytes } of this.waiters) shortBytes += sizeBytes;
    for (const lease of [...this.leases]) {
      if (shortBytes <= 0) return;
      if (lease.evict === undefined || !lease.isSlow) continue;
      const { evict } = lease;
      shortBytes -= lease.sizeBytes;
      lease.evict = undefined;
      evict();
    }
  }

  private count(tenant: string, sizeBytes: number): void {
    const heldBytes = (this.heldBytes.get(tenant) ?? 0) + sizeBytes;
    if (heldBytes === 0) this.heldBytes.delete(tenant);
    else this.heldBytes.set(tenant, heldBytes);
    this.usedBytes += sizeBytes;
  }

  private readonly shrunk = (lease: Lease, byBytes: number): void => {
    if (lease.sizeBytes === 0) this.leases.delete(lease);
    this.count(lease.tenant, -byBytes);
    this.admit();
  };
}
