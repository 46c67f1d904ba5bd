import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import type { ClusterView } from '../control/view.js';
import { ALL_OPERATIONS, bitsOf, CLUSTER_NAME, type Operation, OPERATIONS, type ResourceType } from '../tenancy/acl.js';
import type { Subject } from '../tenancy/acl-table.js';
import { isAnonymous, type Principal } from '../tenancy/principal.js';

/** The kinds of resource that some operation asks about. */
export type GuardedType = Extract<ResourceType, 'Topic' | 'Group' | 'Cluster' | 'TransactionalId'>;

export const DENIAL_CODES = {
  Topic: ErrorCode.TopicAuthorizationFailed,
  Group: ErrorCode.GroupAuthorizationFailed,
  Cluster: ErrorCode.ClusterAuthorizationFailed,
  TransactionalId: ErrorCode.TransactionalIdAuthorizationFailed,
} as const;

const NOT_AN_OPERATOR = new Refusal(
  ErrorCode.ClusterAuthorizationFailed,
  'Only an operator of the cluster may do this.',
);

export interface AccessParts {
  readonly view: Pick<ClusterView, 'tenants'>;
  readonly settings: Pick<Settings, 'super.users'>;
}

/** Says who may do what. It keeps nothing but reads the view, so a change applies to the very next check. */
export class Access {
  private readonly superUsers: ReadonlySet<string>;

  constructor(private readonly parts: AccessParts) {
    this.superUsers = new Set(parts.settings['super.users']);
  }

  /** Whether the caller may change the cluster and its tenants. */
  isOperator(principal: Principal): boolean {
    return this.isSuperUser(principal) || (isAnonymous(principal) && this.parts.view.tenants.size === 1);
  }

  /** Whether nothing within its tenant can be refused to the caller. The data path asks this once for a request. */
  isUnrestricted(principal: Principal): boolean {
    const tenant = this.tenantOf(principal);
    const hasAllRights = isAnonymous(principal)
      ? tenant?.acls.byId.size === 0
      : tenant?.users.get(principal.user)?.value.isAdmin === true;
    return hasAllRights || this.isSuperUser(principal);
  }

  /** The Cluster resource needs no name. */
  allows(principal: Principal, operation: Operation, resourceType: GuardedType, name = CLUSTER_NAME): boolean {
    return (this.operations(principal, resourceType, name) & (1 << OPERATIONS[operation])) !== 0;
  }

  /** Like `allows`, with Kafka's error. The message leaves the name out, which the caller may know only by id. */
  check(principal: Principal, operation: Operation, resourceType: GuardedType, name?: string): Refusal | undefined {
    if (this.allows(principal, operation, resourceType, name)) return undefined;
    const message = `User:${principal.user} is not allowed the operation ${operation} on this ${resourceType} resource.`;
    return new Refusal(DENIAL_CODES[resourceType], message);
  }

  /** For a change to the cluster itself. No ACL can allow one, but an ACL can deny it to ANONYMOUS. */
  checkOperator(principal: Principal, operation: Operation): Refusal | undefined {
    return this.isOperator(principal) ? this.check(principal, operation, 'Cluster') : NOT_AN_OPERATOR;
  }

  /** Whether there is any topic, existing or not, that the caller may write to. */
  allowsSomeWrite(principal: Principal): boolean {
    if (this.isUnrestricted(principal)) return true;
    return this.tenantOf(principal)?.acls.allowsSomewhere(subjectOf(principal), 'Topic', bitsOf('Write')) === true;
  }

  /** Every operation that is allowed, with a bit at Kafka's number for each. */
  operations(principal: Principal, resourceType: GuardedType, name = CLUSTER_NAME): number {
    if (this.isUnrestricted(principal)) return ALL_OPERATIONS;
    return this.tenantOf(principal)?.acls.operations(subjectOf(principal), resourceType, name) ?? 0;
  }

  /** Nobody has rights in a tenant that is being deleted, so nothing new can appear in it. */
  private tenantOf({ tenant: name }: Principal): TenantInfo | undefined {
    const tenant = this.parts.view.tenants.get(name);
    return tenant?.record.value.isDeleting === true ? undefined : tenant;
  }

  private isSuperUser(principal: Principal): boolean {
    const { superUsers } = this;
    const { tenant, user, holdsAdminToken = false } = principal;
    if (holdsAdminToken || superUsers.size === 0) return holdsAdminToken;
    if (superUsers.has(`${tenant}/${user}`)) return true;
    // Any tenant can have a user of the same name. Only one can hold the bare login.
    return (
      superUsers.has(user) &&
      (isAnonymous(principal) || this.parts.view.tenants.logins.get(user)?.value.tenant === tenant)
    );
  }
}

function subjectOf(principal: Principal): Subject {
  return { user: principal.user, host: principal.host, isTrusted: isAnonymous(principal) };
}
