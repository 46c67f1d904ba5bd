import { type Acl, CLUSTER_NAME, USER_PREFIX, WILDCARD } from './acl.js';
import { rangeKey } from './address-range.js';

export const ACLS_PER_TENANT_MAX = 20_000;
/** As they are stored. That many of the longest would take 280 MB of a store that all tenants share. */
export const ACL_BYTES_PER_TENANT_MAX = 8 * 1024 * 1024;
/** As long as a group id can be. A principal has room for its type and a user's name of that length. */
const FIELD_BYTES_MAX = { resourceName: 1024, principal: 1100, host: 255 } as const;

export function storedBytesOf(acl: Acl): number {
  return Buffer.byteLength(JSON.stringify(acl));
}

/** Why the ACL cannot be stored, if it cannot. */
export function faultOfAcl(acl: Acl): string | undefined {
  const { resourceType, resourceName, principal, host } = acl;
  for (const field of ['resourceName', 'principal', 'host'] as const) {
    if (acl[field] === '') return `The ACL's ${field} is empty.`;
    if (Buffer.byteLength(acl[field]) > FIELD_BYTES_MAX[field])
      return `The ACL's ${field} is longer than ${FIELD_BYTES_MAX[field]} bytes.`;
  }
  if (resourceType === 'Cluster' && resourceName !== CLUSTER_NAME)
    return `The Cluster resource is named ${CLUSTER_NAME}.`;
  if (!principal.includes(':')) return 'A principal has a type and a name, as in User:alice.';
  return host.includes('/') && rangeKey(host) === undefined ? 'The host is not a range in CIDR notation.' : undefined;
}

/** Why an ACL that Kafka would store does not do what it seems to. A denial of this kind would leave a right in place. */
export function pitfallOfAcl({ resourceName, patternType, principal, host }: Acl, tenant: string): string | undefined {
  if (!principal.startsWith(USER_PREFIX) || principal === USER_PREFIX)
    return 'Only a principal like User:alice matches anyone.';
  if (principal.startsWith(`${USER_PREFIX}${tenant}/`))
    return `An ACL names a user without its tenant, so leave out ${tenant}/.`;
  if (patternType === 'Prefixed' && resourceName.endsWith(WILDCARD))
    return 'In a prefix, * is a plain character. Leave it out, or use the literal name * for all.';
  if (host !== WILDCARD && rangeKey(host) === undefined)
    return 'A host name matches nobody. Give an IP address, a CIDR range or *.';
  return undefined;
}
