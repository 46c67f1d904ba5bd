import { z } from 'zod';
import { Refusal } from '../control/refusal.js';
import { QUOTA_NAMES } from '../tenancy/quotas/definitions.js';
import { listed, route } from './route.js';

const changes = z.record(z.string(), z.union([z.string(), z.number(), z.null()]));

const amounts = z.partialRecord(z.enum(QUOTA_NAMES), z.number());
const reply = z.object({ tenant: z.string(), limits: amounts, usage: amounts });

export const quotaRoutes = [
  route(
    'GET',
    '/v1/quotas',
    { summary: 'List the tenants that have quotas', reply: z.object({ tenants: z.array(reply) }) },
    async ({ services, principal }) => listed('tenants', await services.quotas.list(principal)),
  ),
  route(
    'GET',
    '/v1/tenants/:tenant/quotas',
    { callers: 'users', quota: 'urgent', summary: "Show a tenant's quotas and usage", reply },
    ({ services, principal }) => services.quotas.show(principal),
  ),
  route(
    'PATCH',
    '/v1/tenants/:tenant/quotas',
    { summary: 'Set quotas, or remove them with null', reply, body: changes },
    ({ services, principal, params, body }) => services.quotas.alter(principal, params.tenant, Object.entries(body)),
  ),
  route(
    'DELETE',
    '/v1/tenants/:tenant/quotas',
    { summary: "Remove all of a tenant's quotas" },
    async ({ services, principal, params }) => {
      const removals = QUOTA_NAMES.map((name) => [name, null] as const);
      const outcome = await services.quotas.alter(principal, params.tenant, removals);
      return outcome instanceof Refusal ? outcome : undefined;
    },
  ),
];
