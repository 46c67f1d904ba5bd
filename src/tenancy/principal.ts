/** The tenant of every client that has not authenticated. */
export const DEFAULT_TENANT = 'default';

/** Owns the broker's internal topics. No credential maps to it, so no client can name them. */
export const SYSTEM_TENANT = '_system';

/** Who is calling. It comes from the connection's credentials, never from a request. */
export interface Principal {
  readonly tenant: string;
  readonly user: string;
}

export const ANONYMOUS: Principal = { tenant: DEFAULT_TENANT, user: 'ANONYMOUS' };
