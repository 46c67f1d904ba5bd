import { type Acl, CLUSTER_NAME } from './acl.js';
import { rangeKey } from './address-range.js';

export const ACLS_PER_TENANT_MAX = 20_000;
/** As long as a group id can be. A principal has room for its type and a user's name of that length. */
const FIELD_BYTES_MAX = { resourceName: 1024, principal: 1100, host: 255 } as const;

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
