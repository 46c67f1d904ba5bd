import { type Clock, nextTurn } from './clock.js';

/** An acknowledgement takes several turns of the event loop, and waits for a slice in each. */
const SLICE_MS_MIN = 1;
const SLICE_MS_MAX = 5;

/** Cuts long work into slices. They grow when the loop is busy, so that the work still ends in good time. */
export class Slices {
  private endMs: number;

  constructor(private readonly clock: Clock) {
    this.endMs = clock.monotonicMs() + SLICE_MS_MIN;
  }

  get isSpent(): boolean {
    return this.clock.monotonicMs() >= this.endMs;
  }

  async next(): Promise<void> {
    const pausedMs = this.clock.monotonicMs();
    await nextTurn(this.clock);
    const nowMs = this.clock.monotonicMs();
    this.endMs = nowMs + Math.min(Math.max((nowMs - pausedMs) / 2, SLICE_MS_MIN), SLICE_MS_MAX);
  }

  async map<Item, Result>(items: readonly Item[], work: (item: Item, at: number) => Result): Promise<Result[]> {
    const results: Result[] = [];
    for (const item of items) {
      results.push(work(item, results.length));
      if (this.isSpent) await this.next();
    }
    return results;
  }
}
