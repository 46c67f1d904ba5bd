import type { Clock } from '../../platform/clock.js';
import type { Waiter } from './line.js';
import type { TenantMeter } from './meter.js';

/** Then a fetch is answered without records, so that heartbeats and commits behind it are not kept waiting. */
export const FETCH_HOLD_MS_MAX = 500;

/** Keeps one connection's fetches, of which there is one at a time, within the tenant's `fetch.bytes`. */
export class FetchPacer implements Waiter {
  /** Outlasts a reply without records, so that the next fetch keeps the connection's place in line. */
  private waitingSinceMs: number | undefined;
  private fetch: { attempt(): void } | undefined;
  private verdict: 'turn' | 'withheld' | undefined;
  /** Taken before the read, so that reads from disk cannot all start on the same balance. */
  private reservedBytes = 0;

  constructor(
    private readonly meter: TenantMeter,
    private readonly clock: Clock,
  ) {}

  /** How many bytes the fetch may read now, at most `wantedBytes`. After undefined, `attempt` will be called. */
  ask(fetch: { attempt(): void }, wantedBytes: number): number | 'withheld' | undefined {
    const { meter, verdict } = this;
    if (this.reservedBytes > 0) return this.reservedBytes;
    if (verdict === 'withheld') return verdict;
    const nowMs = this.clock.monotonicMs();
    if (verdict === undefined && meter.lines.fetch.blockedBy() !== undefined) {
      this.fetch = fetch;
      meter.lines.fetch.join(this, FETCH_HOLD_MS_MAX, (this.waitingSinceMs ??= nowMs));
      return undefined;
    }
    this.waitingSinceMs = undefined;
    this.reservedBytes = Math.max(1, Math.min(wantedBytes, meter.portionOf('fetch.bytes')));
    meter.take('fetch.bytes', this.reservedBytes);
    return this.reservedBytes;
  }

  /** Ends what `ask` began. */
  settle(sentBytes: number): void {
    const { meter, reservedBytes } = this;
    this.reservedBytes = 0;
    this.verdict = undefined;
    meter.take('fetch.bytes', sentBytes - reservedBytes);
    if (sentBytes < reservedBytes) meter.lines.fetch.stir();
  }

  cancel(): void {
    this.meter.lines.fetch.leave(this);
    this.settle(0);
  }

  released(hasTurn: boolean): void {
    const { fetch } = this;
    this.fetch = undefined;
    this.verdict = hasTurn ? 'turn' : 'withheld';
    fetch?.attempt();
  }
}
