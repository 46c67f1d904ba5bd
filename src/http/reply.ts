import { STATUS_CODES } from 'node:http';
import type { Logger } from '../telemetry/logger.js';

export interface Reply {
  readonly status: number;
  readonly body: string | readonly Buffer[];
  readonly headers?: Readonly<Record<string, string>>;
}

export const NO_CONTENT: Reply = { status: 204, body: '' };

export function json(value: unknown): Reply {
  return { status: 200, body: `${JSON.stringify(value)}\n`, headers: { 'content-type': 'application/json' } };
}

/** An error in the form of RFC 9457. */
export function problem(status: number, detail: string, headers: Reply['headers'] = {}): Reply {
  const { body } = json({ title: STATUS_CODES[status], status, detail });
  return { status, body, headers: { 'content-type': 'application/problem+json', ...headers } };
}

export function failure(logger: Logger, error: unknown): Reply {
  logger.error({ err: error }, 'HTTP request failed');
  return problem(500, "The cause is in the node's log.");
}
