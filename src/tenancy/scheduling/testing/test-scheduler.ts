import type { Clock, Timer } from '../../../platform/clock.js';
import { repeat } from '../../../platform/testing/repeat.js';
import { Metrics } from '../../../telemetry/metrics.js';
import { Scheduler, type SchedulerParts } from '../scheduler.js';

export function testScheduler(parts: Pick<SchedulerParts, 'clock'> & Partial<SchedulerParts>): Scheduler {
  const defaults = { paceMin: 0.2, slackMs: 2, quotasOf: () => undefined, timed() {}, late() {} };
  return new Scheduler({ ...defaults, metrics: new Metrics(), ...parts });
}

/** An event loop whose time passes while it works, or until its next timer if it has nothing to do. */
export class LoopClock implements Clock {
  nowMs = 0;
  longestTurnMs = 0;
  /** Timers and deferred calls that were ever asked for. */
  wakeCount = 0;
  private readonly timers = new Set<{ readonly dueMs: number; readonly run: () => void }>();
  private deferred: (() => void)[] = [];

  monotonicMs(): number {
    return this.nowMs;
  }

  wallMs(): number {
    return this.nowMs;
  }

  after(delayMs: number, run: () => void): Timer {
    const timer = { dueMs: this.nowMs + delayMs, run };
    this.wakeCount++;
    this.timers.add(timer);
    return { cancel: () => void this.timers.delete(timer) };
  }

  every(periodMs: number, run: () => void): Timer {
    return repeat(this, periodMs, run);
  }

  defer(run: () => void): void {
    this.wakeCount++;
    this.deferred.push(run);
  }

  runFor(durationMs: number): void {
    for (const endMs = this.nowMs + durationMs; this.nowMs < endMs;) {
      if (this.deferred.length === 0)
        this.nowMs = Math.max(this.nowMs, Math.min(endMs, ...Array.from(this.timers, ({ dueMs }) => dueMs)));
      const startMs = this.nowMs;
      for (const timer of this.timers) if (timer.dueMs <= startMs && this.timers.delete(timer)) timer.run();
      const { deferred } = this;
      this.deferred = [];
      for (const run of deferred) run();
      this.longestTurnMs = Math.max(this.longestTurnMs, this.nowMs - startMs);
    }
  }
}
