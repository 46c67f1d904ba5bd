// Between the numbers of Kafka's ACL messages and the names that the services use.
import type { CreateAclsRequest } from '../../wire/generated/create-acls.js';
import type { DescribeAclsRequest } from '../../wire/generated/describe-acls.js';
import type { Refusal } from '../control/refusal.js';
import { invalidRequest } from './config-requests.js';
import {
  type Acl,
  type AclFilter,
  namesOf,
  OPERATIONS,
  PATTERN_TYPES,
  PERMISSIONS,
  RESOURCE_TYPES,
} from '../tenancy/acl.js';

/** In a filter, for each of the four numbers. */
export const ANY = 1;
const PATTERN_FILTERS = { Match: 2, ...PATTERN_TYPES } as const;

function nameIn<Name extends string>(table: Readonly<Record<Name, number>>, code: number): Name | undefined {
  return namesOf(table).find((name) => table[name] === code);
}

export function aclOf(creation: CreateAclsRequest['creations'][number]): Acl | Refusal {
  const { resourceName, principal, host } = creation;
  const resourceType = nameIn(RESOURCE_TYPES, creation.resourceType);
  const patternType = nameIn(PATTERN_TYPES, creation.resourcePatternType);
  const operation = nameIn(OPERATIONS, creation.operation);
  const permission = nameIn(PERMISSIONS, creation.permissionType);
  if (resourceType === undefined) return invalidRequest(`An ACL cannot have resource type ${creation.resourceType}.`);
  if (patternType === undefined) return invalidRequest('An ACL is either literal or prefixed.');
  if (operation === undefined) return invalidRequest(`An ACL cannot have operation ${creation.operation}.`);
  if (permission === undefined) return invalidRequest('An ACL either allows or denies.');
  return { resourceType, resourceName, patternType, principal, host, operation, permission };
}

export function filterOf(request: DescribeAclsRequest): AclFilter | Refusal {
  let unknownCode: number | undefined;
  const named = <Name extends string>(table: Readonly<Record<Name, number>>, code: number): Name | undefined => {
    const name = nameIn(table, code);
    if (name === undefined && code !== ANY) unknownCode = code;
    return name;
  };
  const filter: AclFilter = {
    resourceType: named(RESOURCE_TYPES, request.resourceTypeFilter),
    resourceName: request.resourceNameFilter ?? undefined,
    patternType: named(PATTERN_FILTERS, request.patternTypeFilter),
    principal: request.principalFilter ?? undefined,
    host: request.hostFilter ?? undefined,
    operation: named(OPERATIONS, request.operation),
    permission: named(PERMISSIONS, request.permissionType),
  };
  return unknownCode === undefined ? filter : invalidRequest(`The filter holds the unknown code ${unknownCode}.`);
}

export function numbered({ resourceType, resourceName, patternType, principal, host, operation, permission }: Acl) {
  return {
    resourceType: RESOURCE_TYPES[resourceType],
    resourceName,
    patternType: PATTERN_TYPES[patternType],
    principal,
    host,
    operation: OPERATIONS[operation],
    permissionType: PERMISSIONS[permission],
  };
}
