import { createHash } from 'node:crypto';
import { ErrorCode } from '../../wire/errors.js';
import type { Clock } from '../platform/clock.js';
import type { Acl } from '../tenancy/acl.js';
import { ACL_BYTES_PER_TENANT_MAX, ACLS_PER_TENANT_MAX, storedBytesOf } from '../tenancy/acl-rules.js';
import { UNCONFIRMED } from './compare-and-swap.js';
import { Refusal } from './refusal.js';
import type { TenantInfo } from './tenant-directory.js';
import { tenantKeys } from './tenant-records.js';
import type { TenantEdit, TenantWriter } from './tenant-writer.js';

/** This many of the longest fit in a transaction, even if JSON escapes every character. */
const ACLS_PER_EDIT = 80;
/** The requests carry no timeout, and clients give up after 30 s. */
const TIMEOUT_MS = 20_000;

const TOO_MANY = new Refusal(
  ErrorCode.PolicyViolation,
  `A tenant can have at most ${ACLS_PER_TENANT_MAX} ACLs, and ${ACL_BYTES_PER_TENANT_MAX} bytes of them.`,
);

export type AclChange = 'add' | 'remove';

export interface AclChangeParts {
  readonly tenantWriter: TenantWriter;
  readonly clock: Clock;
}

/** Makes each ACL exist, or not exist. `onMade` is told of those that were not so already, a few at a time. */
export async function changeAcls(
  { tenantWriter, clock }: AclChangeParts,
  { tenant, change, acls }: { tenant: string; change: AclChange; acls: readonly Acl[] },
  onMade: (made: readonly Acl[]) => void,
): Promise<Map<Acl, Refusal>> {
  // A large request takes several edits. In this order, it never allows more halfway than before or after.
  const isFirst = ({ permission }: Acl): number => Number((permission === 'Deny') === (change === 'add'));
  const ordered = acls.toSorted((a, b) => isFirst(b) - isFirst(a));
  const deadlineMs = clock.monotonicMs() + TIMEOUT_MS;
  const refusals = new Map<Acl, Refusal>();
  for (let start = 0; start < ordered.length; start += ACLS_PER_EDIT) {
    const chunk = ordered.slice(start, start + ACLS_PER_EDIT);
    const outcome =
      clock.monotonicMs() > deadlineMs
        ? UNCONFIRMED
        : await tenantWriter.change(tenant, (info) => editOf(info, change, chunk));
    if (outcome instanceof Refusal) {
      for (const acl of ordered.slice(start)) refusals.set(acl, outcome);
      break;
    }
    if (outcome.made.length > 0) onMade(outcome.made);
    for (const acl of outcome.surplus) refusals.set(acl, TOO_MANY);
  }
  return refusals;
}

function editOf(
  { name, acls: { byId, storedBytes } }: TenantInfo,
  change: AclChange,
  acls: readonly Acl[],
): TenantEdit<{ made: Acl[]; surplus: Acl[] }> {
  const due = new Map<string, Acl>();
  const surplus: Acl[] = [];
  let totalBytes = storedBytes;
  for (const acl of acls) {
    const id = idOf(acl);
    if (due.has(id) || byId.has(id) === (change === 'add')) continue;
    // The ACL's own size does not count, or a short one that allows could get in after a long denial was refused.
    const isFull = byId.size + due.size >= ACLS_PER_TENANT_MAX || totalBytes >= ACL_BYTES_PER_TENANT_MAX;
    if (change === 'add' && isFull) surplus.push(acl);
    else due.set(id, acl);
    totalBytes += storedBytesOf(acl);
  }
  const apply = Array.from(due, ([id, acl]) => {
    const key = tenantKeys.acl(name, id);
    return change === 'add' ? { put: key, value: JSON.stringify(acl) } : { delete: key };
  });
  return { apply, outcome: { made: [...due.values()], surplus } };
}

function idOf({ resourceType, resourceName, patternType, principal, host, operation, permission }: Acl): string {
  const fields = [resourceType, resourceName, patternType, principal, host, operation, permission];
  return createHash('sha256').update(JSON.stringify(fields)).digest('base64url');
}
