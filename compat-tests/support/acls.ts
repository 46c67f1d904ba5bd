import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { ANY, numbered } from '../../src/service/acl-codes.js';
import { type Acl, CLUSTER_NAME, type Operation, type ResourceType } from '../../src/tenancy/acl.js';
import { CreateAcls } from '../../wire/generated/create-acls.js';
import { DeleteAcls } from '../../wire/generated/delete-acls.js';
import { succeeded } from './probe.js';

export const EVERY_ACL = {
  resourceTypeFilter: ANY,
  resourceNameFilter: null,
  patternTypeFilter: ANY,
  principalFilter: null,
  hostFilter: null,
  operation: ANY,
  permissionType: ANY,
};

/** An ACL as CreateAcls takes it. By default it allows, from every host, on the literal name. */
export function aclFor(
  user: string,
  operation: Operation,
  resourceType: ResourceType,
  resourceName = CLUSTER_NAME,
  rest: Partial<Acl> = {},
) {
  const usual = { patternType: 'Literal', host: '*', permission: 'Allow' } as const;
  const { patternType, ...acl } = numbered({
    ...usual,
    principal: `User:${user}`,
    operation,
    resourceType,
    resourceName,
    ...rest,
  });
  return { ...acl, resourcePatternType: patternType };
}

export type Creation = ReturnType<typeof aclFor>;

export async function createAcls(admin: WireClient, ...creations: Creation[]): Promise<void> {
  for (const result of (await admin.send(CreateAcls, 3, { creations })).results) succeeded(result);
}

/** Replaces all of one user's ACLs. */
export async function setAcls(admin: WireClient, user: string, creations: readonly Creation[]): Promise<void> {
  const filters = [{ ...EVERY_ACL, principalFilter: `User:${user}` }];
  for (const result of (await admin.send(DeleteAcls, 3, { filters })).filterResults) succeeded(result);
  await createAcls(admin, ...creations);
}
