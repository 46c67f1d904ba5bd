import { setImmediate } from 'node:timers/promises';
import type { Clock, Timer } from '../clock.js';
import { repeat } from './repeat.js';

interface Scheduled {
  readonly dueMs: number;
  readonly run: () => void;
}

/** A clock that moves only when a test moves it. Timers that are due together run in the order they were set. */
export class ManualClock implements Clock {
  private nowMs = 0;
  /** By ascending due time. */
  private readonly timers: Scheduled[] = [];
  private deferred: (() => void)[] = [];

  constructor(private readonly wallStartMs = 1_700_000_000_000) {}

  get timerCount(): number {
    return this.timers.length;
  }

  monotonicMs(): number {
    return this.nowMs;
  }

  wallMs(): number {
    return this.wallStartMs + this.nowMs;
  }

  after(delayMs: number, run: () => void): Timer {
    const timer = { dueMs: this.nowMs + Math.max(delayMs, 0), run };
    this.timers.splice(this.timers.findLastIndex((other) => other.dueMs <= timer.dueMs) + 1, 0, timer);
    return {
      cancel: () => {
        const index = this.timers.indexOf(timer);
        if (index >= 0) this.timers.splice(index, 1);
      },
    };
  }

  every(periodMs: number, run: () => void): Timer {
    return repeat(this, periodMs, run);
  }

  defer(run: () => void): void {
    this.deferred.push(run);
  }

  /** Lets promises settle, runs what has been deferred so far, and lets promises settle again. */
  async turn(): Promise<void> {
    await setImmediate();
    if (this.deferred.length === 0) return;
    const deferred = this.deferred;
    this.deferred = [];
    for (const run of deferred) run();
    await setImmediate();
  }

  /** Takes turns until nothing is deferred. Time stands still. */
  async settle(): Promise<void> {
    do await this.turn();
    while (this.deferred.length > 0);
  }

  /** Moves time forward, settling after every timer. */
  async advance(durationMs: number): Promise<void> {
    const endMs = this.nowMs + durationMs;
    await this.settle();
    for (let timer = this.timers[0]; timer !== undefined && timer.dueMs <= endMs; timer = this.timers[0]) {
      this.timers.shift();
      this.nowMs = timer.dueMs;
      timer.run();
      await this.settle();
    }
    this.nowMs = endMs;
  }
}
