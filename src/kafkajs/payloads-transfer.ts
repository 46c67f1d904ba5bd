// One body to a signed URL or from one. No login is ever sent there.
import { createHash, webcrypto } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, type BrokerHttp, reasonOf } from './broker-http.js';

export interface PayloadLink {
  readonly sizeBytes: number;
  readonly sha256: string;
  readonly url: string;
}

export class PayloadError extends Error {
  override readonly name = 'PayloadError';

  constructor(
    message: string,
    /** kafkajs reads this, and restarts its consumer if it is true. */
    readonly retriable: boolean,
  ) {
    super(message);
  }
}

/** Another try may succeed. */
export class Passing extends PayloadError {
  constructor(message: string) {
    super(message, true);
  }
}

export async function persist<Result>(patienceMs: number, attempt: () => Promise<Result>): Promise<Result> {
  const deadlineMs = performance.now() + patienceMs;
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Passing) || performance.now() >= deadlineMs) throw error;
    }
    await sleep(backoffMs(failures));
  }
}

/** Off the event loop. */
export async function sha256Of(value: Buffer): Promise<string> {
  return Buffer.from(await webcrypto.subtle.digest('SHA-256', value)).toString('hex');
}

export async function upload(
  http: Pick<BrokerHttp, 'fetch'>,
  { url, headers }: { readonly url: string; readonly headers: Record<string, string> },
  value: Buffer,
): Promise<void> {
  const response = await http
    .fetch(url, { method: 'PUT', headers, body: value, redirect: 'manual' })
    .catch(passing('upload'));
  await response.arrayBuffer().catch(passing('upload'));
  if (!response.ok) throw new Passing(`the upload of a payload got status ${response.status}`);
}

/** `between` runs after each chunk, and what it throws is passed on as it is. */
export async function download(
  http: Pick<BrokerHttp, 'fetch'>,
  link: PayloadLink,
  between?: () => Promise<void>,
): Promise<Buffer> {
  const response = await http.fetch(link.url).catch(passing('download'));
  const reader = response.body?.getReader() as ReadableStreamDefaultReader<Uint8Array> | undefined;
  try {
    if (!response.ok || reader === undefined)
      throw new Passing(`the download of a payload got status ${response.status}`);
    const value = Buffer.allocUnsafeSlow(link.sizeBytes);
    const hash = createHash('sha256');
    let sizeBytes = 0;
    for (let chunk; (chunk = (await reader.read().catch(passing('download'))).value) !== undefined;) {
      if (sizeBytes + chunk.length > value.length) throw new Passing('a payload is longer than its record says');
      value.set(chunk, sizeBytes);
      hash.update(chunk);
      sizeBytes += chunk.length;
      await between?.();
    }
    if (hash.digest('hex') !== link.sha256) throw new Passing('a payload does not have the SHA-256 of its record');
    return value;
  } finally {
    await reader?.cancel().catch(() => undefined);
  }
}

function passing(action: string): (error: unknown) => never {
  return (error) => {
    throw new Passing(`the ${action} of a payload failed: ${reasonOf(error)}`);
  };
}
