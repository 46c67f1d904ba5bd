import { z } from 'zod';
import { listed, route } from './route.js';

/** Having no password takes an explicit null, so that none is left out by mistake. */
const password = z.string().nullable();
const admin = z.boolean().optional();
const newUser = z.strictObject({ name: z.string(), password, admin, bare: z.boolean().optional() });
const changes = z.strictObject({ password: password.optional(), admin });

const user = z.object({
  tenant: z.string(),
  name: z.string(),
  login: z.string(),
  admin: z.boolean(),
  bare: z.boolean(),
  mechanisms: z.array(z.string()),
});

export const userRoutes = [
  route(
    'GET',
    '/v1/tenants/:tenant/users',
    { callers: 'users', summary: 'List users', reply: z.object({ users: z.array(user) }) },
    async ({ services, principal }) => listed('users', await services.users.list(principal)),
  ),
  route(
    'POST',
    '/v1/tenants/:tenant/users',
    { callers: 'users', summary: 'Create a user', reply: user, body: newUser, status: 201 },
    ({ services, principal, body }) => services.users.create(principal, body),
  ),
  route(
    'GET',
    '/v1/tenants/:tenant/users/:user',
    { callers: 'users', summary: 'Show a user', reply: user },
    ({ services, principal, params }) => services.users.show(principal, params.user),
  ),
  route(
    'PATCH',
    '/v1/tenants/:tenant/users/:user',
    { callers: 'users', summary: 'Change a user', reply: user, body: changes },
    ({ services, principal, params, body }) => services.users.alter(principal, params.user, body),
  ),
  route(
    'DELETE',
    '/v1/tenants/:tenant/users/:user',
    { callers: 'users', summary: 'Delete a user' },
    ({ services, principal, params }) => services.users.delete(principal, params.user),
  ),
];
