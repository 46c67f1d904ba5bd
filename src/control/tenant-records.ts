// What the metadata store holds about tenants. All of a tenant's records share a prefix, so one operation deletes them.
import type { Credentials } from '../tenancy/credentials.js';

export interface TenantRecord {
  /** Random, so that a tenant that was deleted and created again is not taken for the old one. */
  readonly id: string;
  /** Nobody can log in, and what it owns is being removed. */
  readonly isDeleting?: boolean;
  /** Only the very first user becomes an admin unasked, even if all have been deleted since. */
  readonly hasHadUsers?: boolean;
  /** Of its latest edits, so that whoever made one can recognise it after an unknown outcome. */
  readonly changeIds?: readonly number[];
}

export interface UserRecord {
  /** Random, like a tenant's. */
  readonly id: string;
  /** May do everything within the tenant. */
  readonly isAdmin: boolean;
  /** May also log in without naming the tenant. */
  readonly isBare: boolean;
  readonly credentials: Credentials;
}

/** Keeps the tenant's replicas on the nodes of that pool. Without one they are on the shared nodes. */
export interface PoolRecord {
  readonly pool: string;
}

/** Keeps a bare name unique in the cluster. It is written and deleted together with its user. */
export interface LoginRecord {
  readonly tenant: string;
}

/** A tenant's name holds no slash. A user's name comes last, because a certificate's can hold anything. */
export const tenantKeys = {
  allOf: (tenant: string): string => `tenants/${tenant}/`,
  tenant: (tenant: string): string => `tenants/${tenant}/tenant`,
  user: (tenant: string, user: string): string => `tenants/${tenant}/users/${user}`,
  /** The id is a hash of the ACL, which is the record. */
  acl: (tenant: string, id: string): string => `tenants/${tenant}/acls/${id}`,
  pool: (tenant: string): string => `tenants/${tenant}/pool`,
  /** Absent for a tenant without any. */
  quotas: (tenant: string): string => `tenants/${tenant}/quotas`,
  mirror: (tenant: string, name: string): string => `tenants/${tenant}/mirrors/${name}`,
  login: (user: string): string => `logins/${user}`,
} as const;
