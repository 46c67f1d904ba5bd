import { z } from 'zod';
import { Refusal } from '../control/refusal.js';
import { invalidRequest } from '../service/config-requests.js';
import { namesOf, OPERATIONS, PATTERN_TYPES, PERMISSIONS, RESOURCE_TYPES, WILDCARD } from '../tenancy/acl.js';
import { faultOfAcl, pitfallOfAcl } from '../tenancy/acl-rules.js';
import { listed, route } from './route.js';

const fields = {
  resourceType: z.enum(namesOf(RESOURCE_TYPES)),
  resourceName: z.string(),
  patternType: z.enum(namesOf(PATTERN_TYPES)),
  principal: z.string(),
  host: z.string(),
  operation: z.enum(namesOf(OPERATIONS)),
  permission: z.enum(namesOf(PERMISSIONS)),
};

const acl = z.strictObject({
  ...fields,
  patternType: fields.patternType.default('Literal'),
  host: fields.host.default(WILDCARD),
  permission: fields.permission.default('Allow'),
});

/** Strict, because a misspelt field would otherwise widen a deletion. */
const filter = z.strictObject({ ...fields, patternType: z.enum([...namesOf(PATTERN_TYPES), 'Match']) }).partial();

const deletion = filter
  .extend({ all: z.literal('true').optional() })
  // Without a name, Match narrows nothing.
  .refine(
    (query) => Object.entries(query).some(([field, value]) => field !== 'patternType' || value !== 'Match'),
    'Give a filter, or all=true to delete every ACL.',
  );

const reply = z.object({ acls: z.array(z.object(fields)) });

export const aclRoutes = [
  route(
    'GET',
    '/v1/tenants/:tenant/acls',
    { callers: 'users', summary: 'List the ACLs that match a filter', reply, query: filter },
    async ({ services, principal, query }) => listed('acls', await services.acls.describe(principal, query)),
  ),
  route(
    'POST',
    '/v1/tenants/:tenant/acls',
    {
      callers: 'users',
      summary: 'Create ACLs',
      reply,
      body: z.strictObject({ acls: z.array(acl).min(1) }),
      status: 201,
    },
    async ({ services, principal, body }) => {
      // One bad ACL refuses the whole request, because the rest might allow what it was meant to deny.
      for (const [at, each] of body.acls.entries()) {
        const fault = faultOfAcl(each) ?? pitfallOfAcl(each, principal.tenant);
        if (fault !== undefined) return invalidRequest(`acls.${at}: ${fault}`);
      }
      return (await services.acls.create(principal, body.acls)).find((refusal) => refusal !== undefined) ?? body;
    },
  ),
  route(
    'DELETE',
    '/v1/tenants/:tenant/acls',
    { callers: 'users', summary: 'Delete the ACLs that match a filter', reply, query: deletion },
    async ({ services, principal, query }) => {
      const [outcome = []] = await services.acls.delete(principal, [query]);
      if (outcome instanceof Refusal) return outcome;
      return outcome.find(({ refusal }) => refusal !== undefined)?.refusal ?? { acls: outcome.map((each) => each.acl) };
    },
  ),
];
