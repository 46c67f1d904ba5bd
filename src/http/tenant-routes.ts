import { z } from 'zod';
import { listed, route } from './route.js';

const newTenant = z.strictObject({ name: z.string() });
const deletion = z.strictObject({ force: z.stringbool().default(false) });

const tenant = z.object({
  name: z.string(),
  id: z.string(),
  state: z.enum(['active', 'deleting']),
  users: z.int(),
  acls: z.int(),
  topics: z.int(),
  partitions: z.int(),
});

export const tenantRoutes = [
  route(
    'GET',
    '/v1/tenants',
    { summary: 'List tenants', reply: z.object({ tenants: z.array(tenant) }) },
    async ({ services, principal }) => listed('tenants', await services.tenants.list(principal)),
  ),
  route(
    'POST',
    '/v1/tenants',
    { summary: 'Create a tenant', reply: tenant, body: newTenant, status: 201 },
    ({ services, principal, body }) => services.tenants.create(principal, body.name),
  ),
  route('GET', '/v1/tenants/:name', { summary: 'Show a tenant', reply: tenant }, ({ services, principal, params }) =>
    services.tenants.show(principal, params.name),
  ),
  route(
    'DELETE',
    '/v1/tenants/:name',
    { summary: 'Delete a tenant', reply: tenant, query: deletion, status: 202 },
    ({ services, principal, params, query }) => services.tenants.delete(principal, params.name, query.force),
  ),
];
