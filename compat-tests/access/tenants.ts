import { afterAll, expect } from 'vitest';
import { QUICK_GROUPS, useDeployment } from '../support/deployment.js';
import { Probe } from '../support/probe.js';
import { createUser } from '../support/users.js';
import { range } from '../support/values.js';
import { LASTING_MS } from './furniture.js';

const TENANTS_MAX = 120;

export interface Tenant {
  name: string;
  /** The tenant's admin, who is also an operator. */
  root: Probe;
  addUser(name: string, admin?: boolean): Promise<Probe>;
}

/** One node that asks for a login, and a way to make tenants on it. */
export function useTenants() {
  const deployment = useDeployment(1, {
    moreListeners: ['sasl_plaintext'],
    settings: {
      ...QUICK_GROUPS,
      'super.users': range(TENANTS_MAX)
        .map((index) => `User:tenant${index}/root`)
        .join(';'),
      'group.consumer.session.timeout.ms': LASTING_MS,
      'offsets.topic.num.partitions': 1,
      'transaction.state.log.num.partitions': 1,
    },
  });
  const probes: Probe[] = [];
  let tenantCount = 0;
  afterAll(() => {
    for (const probe of probes) probe.close();
  });

  async function newTenant(): Promise<Tenant> {
    const name = `tenant${tenantCount++}`;
    expect(tenantCount).toBeLessThanOrEqual(TENANTS_MAX);
    const addUser = async (user: string, admin = false): Promise<Probe> => {
      const sasl = await createUser(deployment.nodes, name, user, { admin, password: `for ${name}` });
      const probe = new Probe([deployment.node(0).addressOf('sasl_plaintext')], { sasl });
      probes.push(probe);
      return probe;
    };
    return { name, root: await addUser('root', true), addUser };
  }

  return { deployment, newTenant };
}
