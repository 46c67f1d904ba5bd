import type { Clock, Timer } from '../clock.js';

/** `every`, for a clock that has only `after`. */
export function repeat(clock: Pick<Clock, 'after'>, periodMs: number, run: () => void): Timer {
  const tick = (): void => {
    next = clock.after(periodMs, tick);
    run();
  };
  let next = clock.after(periodMs, tick);
  return { cancel: () => next.cancel() };
}
