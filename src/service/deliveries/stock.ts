import type { Clock, Timer } from '../../platform/clock.js';
import type { Cursor } from './session.js';

const HELD_BYTES_MAX = 64 * 1024 * 1024;
const SWEEP_MS = 5000;

/** Bounds what is kept between fetches: records that were read and did not fit. Dropping them costs only a second read. */
export class Stock {
  /** Oldest first. */
  private readonly kept = new Map<Cursor, { readonly sizeBytes: number; isStale: boolean }>();
  private heldBytes = 0;
  private timer: Timer | undefined;

  constructor(private readonly clock: Clock) {}

  /** For the length of a fetch, the cursor's supply is not ours to drop. */
  withdraw(cursor: Cursor): void {
    this.heldBytes -= this.kept.get(cursor)?.sizeBytes ?? 0;
    this.kept.delete(cursor);
  }

  deposit(cursor: Cursor): void {
    if (cursor.supply === undefined) return;
    const sizeBytes = cursor.supply.heldBytes;
    this.kept.set(cursor, { sizeBytes, isStale: false });
    this.heldBytes += sizeBytes;
    for (const oldest of this.kept.keys()) {
      // One batch may inflate to more than the limit, and would otherwise be inflated again for every reply.
      if (this.heldBytes <= HELD_BYTES_MAX || oldest === cursor) break;
      this.drop(oldest);
    }
    this.timer ??= this.clock.after(SWEEP_MS, () => this.sweep());
  }

  close(): void {
    this.timer?.cancel();
  }

  private sweep(): void {
    for (const [cursor, entry] of this.kept) {
      if (entry.isStale) this.drop(cursor);
      entry.isStale = true;
    }
    this.timer = this.kept.size === 0 ? undefined : this.clock.after(SWEEP_MS, () => this.sweep());
  }

  private drop(cursor: Cursor): void {
    this.withdraw(cursor);
    cursor.supply = undefined;
  }
}
