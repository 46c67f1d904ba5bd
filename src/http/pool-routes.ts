import { z } from 'zod';
import { route } from './route.js';

const PATH = '/v1/tenants/:tenant/pool';

export const poolRoutes = [
  route('GET', PATH, {}, ({ services, principal, params }) => services.pools.describe(principal, params.tenant)),
  route('PUT', PATH, { body: z.strictObject({ pool: z.string() }) }, ({ services, principal, params, body }) =>
    services.pools.pin(principal, params.tenant, body.pool),
  ),
  route('DELETE', PATH, {}, ({ services, principal, params }) =>
    services.pools.pin(principal, params.tenant, undefined),
  ),
];
