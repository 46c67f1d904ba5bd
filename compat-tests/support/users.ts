// Tenants and users to log in as. Nodes need `moreListeners: ['sasl_plaintext']`.
import { onTestFinished } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import { administer } from './administer.js';
import { Probe } from './probe.js';
import { first } from './values.js';

export interface User {
  tenant: string;
  name: string;
  /** `tenant/name`. */
  username: string;
  password: string;
}

/** Creates the tenant too if need be, and waits until every node knows the user. */
export async function createUser(
  nodes: readonly BrokerNode[],
  tenant: string,
  name: string,
  options: { admin?: boolean; bare?: boolean; password?: string | null } = {},
): Promise<User> {
  const create = async (route: string, body: object) => {
    const response = await administer(first(nodes), 'POST', route, body);
    if (!response.ok) throw new Error(`POST ${route}: ${await response.text()}`);
  };
  if (!(await administer(first(nodes), 'GET', `tenants/${tenant}`)).ok) await create('tenants', { name: tenant });
  const password = options.password ?? `password of ${name}`;
  await create(`tenants/${tenant}/users`, { name, password, ...options });
  const route = `tenants/${tenant}/users/${encodeURIComponent(name)}`;
  for (const node of nodes) await waitFor(route, async () => (await administer(node, 'GET', route)).ok);
  return { tenant, name, username: `${tenant}/${name}`, password };
}

/** Its connections log in as the user, and are closed after the test. */
export function probeAs(nodes: readonly BrokerNode[], user: User): Probe {
  const probe = new Probe(
    nodes.map((node) => node.addressOf('sasl_plaintext')),
    { sasl: user },
  );
  onTestFinished(() => probe.close());
  return probe;
}
