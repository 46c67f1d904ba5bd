import type { Clock } from '../platform/clock.js';

/** Lets tasks wait for a condition on state that another task changes. */
export class Signal {
  private readonly checks = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  /** Resolves to true once `condition` holds, looking at every `notify`, or to false after the timeout. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (held: boolean): void => {
        this.checks.delete(check);
        timer.cancel();
        resolve(held);
      };
      const check = (): void => {
        if (condition()) finish(true);
      };
      const timer = this.clock.after(timeoutMs, () => finish(condition()));
      this.checks.add(check);
    });
  }

  notify(): void {
    for (const check of this.checks) check();
  }
}
