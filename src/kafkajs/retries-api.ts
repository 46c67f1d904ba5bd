// The broker's retry routes, as a Kafka consumer calls them.
import { setTimeout as sleep } from 'node:timers/promises';

const REQUEST_TIMEOUT_MS = 15_000;
const BACKOFF_MS = 50;
const BACKOFF_MS_MAX = 2000;

export interface BrokerAddress {
  /** The HTTP address of a node, such as `http://127.0.0.1:9644`. With several, a node that is away is passed over. */
  readonly url: string | readonly string[];
  /** The login that the consumer uses for Kafka. */
  readonly auth?: { readonly username: string; readonly password: string } | undefined;
  /** A bearer token, in place of `auth`. */
  readonly token?: string | (() => string | Promise<string>) | undefined;
  /** In place of the global one, for example to trust a private authority. */
  readonly fetch?: typeof fetch | undefined;
}

/** The broker refuses a call for a reason that will not pass, such as a missing right. It stops the consumer. */
export class RetriesRefusedError extends Error {
  override readonly name = 'RetriesRefusedError';
  /** kafkajs reads this. */
  readonly retriable = false;

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The member has lost the partition, or the caller no longer wants the answer. */
export class Abandoned extends Error {}

export interface Patience {
  /** Runs between tries, and ends them by throwing. */
  readonly between: (problem: string) => void | Promise<void>;
  readonly signal?: AbortSignal;
}

export class RetriesApi {
  private readonly urls: readonly string[];
  private current = 0;

  constructor(private readonly address: BrokerAddress) {
    this.urls = [address.url].flat().map((url) => String(url).replace(/\/+$/, ''));
    const wrong = this.urls.find((url) => !/^https?:\/\/./.test(url) || !URL.canParse(url));
    if (this.urls.length === 0 || wrong !== undefined)
      throw new TypeError(`url must be a broker's HTTP address, such as http://127.0.0.1:9644, and not ${wrong}`);
  }

  /** Every retry route can be called twice with the same effect, so it is tried until there is an answer. */
  async call<Reply>(groupId: string, verb: string, body: object, patience: Patience): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      const at = this.current;
      const answer = await this.send(
        `${this.urls[at]}/v1/groups/${encodeURIComponent(groupId)}/${verb}`,
        body,
        patience,
      );
      if (patience.signal?.aborted) throw new Abandoned();
      if (answer.status === 200) return answer.json as Reply;
      const problem = `${verb} at ${this.urls[at]}: ${answer.json.detail ?? `status ${answer.status}`}`;
      // Kafka's protocol tells the consumer of a deleted topic or a new assignment soon enough.
      const isLost = answer.status === 409 || (answer.status === 404 && answer.json.code !== undefined);
      if (isLost && !/OffsetOutOfRange/.test(answer.json.code ?? '')) throw new Abandoned(problem);
      if (!isLost && answer.status < 500 && answer.status !== 429)
        throw new RetriesRefusedError(answer.status, problem);
      if (answer.status !== 429) this.current = (at + 1) % this.urls.length;
      await sleep(Math.min(BACKOFF_MS * 2 ** Math.min(failures, 10), BACKOFF_MS_MAX) * (0.5 + Math.random() / 2));
      await patience.between(problem);
    }
  }

  private async send(
    url: string,
    body: object,
    { signal }: Patience,
  ): Promise<{ status: number; json: { detail?: string; code?: string } }> {
    const request = new AbortController();
    const abort = (): void => request.abort();
    const timer = setTimeout(abort, REQUEST_TIMEOUT_MS);
    signal?.addEventListener('abort', abort);
    try {
      signal?.throwIfAborted();
      const headers = { 'content-type': 'application/json', ...(await this.credentials()) };
      const options = { method: 'POST', headers, body: JSON.stringify(body), signal: request.signal };
      const response = await (this.address.fetch ?? fetch)(url, { ...options, redirect: 'manual' });
      const text = await response.text();
      const isJson = response.headers.get('content-type')?.includes('json') === true;
      return { status: response.status, json: response.ok || isJson ? (JSON.parse(text) as object) : {} };
    } catch (error) {
      const { message, cause } = error as Error;
      return { status: 503, json: { detail: cause instanceof Error ? cause.message : message } };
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
