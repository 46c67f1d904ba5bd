import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import type { ClusterView } from '../control/view.js';
import { ALL_OPERATIONS, bitsOf, CLUSTER_NAME, type Operation, OPERATIONS, type ResourceType } from '../tenancy/acl.js';
import type { Subject } from '../tenancy/acl-table.js';
import { isAnonymous, type Principal } from '../tenancy/principal.js';
import type { PartitionName } from './locator.js';

/** The kinds of resource that some operation asks about. */
export type GuardedType = Extract<ResourceType, 'Topic' | 'Group' | 'Cluster' | 'TransactionalId'>;

const DENIAL_CODES = {
  Topic: ErrorCode.TopicAuthorizationFailed,
  Group: ErrorCode.GroupAuthorizationFailed,
  Cluster: ErrorCode.ClusterAuthorizationFailed,
  TransactionalId: ErrorCode.TransactionalIdAuthorizationFailed,
} as const;

const NOT_AN_OPERATOR = new Refusal(
  ErrorCode.ClusterAuthorizationFailed,
  'Only an operator of the cluster may do this: a login in super.users, or the admin token.',
);

export interface AccessParts {
  readonly view: Pick<ClusterView, 'tenants' | 'topicById'>;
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
      ? tenant?.acls.deniesNothingTo(principal.user) === true
      : tenant?.users.get(principal.user)?.value.isAdmin === true;
    return hasAllRights || this.isSuperUser(principal);
  }

  /** The Cluster resource needs no name. */
  allows(principal: Principal, operation: Operation, resourceType: GuardedType, name = CLUSTER_NAME): boolean {
    return (this.operations(principal, resourceType, name) & (1 << OPERATIONS[operation])) !== 0;
  }

  /** Like `allows`, with Kafka's error. */
  check(principal: Principal, operation: Operation, resourceType: GuardedType, name?: string): Refusal | undefined {
    return this.allows(principal, operation, resourceType, name)
      ? undefined
      : refusalOf(principal, operation, resourceType);
  }

  /** Like `allows`, for the replies that have a code and no message. Undefined if it is allowed. */
  denial(principal: Principal, operation: Operation, resourceType: GuardedType, name?: string): ErrorCode | undefined {
    return this.allows(principal, operation, resourceType, name) ? undefined : DENIAL_CODES[resourceType];
  }

  /** Like `check`, but a right on the Cluster resource does as well. */
  checkEither(
    principal: Principal,
    onCluster: Operation,
    operation: Operation,
    resourceType: GuardedType,
    name?: string,
  ): Refusal | undefined {
    const refusal = this.check(principal, operation, resourceType, name);
    // ANONYMOUS starts with both rights, so if either did, denying it one would forbid nothing.
    if (isAnonymous(principal))
      return (
        refusal ??
        (this.allows(principal, onCluster, 'Cluster')
          ? undefined
          : refusalOf(principal, onCluster, 'Cluster', resourceType))
      );
    return refusal !== undefined && this.allows(principal, onCluster, 'Cluster') ? undefined : refusal;
  }

  /** A name is judged whether or not the topic exists. An id that the tenant does not have is left to be refused as unknown. */
  allowsTopic(
    principal: Principal,
    operation: Operation,
    { topicName, topicId }: Omit<PartitionName, 'index'>,
  ): boolean {
    const name = topicId === ZERO_UUID ? topicName : this.parts.view.topicById(principal.tenant, topicId)?.name;
    return name === undefined || this.allows(principal, operation, 'Topic', name);
  }

  /** Changes whenever the caller's rights may have. */
  revisionOf({ tenant }: Principal): number {
    return this.parts.view.tenants.get(tenant)?.revision ?? -1;
  }

  /** What it takes to judge the caller later, by the tenant's ACLs alone. Null if it is unrestricted. */
  subjectOf(principal: Principal): Subject | null {
    if (this.isUnrestricted(principal)) return null;
    // Callers that differ only in a host that no ACL names are the same subject.
    return { ...subjectOf(principal), host: this.tenantOf(principal)?.acls.namesHosts ? principal.host : undefined };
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

/** The message leaves the name out, because the caller may know only an id. */
function refusalOf({ user }: Principal, operation: Operation, on: GuardedType, codeFor = on): Refusal {
  return new Refusal(
    DENIAL_CODES[codeFor],
    `User:${user} is not allowed the operation ${operation} on this ${on} resource.`,
  );
}

function subjectOf(principal: Principal): Subject {
  return { user: principal.user, host: principal.host, isTrusted: isAnonymous(principal) };
}
