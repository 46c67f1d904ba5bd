import type { Clock } from '../platform/clock.js';
import { type KeySet, type KeySource, parseKeySet } from './tokens.js';

const FETCH_TIMEOUT_MS = 5000;
const BODY_BYTES_MAX = 1024 * 1024;
/** Anyone can send a token with an unknown key id, so that may not drive the rate of fetches. */
export const REFETCH_GAP_MS = 10_000;

export interface FetchedKeysParts {
  readonly url: string;
  readonly refreshMs: number;
  readonly clock: Clock;
  readonly failed: (error: Error) => void;
}

/** An identity provider's signing keys. While it is away, the last keys that it gave stay in use. */
export class FetchedKeys implements KeySource {
  current: KeySet | undefined;
  private attemptedMs = -Infinity;
  private fetchedMs = -Infinity;
  private attempt = Promise.resolve();
  private readonly stop = new AbortController();

  constructor(private readonly parts: FetchedKeysParts) {}

  /** To be called periodically. */
  async review(): Promise<void> {
    if (this.parts.clock.monotonicMs() - this.fetchedMs >= this.parts.refreshMs) await this.missed();
  }

  missed(): Promise<void> {
    const nowMs = this.parts.clock.monotonicMs();
    if (nowMs - this.attemptedMs >= REFETCH_GAP_MS) {
      this.attemptedMs = nowMs;
      this.attempt = this.refresh();
    }
    return this.attempt;
  }

  close(): void {
    this.stop.abort();
  }

  private async refresh(): Promise<void> {
    const { url, clock, failed } = this.parts;
    const giveUp = new AbortController();
    const timer = clock.after(FETCH_TIMEOUT_MS, () => giveUp.abort(new Error(`no answer in ${FETCH_TIMEOUT_MS} ms`)));
    this.stop.signal.addEventListener('abort', () => giveUp.abort(), { signal: giveUp.signal });
    try {
      this.current = parseKeySet(await download(url, giveUp.signal), url);
      this.fetchedMs = clock.monotonicMs();
    } catch (error) {
      const { cause } = error as Error;
      if (!this.stop.signal.aborted) failed(cause instanceof Error ? cause : (error as Error));
    }
    timer.cancel();
    giveUp.abort();
  }
}

async function download(url: string, signal: AbortSignal): Promise<string> {
  // A redirect could lead to plain HTTP.
  const { status, body } = await fetch(url, { signal, redirect: 'error', headers: { accept: 'application/json' } });
  if (status !== 200 || body === null) throw new Error(`the answer has status ${status}`);
  const chunks: Uint8Array[] = [];
  let sizeBytes = 0;
  for await (const chunk of body as AsyncIterable<Uint8Array>) {
    sizeBytes += chunk.length;
    if (sizeBytes > BODY_BYTES_MAX) throw new Error(`the answer is larger than ${BODY_BYTES_MAX} bytes`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
