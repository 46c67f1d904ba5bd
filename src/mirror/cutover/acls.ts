import { createHash } from 'node:crypto';
import { DescribeAcls } from '../../../wire/generated/describe-acls.js';
import { ErrorCode } from '../../../wire/errors.js';
import { type AclChange, changeAcls } from '../../control/acl-changes.js';
import { reviseMirror } from '../../control/mirror-records.js';
import { Refusal } from '../../control/refusal.js';
import { aclOf, ANY } from '../../service/acl-codes.js';
import { type Acl, WILDCARD } from '../../tenancy/acl.js';
import { ACLS_PER_TENANT_MAX, faultOfAcl } from '../../tenancy/acl-rules.js';
import { operatorIn } from '../../tenancy/principal.js';
import type { SourceClient } from '../source/client.js';
import { checked, SourceError } from '../source/connection.js';
import { wholeNames } from '../source/topics.js';
import type { CutoverParts, Subject } from './parts.js';

const EVERY_ACL = {
  resourceTypeFilter: ANY,
  resourceNameFilter: null,
  patternTypeFilter: ANY,
  principalFilter: null,
  hostFilter: null,
  operation: ANY,
  permissionType: ANY,
};

/** Without those that name one topic outside the pattern. `faults` say why others cannot be stored here. */
export async function readSourceAcls(
  client: SourceClient,
  pattern: string,
): Promise<{ acls: Acl[]; faults: string[] }> {
  const reply = await client.sendToAny(DescribeAcls, EVERY_ACL);
  const found = { acls: [] as Acl[], faults: [] as string[] };
  if (reply.errorCode === ErrorCode.SecurityDisabled) return found;
  const whole = wholeNames(pattern);
  const isForeign = ({ resourceType, patternType, resourceName: name }: Acl): boolean =>
    resourceType === 'Topic' && patternType === 'Literal' && name !== WILDCARD && !whole.test(name);
  for (const { acls, ...resource } of checked(DescribeAcls.name, reply).resources) {
    for (const entry of acls) {
      const acl = aclOf({ ...resource, ...entry, resourcePatternType: resource.patternType });
      const fault = acl instanceof Refusal ? acl.message : faultOfAcl(acl);
      if (fault !== undefined) found.faults.push(fault);
      else if (!isForeign(acl as Acl)) found.acls.push(acl as Acl);
    }
  }
  if (found.acls.length > ACLS_PER_TENANT_MAX)
    throw new SourceError(`the source has ${found.acls.length} ACLs, and a tenant can have ${ACLS_PER_TENANT_MAX}`);
  return found;
}

function digestOf({ resourceType, resourceName, patternType, principal, host, operation, permission }: Acl): string {
  const fields = [resourceType, resourceName, patternType, principal, host, operation, permission];
  return createHash('sha256').update(JSON.stringify(fields)).digest('base64url').slice(0, 16);
}

/** Adds the source's ACLs, and deletes the copies of those that it has deleted. Resolves to what stood in the way. */
export async function followAcls(parts: CutoverParts, subject: Subject): Promise<string | undefined> {
  const { view, audit } = parts;
  const { tenant, name, record, client } = subject;
  if (record.copiesAcls !== true) return undefined;
  const { acls, faults } = await readSourceAcls(client, record.topics);
  const byDigest = (list: Iterable<Acl>) => new Map(Array.from(list, (acl) => [digestOf(acl), acl]));
  const wanted = byDigest(acls);
  const present = byDigest(view.tenants.get(tenant)?.acls.byId.values() ?? []);
  const copied = record.copiedAcls ?? [];
  const added = [...wanted.keys()].filter((digest) => !present.has(digest));
  const gone = new Set(copied.filter((digest) => !wanted.has(digest)));
  const remember = async (revise: (before: readonly string[]) => string[]): Promise<Refusal | undefined> => {
    const outcome = await reviseMirror(parts, tenant, name, (now) =>
      now?.id === record.id ? { ...now, copiedAcls: [...new Set(revise(now.copiedAcls ?? []))] } : now,
    );
    return outcome instanceof Refusal ? outcome : undefined;
  };
  const apply = async (change: AclChange, permission: Acl['permission']): Promise<Refusal | undefined> => {
    const due =
      change === 'add' ? added.map((each) => wanted.get(each)) : Array.from(gone, (each) => present.get(each));
    const chosen = due.filter((acl): acl is Acl => acl?.permission === permission);
    const refusals = await changeAcls(parts, { tenant, change, acls: chosen }, (made) =>
      audit.record(operatorIn(tenant), change === 'add' ? 'ACLs created' : 'ACLs deleted', {
        acls: made,
        mirror: name,
      }),
    );
    return refusals.values().next().value;
  };
  // Remembered first and forgotten last, so that no copy is ever without an owner. No step allows more than both ends.
  const refusal =
    (added.length > 0 ? await remember((before) => [...before, ...added]) : undefined) ??
    (await apply('remove', 'Allow')) ??
    (await apply('add', 'Deny')) ??
    (await apply('add', 'Allow')) ??
    (await apply('remove', 'Deny')) ??
    (gone.size > 0 ? await remember((before) => before.filter((digest) => !gone.has(digest))) : undefined);
  return refusal?.message ?? faults[0];
}

export function describeAclProblem(problem: string | SourceError | undefined): string[] {
  if (problem === undefined) return [];
  return [`Cannot copy the ACLs (${typeof problem === 'string' ? problem : problem.message}).`];
}
