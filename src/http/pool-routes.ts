import { z } from 'zod';
import { route } from './route.js';

const PATH = '/v1/tenants/:tenant/pool';

const reply = z.object({
  tenant: z.string(),
  pool: z.string().nullable(),
  nodeIds: z.array(z.int()),
  partitions: z.object({ placed: z.int(), moving: z.int(), waiting: z.int(), stuck: z.int() }),
});

export const poolRoutes = [
  route('GET', PATH, { summary: "Show a tenant's pool", reply }, ({ services, principal, params }) =>
    services.pools.describe(principal, params.tenant),
  ),
  route(
    'PUT',
    PATH,
    { summary: 'Pin a tenant to a pool', reply, body: z.strictObject({ pool: z.string() }) },
    ({ services, principal, params, body }) => services.pools.pin(principal, params.tenant, body.pool),
  ),
  route('DELETE', PATH, { summary: 'Return a tenant to the shared nodes', reply }, ({ services, principal, params }) =>
    services.pools.pin(principal, params.tenant, undefined),
  ),
];
