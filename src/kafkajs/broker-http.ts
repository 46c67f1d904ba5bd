// Calls to a broker's /v1/, with the caller's login.

const REQUEST_TIMEOUT_MS = 15_000;
const BACKOFF_MS = 50;
const BACKOFF_MS_MAX = 2000;

export interface BrokerAddress {
  /** The HTTP address of a node, such as `http://127.0.0.1:9644`. With several, a node that is away is passed over. */
  readonly url: string | readonly string[];
  /** The login that the client uses for Kafka. */
  readonly auth?: { readonly username: string; readonly password: string } | undefined;
  /** A bearer token, in place of `auth`. */
  readonly token?: string | (() => string | Promise<string>) | undefined;
  /** In place of the global one, for example to trust a private authority. */
  readonly fetch?: typeof fetch | undefined;
}

export interface BrokerAnswer {
  /** Of the node that was asked. */
  readonly url: string;
  /** 503 if there was no answer. */
  readonly status: number;
  readonly json: { readonly detail?: string; readonly code?: string };
}

export function backoffMs(failureCount: number): number {
  return Math.min(BACKOFF_MS * 2 ** Math.min(failureCount, 10), BACKOFF_MS_MAX) * (0.5 + Math.random() / 2);
}

/** `fetch` keeps the reason for a failure in its cause. */
export function reasonOf(error: unknown): string {
  const { message, cause } = error as Error;
  return cause instanceof Error ? cause.message : message;
}

export class BrokerHttp {
  readonly fetch: typeof fetch;
  private readonly urls: readonly string[];
  private current = 0;

  constructor(private readonly address: BrokerAddress) {
    this.fetch = (...request) => (address.fetch ?? fetch)(...request);
    this.urls = [address.url].flat().map((url) => String(url).replace(/\/+$/, ''));
    const wrong = this.urls.find((url) => !/^https?:\/\/./.test(url) || !URL.canParse(url));
    if (this.urls.length === 0 || wrong !== undefined)
      throw new TypeError(`url must be a broker's HTTP address, such as http://127.0.0.1:9644, and not ${wrong}`);
  }

  /** Later calls go to the node after this one. */
  passOver(url: string): void {
    this.current = (this.urls.indexOf(url) + 1) % this.urls.length;
  }

  /** `path` follows /v1/. Never rejects. */
  async post(
    path: string,
    body: object,
    {
      signal,
      timeoutMs = REQUEST_TIMEOUT_MS,
    }: { readonly signal?: AbortSignal | undefined; readonly timeoutMs?: number | undefined },
  ): Promise<BrokerAnswer> {
    const url = this.urls[this.current]!;
    const request = new AbortController();
    const abort = (): void => request.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal?.addEventListener('abort', abort);
    try {
      signal?.throwIfAborted();
      const headers = { 'content-type': 'application/json', ...(await this.credentials()) };
      const options = { method: 'POST', headers, body: JSON.stringify(body), signal: request.signal };
      const response = await this.fetch(`${url}/v1/${path}`, { ...options, redirect: 'manual' });
      const text = await response.text();
      const isJson = response.headers.get('content-type')?.includes('json') === true;
      return { url, status: response.status, json: response.ok || isJson ? (JSON.parse(text) as object) : {} };
    } catch (error) {
      return { url, status: 503, json: { detail: reasonOf(error) } };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }

  private async credentials(): Promise<{ authorization?: string }> {
    const { auth, token } = this.address;
    if (token !== undefined) return { authorization: `Bearer ${typeof token === 'string' ? token : await token()}` };
    if (auth === undefined) return {};
    return { authorization: `Basic ${Buffer.from(`${auth.username}:${auth.password}`).toString('base64')}` };
  }
}
