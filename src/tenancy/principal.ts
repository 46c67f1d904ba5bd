/** The tenant of every client that has not authenticated. */
export const DEFAULT_TENANT = 'default';

/** Owns the broker's internal topics. No credential maps to it, so no client can name them. */
export const SYSTEM_TENANT = '_system';

const CANARY_TENANT = '_canary';

/** Owns the topics and groups of the canaries on a pool's nodes, or on the shared ones. No credential maps to it. */
export function canaryTenantOf(pool: string | undefined): string {
  return pool === undefined ? CANARY_TENANT : `${CANARY_TENANT}.${pool}`;
}

export function isCanaryTenant(tenant: string): boolean {
  return tenant.startsWith(CANARY_TENANT);
}

export function poolOfCanaries(tenant: string): string | undefined {
  return tenant.slice(CANARY_TENANT.length + 1) || undefined;
}

/** Who is calling. It comes from the connection's credentials, never from a request. */
export interface Principal {
  readonly tenant: string;
  readonly user: string;
  /** The IP address that it connects from, which ACLs can name. */
  readonly host?: string;
  /** Over HTTP, the address that it called, such as `http://host:9644`. It is only for the URLs that it is given. */
  readonly origin?: string;
  /** A flag rather than a name, so that no credential can lead to it. */
  readonly holdsAdminToken?: true;
}

export const ANONYMOUS: Principal = { tenant: DEFAULT_TENANT, user: 'ANONYMOUS' };

/** Each connection has a principal of its own, so they cannot be compared by identity. */
export function isAnonymous({ tenant, user }: Principal): boolean {
  return user === ANONYMOUS.user && tenant === DEFAULT_TENANT;
}

/** Stands for the holder of the admin token in the audit log, so no user may have it. */
export const OPERATOR_NAME = 'OPERATOR';

/** The holder of the admin token, acting within a tenant. */
export function operatorIn(tenant: string): Principal {
  return { tenant, user: OPERATOR_NAME, holdsAdminToken: true };
}
