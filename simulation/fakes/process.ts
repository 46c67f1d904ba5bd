import type { Clock, Timer } from '../../src/platform/clock.js';
import { type Actor, Event, type World } from './world.js';

/** Wall time at the start of every run. */
const EPOCH_MS = 1_800_000_000_000;
/** Node rounds timers to whole milliseconds, so they fire up to this much early or late. */
const TIMER_ERROR_MS = 0.5;
const TURN_MS_MAX = 0.05;

/** One life of a program, and its clock. Once it has ended, none of its code runs again. */
export class FakeProcess implements Actor, Clock {
  isAlive = true;
  isFrozen = false;
  wallSkewMs = 0;
  /** Called after each of its events. */
  settled = (): void => {};
  private readonly startMs: number;
  private overdue: Event[] = [];
  private lastDeferredMs = 0;

  constructor(readonly world: World) {
    this.startMs = world.nowMs;
  }

  monotonicMs(): number {
    return this.world.nowMs - this.startMs;
  }

  wallMs(): number {
    return Math.floor(EPOCH_MS + this.world.nowMs + this.wallSkewMs);
  }

  after(delayMs: number, run: () => void): Timer {
    return this.world.after(this.roughly(delayMs), run, this);
  }

  every(periodMs: number, run: () => void): Timer {
    const { world } = this;
    const repeat = (): void => {
      world.reschedule(event, world.nowMs + this.roughly(periodMs));
      run();
    };
    const event = world.after(this.roughly(periodMs), repeat, this);
    return event;
  }

  defer(run: () => void): void {
    const { world } = this;
    this.lastDeferredMs = Math.max(this.lastDeferredMs, world.nowMs + world.dice.fraction() * TURN_MS_MAX);
    world.reschedule(new Event(0, run, this), this.lastDeferredMs);
  }

  admits(event: Event): boolean {
    if (this.isAlive && this.isFrozen) this.overdue.push(event);
    return this.isAlive && !this.isFrozen;
  }

  thaw(): void {
    this.isFrozen = false;
    for (const event of this.overdue) this.world.reschedule(event, this.world.nowMs);
    this.overdue = [];
  }

  private roughly(delayMs: number): number {
    return Math.max(1, delayMs) + (2 * this.world.dice.fraction() - 1) * TIMER_ERROR_MS;
  }
}
