import type { Acl } from '../tenancy/acl.js';
import { AclTable } from '../tenancy/acl-table.js';
import { DEFAULT_TENANT, isCanaryTenant, poolOfCanaries } from '../tenancy/principal.js';
import type { Quotas } from '../tenancy/quotas/definitions.js';
import type { MirrorRecord } from './mirror-records.js';
import { setOrDelete, type Stored } from './stored.js';
import type { LoginRecord, PoolRecord, TenantRecord, UserRecord } from './tenant-records.js';

/** Tenant `default` exists without a record. */
const UNRECORDED: Stored<TenantRecord> = { value: { id: '' }, revision: 0 };

export class TenantInfo {
  record = UNRECORDED;
  pin: Stored<PoolRecord> | undefined;
  readonly users = new Map<string, Stored<UserRecord>>();
  readonly acls = new AclTable();
  quotas: Quotas | undefined;
  readonly mirrors = new Map<string, Stored<MirrorRecord>>();
  /** Of the last change to any of its records, so that what is derived from them can be cached. */
  revision = 0;

  constructor(readonly name: string) {}
}

/** The part of the view that says who may connect. */
export class TenantDirectory {
  readonly logins = new Map<string, Stored<LoginRecord>>();
  /** Those that are marked for deletion. */
  readonly deleting = new Set<TenantInfo>();
  private readonly byName = new Map([[DEFAULT_TENANT, new TenantInfo(DEFAULT_TENANT)]]);

  get size(): number {
    return this.byName.size;
  }

  /** Includes a tenant that is being deleted. */
  get(name: string): TenantInfo | undefined {
    return this.byName.get(name);
  }

  isDeleting(name: string): boolean {
    return this.byName.get(name)?.record.value.isDeleting === true;
  }

  /** Undefined for a tenant on the shared nodes, as that of the internal topics always is. */
  poolOf(name: string): string | undefined {
    return isCanaryTenant(name) ? poolOfCanaries(name) : this.byName.get(name)?.pin?.value.pool;
  }

  all(): Iterable<TenantInfo> {
    return this.byName.values();
  }

  /** `path` is the key after the tenant's prefix. A tenant's own record comes before its others. */
  apply(name: string, path: readonly string[], value: unknown, revision: number): void {
    const [kind, ...rest] = path;
    if (kind === 'tenant') this.applyTenant(name, value as TenantRecord | undefined, revision);
    const tenant = this.byName.get(name);
    if (tenant === undefined) return;
    if (kind === 'pool') tenant.pin = value === undefined ? undefined : { value: value as PoolRecord, revision };
    tenant.revision = Math.max(tenant.revision, revision);
    if (kind === 'acls') tenant.acls.set(rest.join('/'), value as Acl | undefined);
    if (kind === 'quotas') tenant.quotas = value as Quotas | undefined;
    if (kind === 'mirrors') setOrDelete(tenant.mirrors, rest.join('/'), value as MirrorRecord | undefined, revision);
    if (kind === 'users') setOrDelete(tenant.users, rest.join('/'), value as UserRecord | undefined, revision);
  }

  private applyTenant(name: string, record: TenantRecord | undefined, revision: number): void {
    const known = this.byName.get(name);
    if (known !== undefined) this.deleting.delete(known);
    if (record === undefined) {
      this.byName.delete(name);
      return;
    }
    const tenant = known?.record.value.id === record.id ? known : new TenantInfo(name);
    tenant.record = { value: record, revision };
    this.byName.set(name, tenant);
    if (record.isDeleting) this.deleting.add(tenant);
  }
}
