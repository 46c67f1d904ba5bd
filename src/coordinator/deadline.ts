import type { Timer } from '../platform/clock.js';

export interface Timers {
  nowMs(): number;
  after(delayMs: number, run: () => void): Timer;
}

/** Clients may ask for timeouts at the edge of what a system timer can hold. */
const SLEEP_MS_MAX = 3_600_000;

/** A timeout that is cheap to push back: that moves a number, and the timer looks at the number when it wakes. */
export class Deadline {
  private dueMs = 0;
  private wakeMs = 0;
  private timer: Timer | undefined;

  constructor(
    private readonly timers: Timers,
    private readonly expire: () => void,
  ) {}

  get isRunning(): boolean {
    return this.timer !== undefined;
  }

  set(delayMs: number): void {
    this.dueMs = this.timers.nowMs() + delayMs;
    if (this.timer === undefined || this.dueMs < this.wakeMs) this.sleep(delayMs);
  }

  cancel(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  private sleep(delayMs: number): void {
    this.cancel();
    const sleepMs = Math.min(delayMs, SLEEP_MS_MAX);
    this.wakeMs = this.timers.nowMs() + sleepMs;
    this.timer = this.timers.after(sleepMs, () => {
      this.timer = undefined;
      const remainingMs = this.dueMs - this.timers.nowMs();
      if (remainingMs > 0) this.sleep(remainingMs);
      else this.expire();
    });
  }
}
