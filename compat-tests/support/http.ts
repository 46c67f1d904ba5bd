// Calls /v1/ as any HTTP client would. Unlike `fetch`, it can set Host and Origin.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { type Agent, type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { BrokerNode } from '../../scripts/cluster/index.js';

export type Headers = Record<string, string>;

export interface HttpAnswer<Body> {
  status: number;
  headers: IncomingHttpHeaders;
  body: Body & { detail?: string; code?: string };
}

export interface CallOptions {
  headers?: Headers;
  agent?: Agent;
  signal?: AbortSignal;
}

export function basic({ username, password }: { username: string; password: string }): Headers {
  return { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };
}

export async function asAdmin({ dataDir }: BrokerNode): Promise<Headers> {
  return { authorization: `Bearer ${(await readFile(join(dataDir, 'admin.token'), 'utf8')).trim()}` };
}

/** `route` is a method and what follows /v1/. A body that is a string or bytes is sent as it is. */
export async function call<Body = object>(
  { httpUrl }: Pick<BrokerNode, 'httpUrl'>,
  route: string,
  body?: object | string,
  { headers, ...options }: CallOptions = {},
): Promise<HttpAnswer<Body>> {
  const [method, path] = route.split(' ');
  const sent = request(`${httpUrl}/v1/${path}`, {
    ...options,
    method,
    headers: { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
  });
  // A refusal can come before the whole body has left.
  sent.on('error', () => {});
  sent.end(typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  const content = await text(response);
  return { status: response.statusCode!, headers: response.headers, body: content === '' ? {} : JSON.parse(content) };
}
