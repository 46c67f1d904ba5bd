import type { Clock } from '../platform/clock.js';

/** Leaves the rest of a second for formatting. */
const WAIT_MS_MAX = 500;
const AGE_MS_MAX = 300_000;

/** A reading for scrapes that takes other nodes, the disk or another thread. None of them can hold a scrape up. */
export class SharedReading<Value> {
  private last: { readonly value: Value; readonly atMs: number } | undefined;
  private taking: Promise<Value> | undefined;
  private isReading = false;

  constructor(
    private readonly clock: Clock,
    private readonly nothing: Value,
    private readonly read: () => Promise<Value>,
  ) {}

  /** A new reading or, if that takes too long, the last one. Callers that overlap get the same. */
  take(): Promise<Value> {
    if (this.isReading) return this.taking!.then(() => this.latest());
    const { clock } = this;
    this.isReading = true;
    return (this.taking = new Promise((resolve, reject) => {
      const timer = clock.after(WAIT_MS_MAX, () => resolve(this.latest()));
      this.read()
        .then((value) => {
          this.last = { value, atMs: clock.monotonicMs() };
          return value;
        })
        .finally(() => {
          this.isReading = false;
          timer.cancel();
        })
        .then(resolve, reject);
    }));
  }

  private latest(): Value {
    const { last } = this;
    return last !== undefined && this.clock.monotonicMs() - last.atMs <= AGE_MS_MAX ? last.value : this.nothing;
  }
}
