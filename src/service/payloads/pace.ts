import type { Clock } from '../../platform/clock.js';

/** Of all transfers together, in one turn of the event loop. */
export const TURN_BYTES = 256 * 1024;
const WINDOW_MS = 100;
/** Transfers slow down while a small produce takes longer than this. */
export const LATENCY_TARGET_MS = 15;
const [SLOWER, FASTER] = [0.7, 1.05];
/** However slow produces are, each transfer moves 100 MB well within a client's 30 s. */
export const TRANSFER_BYTES_PER_MS_MIN = 10_000;
const NODE_BYTES_PER_MS_MIN = 100_000;

/**
 * Lets payloads through a step at a time, so that turns stay short. The store, the disk and the processors may be shared
 * in ways that a node cannot see, so it also watches what small records suffer, and gives way to them.
 */
export class Pace {
  private readonly waiting: { readonly sizeBytes: number; readonly go: () => void }[] = [];
  private isScheduled = false;
  private bytesPerMs = Infinity;
  /** When the bytes that have passed are paid for. */
  private paidMs = 0;
  private windowStartMs = -Infinity;
  private windowBytes = 0;
  private worstLatencyMs = 0;

  constructor(private readonly clock: Clock) {}

  /** For each produce without large values. */
  observe(latencyMs: number): void {
    if (latencyMs > this.worstLatencyMs) this.worstLatencyMs = latencyMs;
  }

  step(sizeBytes: number): Promise<void> {
    return new Promise((go) => {
      this.waiting.push({ sizeBytes, go });
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.isScheduled || this.waiting.length === 0) return;
    this.isScheduled = true;
    const delayMs = this.paidMs - this.clock.monotonicMs();
    if (delayMs >= 1) this.clock.after(delayMs, this.turn);
    else this.clock.defer(this.turn);
  }

  private readonly turn = (): void => {
    const nowMs = this.clock.monotonicMs();
    if (nowMs - this.windowStartMs >= WINDOW_MS) this.adapt(nowMs);
    const leastBytesPerMs = Math.max(NODE_BYTES_PER_MS_MIN, this.waiting.length * TRANSFER_BYTES_PER_MS_MIN);
    let sizeBytes = 0;
    while (sizeBytes < TURN_BYTES && this.waiting.length > 0) {
      const next = this.waiting.shift()!;
      sizeBytes += next.sizeBytes;
      next.go();
    }
    this.windowBytes += sizeBytes;
    // A timer fires late, and that much is made up for.
    this.paidMs = Math.max(this.paidMs, nowMs - 2) + sizeBytes / Math.max(this.bytesPerMs, leastBytesPerMs);
    this.isScheduled = false;
    this.schedule();
  };

  private adapt(nowMs: number): void {
    const spanMs = nowMs - this.windowStartMs;
    const usedBytesPerMs = this.windowBytes / spanMs;
    if (this.worstLatencyMs === 0) this.bytesPerMs = spanMs > 10 * WINDOW_MS ? Infinity : 2 * this.bytesPerMs;
    // Beside small records, transfers that begin together must not learn their limit at those records' expense.
    else if (spanMs > 10 * WINDOW_MS) this.bytesPerMs = 2 * NODE_BYTES_PER_MS_MIN;
    else if (this.worstLatencyMs <= LATENCY_TARGET_MS) this.bytesPerMs *= FASTER;
    else this.bytesPerMs = Math.max(NODE_BYTES_PER_MS_MIN, Math.min(this.bytesPerMs, usedBytesPerMs) * SLOWER);
    this.windowStartMs = nowMs;
    this.windowBytes = this.worstLatencyMs = 0;
  }
}
