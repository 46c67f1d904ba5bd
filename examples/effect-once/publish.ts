import { setTimeout as sleep } from 'node:timers/promises';

export interface Message {
  /** Made once, before the first try. A try whose answer was lost may have been stored, and the id exposes its twin. */
  readonly id: string;
  readonly key: string;
  readonly value: string;
}

export const RETRIES = { attemptsMax: 8, deadlineMs: 60_000, timeoutMs: 10_000, backoffMs: 100, backoffMaxMs: 5000 };

/** Retries what may pass, within a number of attempts and a deadline. Jitter keeps producers from retrying in step. */
export async function publish(
  url: string,
  topic: string,
  messages: readonly Message[],
  retries = RETRIES,
): Promise<void> {
  const deadlineMs = performance.now() + retries.deadlineMs;
  for (let attempt = 1; ; attempt++) {
    const { status, detail, retryAfterMs } = await tryOnce(url, topic, messages, retries.timeoutMs);
    if (status === 200) return;
    const waitMs = retryAfterMs + Math.random() * Math.min(retries.backoffMs * 2 ** attempt, retries.backoffMaxMs);
    const mayPass = status === 429 || status >= 500;
    if (!mayPass || attempt === retries.attemptsMax || performance.now() + waitMs > deadlineMs)
      throw new Error(`publishing to ${topic} failed after ${attempt} attempt(s): ${detail}`);
    await sleep(waitMs);
  }
}

async function tryOnce(url: string, topic: string, messages: readonly Message[], timeoutMs: number) {
  try {
    const response = await fetch(`${url}/v1/topics/${topic}/messages:publish`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ messages }),
      signal: AbortSignal.timeout(timeoutMs),
    });
    const retryAfterMs = 1000 * (Number(response.headers.get('retry-after')) || 0);
    return { status: response.status, detail: await response.text(), retryAfterMs };
  } catch (error) {
    return { status: 503, detail: String(error), retryAfterMs: 0 };
  }
}
