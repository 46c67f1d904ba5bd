import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Polls until `probe` gives something truthy, and resolves to that. A probe that throws has not succeeded yet; its
 * last error is reported if time runs out.
 */
export async function waitFor<T>(
  description: string,
  probe: () => T | false | undefined | Promise<T | false | undefined>,
  timeoutMs = 60_000,
  pollMs = 25,
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(pollMs);
  } while (performance.now() < deadlineMs);
  throw new Error(`gave up after ${timeoutMs} ms waiting for ${description}`, { cause });
}
