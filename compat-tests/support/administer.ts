import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { BrokerNode } from '../../scripts/cluster/index.js';

/** Calls a /v1/ route with the admin token. */
export async function administer(node: BrokerNode, method: string, route: string, body?: object): Promise<Response> {
  const token = (await readFile(join(node.dataDir, 'admin.token'), 'utf8')).trim();
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  return fetch(`${node.httpUrl}/v1/${route}`, { method, headers, ...(body && { body: JSON.stringify(body) }) });
}
