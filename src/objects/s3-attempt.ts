// One call to S3: when to give it up, and what its failure means.
import { type ObjectFailure, ObjectStoreError } from './store.js';

/** Aborts when the service has been silent for too long. A deadline for the whole call would not suit every size. */
export class Attempt {
  private readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  private readonly timer: NodeJS.Timeout;
  private isPaused = false;
  private hasEnded = false;
  private readonly cancel = (): void => this.abort('it was cancelled');

  constructor(
    timeoutMs: number,
    private readonly outer: AbortSignal | undefined,
  ) {
    this.timer = setTimeout(() => {
      if (!this.isPaused) this.abort(`the service was silent for ${timeoutMs} ms`);
    }, timeoutMs);
    if (outer?.aborted) this.cancel();
    outer?.addEventListener('abort', this.cancel);
  }

  /** The caller has the next move. */
  pause(): void {
    this.isPaused = true;
  }

  /** The service has the next move, from now. */
  watch(): void {
    this.isPaused = false;
    if (!this.hasEnded) this.timer.refresh();
  }

  abort(why: string): void {
    this.controller.abort(why);
  }

  /** The SDK does not heed the signal while it looks for credentials or rests between retries. */
  race<Reply>(work: Promise<Reply>): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new Error('aborted'));
      if (this.signal.aborted) giveUp();
      this.signal.addEventListener('abort', giveUp);
      work.then(resolve, reject);
    });
  }

  end(): void {
    this.hasEnded = true;
    clearTimeout(this.timer);
    this.outer?.removeEventListener('abort', this.cancel);
  }
}

interface SdkError extends NodeJS.ErrnoException {
  readonly $metadata?: { readonly httpStatusCode?: number };
}

/** Keeps only the code and the status, because a service's own text can repeat the access key or the signature. */
export function translate(action: string, error: unknown, { signal }: Attempt): ObjectStoreError {
  if (error instanceof ObjectStoreError) return error;
  if (signal.aborted)
    return new ObjectStoreError('unavailable', `cannot ${action} an object: ${String(signal.reason)}`);
  const { name, code = name, $metadata } = error as SdkError;
  const status = $metadata?.httpStatusCode;
  const cause = status === undefined ? code : `${code} (HTTP ${status})`;
  return new ObjectStoreError(reasonOf(name, status), `cannot ${action} an object: ${cause}`);
}

function reasonOf(name: string, status: number | undefined): ObjectFailure {
  // A reply to HEAD has no body, and so no code. NoSuchBucket is a 404 too, but says nothing about the object.
  if (name === 'NoSuchKey' || name === 'NotFound') return 'missing';
  if (status === 416) return 'damaged';
  return status === 401 || status === 403 || name === 'CredentialsProviderError' ? 'denied' : 'unavailable';
}
