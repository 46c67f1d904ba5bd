import { z } from 'zod';
import { listed, route } from './route.js';

const newTenant = z.strictObject({ name: z.string() });
const deletion = z.strictObject({ force: z.stringbool().default(false) });

export const tenantRoutes = [
  route('GET', '/v1/tenants', {}, async ({ services, principal }) =>
    listed('tenants', await services.tenants.list(principal)),
  ),
  route('POST', '/v1/tenants', { body: newTenant, status: 201 }, ({ services, principal, body }) =>
    services.tenants.create(principal, body.name),
  ),
  route('GET', '/v1/tenants/:name', {}, ({ services, principal, params }) =>
    services.tenants.show(principal, params.name),
  ),
  route('DELETE', '/v1/tenants/:name', { query: deletion, status: 202 }, ({ services, principal, params, query }) =>
    services.tenants.delete(principal, params.name, query.force),
  ),
];
