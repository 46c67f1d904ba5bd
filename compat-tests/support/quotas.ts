import type { BrokerNode } from '../../scripts/cluster/index.js';
import { administer } from './administer.js';

/** Null removes all. */
export async function setQuotas(
  node: BrokerNode,
  quotas: Record<string, string | number> | null,
  tenant = 'default',
): Promise<void> {
  await call(node, quotas === null ? 'DELETE' : 'PATCH', tenant, quotas ?? undefined);
}

export async function quotasAt(
  node: BrokerNode,
  tenant = 'default',
): Promise<Record<'limits' | 'usage', Record<string, number>>> {
  return JSON.parse(await call(node, 'GET', tenant)) as Record<'limits' | 'usage', Record<string, number>>;
}

async function call(node: BrokerNode, method: string, tenant: string, body?: object): Promise<string> {
  const response = await administer(node, method, `tenants/${tenant}/quotas`, body);
  const text = await response.text();
  if (!response.ok) throw new Error(`status ${response.status}: ${text}`);
  return text;
}
