// Kafka's access control entries, by name. Each table gives the numbers that Kafka's protocol uses.

export const RESOURCE_TYPES = {
  Topic: 2,
  Group: 3,
  Cluster: 4,
  TransactionalId: 5,
  DelegationToken: 6,
  User: 7,
} as const;
export const PATTERN_TYPES = { Literal: 3, Prefixed: 4 } as const;
export const PERMISSIONS = { Deny: 2, Allow: 3 } as const;
export const OPERATIONS = {
  All: 2,
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12,
  CreateTokens: 13,
  DescribeTokens: 14,
  TwoPhaseCommit: 15,
} as const;

export type ResourceType = keyof typeof RESOURCE_TYPES;
export type PatternType = keyof typeof PATTERN_TYPES;
export type Permission = keyof typeof PERMISSIONS;
export type Operation = keyof typeof OPERATIONS;

/** As a literal resource name, a host or a user's name, it stands for all. */
export const WILDCARD = '*';
/** The one type of principal that a caller can have. */
export const USER_PREFIX = 'User:';
/** The one resource of type Cluster. It stands for the tenant. */
export const CLUSTER_NAME = 'kafka-cluster';

export interface Acl {
  readonly resourceType: ResourceType;
  readonly resourceName: string;
  readonly patternType: PatternType;
  /** `User:NAME`, without the tenant. */
  readonly principal: string;
  /** An IP address, or a range in CIDR notation. */
  readonly host: string;
  readonly operation: Operation;
  readonly permission: Permission;
}

/** A field that is left out matches anything. Pattern type `Match` finds every ACL that applies to the name. */
export type AclFilter = {
  readonly [Field in keyof Acl]?: (Field extends 'patternType' ? PatternType | 'Match' : Acl[Field]) | undefined;
};

const EXACT_FIELDS = ['resourceType', 'principal', 'host', 'operation', 'permission'] as const;

export function matchesFilter(acl: Acl, filter: AclFilter): boolean {
  for (const field of EXACT_FIELDS) if (filter[field] !== undefined && filter[field] !== acl[field]) return false;
  const { patternType = acl.patternType, resourceName = acl.resourceName } = filter;
  if (patternType !== 'Match') return patternType === acl.patternType && resourceName === acl.resourceName;
  if (acl.patternType === 'Prefixed') return resourceName.startsWith(acl.resourceName);
  return acl.resourceName === resourceName || acl.resourceName === WILDCARD;
}

export function namesOf<Name extends string>(table: Readonly<Record<Name, unknown>>): Name[] {
  return Object.keys(table) as Name[];
}

/** A set of operations, with a bit at the number of each. */
export function bitsOf(...operations: Operation[]): number {
  return operations.reduce((bits, operation) => bits | (1 << OPERATIONS[operation]), 0);
}

export const ALL_OPERATIONS = bitsOf(...namesOf(OPERATIONS));
