import type { Timers } from '../../deadline.js';

/** Long work, in steps. Each yields its cost, in units of about one look-up in a map. */
export type Work<Result = void> = Generator<number, Result, void>;

/** A few milliseconds' worth. */
export const TURN_COST_MAX = 15_000;
const COST_PER_MS = 2000;

/** Runs work at once while there has been little of it, and otherwise a slice at a time, each job in its turn. */
export class Pacer {
  private readonly jobs = new Set<Work>();
  private credit = TURN_COST_MAX;
  private creditedAtMs: number;
  private isResting = false;

  constructor(private readonly timers: Timers) {
    this.creditedAtMs = timers.nowMs();
  }

  run(job: Work): void {
    this.jobs.add(job);
    if (this.isResting) return;
    const nowMs = this.timers.nowMs();
    this.credit = Math.min(TURN_COST_MAX, this.credit + Math.max(0, nowMs - this.creditedAtMs) * COST_PER_MS);
    this.creditedAtMs = nowMs;
    this.spend();
  }

  private spend(): void {
    for (const job of this.jobs) {
      if (this.credit <= 0) return this.rest();
      const step = job.next();
      this.jobs.delete(job);
      if (step.done) continue;
      this.credit -= step.value;
      this.jobs.add(job);
    }
  }

  private rest(): void {
    this.isResting = true;
    this.timers.after((TURN_COST_MAX - this.credit) / COST_PER_MS, () => {
      this.isResting = false;
      this.credit = TURN_COST_MAX;
      this.creditedAtMs = this.timers.nowMs();
      this.spend();
    });
  }
}
