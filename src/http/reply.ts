import { type ServerResponse, STATUS_CODES } from 'node:http';
import { giveBack } from '../platform/leases.js';
import type { Logger } from '../telemetry/logger.js';

export interface Reply {
  readonly status: number;
  readonly body: string | readonly Buffer[];
  readonly headers?: Readonly<Record<string, string>>;
}

export const NO_CONTENT: Reply = { status: 204, body: '' };
export const JSON_HEADERS = { 'content-type': 'application/json' } as const;

const COMMON_HEADERS = {
  'content-type': 'text/plain; charset=utf-8',
  'cache-control': 'no-store',
  // Together they keep another site's page from loading a reply as a script or an image.
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
} as const;

export function json(value: unknown): Reply {
  return { status: 200, body: `${JSON.stringify(value)}\n`, headers: JSON_HEADERS };
}

/** An error in the form of RFC 9457. */
export function problem(status: number, detail: string, headers: Reply['headers'] = {}, more: object = {}): Reply {
  const { body } = json({ title: STATUS_CODES[status], status, detail, ...more });
  const advice = status === 429 || status === 503 ? retryAfter(0) : {};
  return { status, body, headers: { 'content-type': 'application/problem+json', ...advice, ...headers } };
}

/** The header counts whole seconds. */
export function retryAfter(waitMs: number): Record<string, string> {
  return { 'retry-after': String(Number.isFinite(waitMs) ? Math.max(1, Math.ceil(waitMs / 1000)) : 1) };
}

export function failure(logger: Logger, error: unknown): Reply {
  logger.error({ err: error }, 'HTTP request failed');
  return problem(500, "The cause is in the node's log.");
}

export function send(response: ServerResponse, { status, body, headers }: Reply): void {
  const chunks = typeof body === 'string' ? [Buffer.from(body)] : body;
  const length = status === 204 ? {} : { 'content-length': chunks.reduce((sum, chunk) => sum + chunk.length, 0) };
  response.writeHead(status, { ...COMMON_HEADERS, ...length, ...headers });
  response.cork();
  for (const chunk of chunks) if (chunk.length > 0) response.write(chunk);
  response.end(() => chunks.forEach(giveBack));
}
