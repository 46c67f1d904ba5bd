import type { ErrorCode } from '../../../wire/errors.js';
import type { Clock } from '../../platform/clock.js';

/** Ends a transfer with this answer for its client. */
export class TransferError extends Error {
  constructor(
    readonly errorCode: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

/** Runs `work` with a signal that aborts when `outer` does, or else with `late()` once the time is up. */
export async function within<Result>(
  clock: Clock,
  patienceMs: number,
  outer: AbortSignal,
  late: () => Error,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  outer.throwIfAborted();
  const inner = new AbortController();
  const passOn = (): void => inner.abort(outer.reason);
  const timer = patienceMs < Infinity ? clock.after(patienceMs, () => inner.abort(late())) : undefined;
  outer.addEventListener('abort', passOn);
  try {
    return await work(inner.signal);
  } catch (error) {
    throw inner.signal.aborted ? inner.signal.reason : error;
  } finally {
    timer?.cancel();
    outer.removeEventListener('abort', passOn);
  }
}

/** For work that cannot be cancelled, and may go on unheard. */
export function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Runs a few at a time, and begins no more after a failure. It settles only once none is running. */
export async function eachInLanes<Item>(
  items: readonly Item[],
  laneCount: number,
  run: (item: Item, index: number) => Promise<void>,
): Promise<void> {
  let next = 0;
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    while (next < items.length && failures.length === 0)
      await run(items[next]!, next++).catch((error: unknown) => failures.push(error));
  };
  await Promise.all(Array.from({ length: laneCount }, lane));
  if (failures.length > 0) throw failures[0];
}
