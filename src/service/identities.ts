// Which user a name stands for, and whether that user is still there.
import type { TenantDirectory, TenantInfo } from '../control/tenant-directory.js';
import type { UserRecord } from '../control/tenant-records.js';
import { checkUserName } from '../tenancy/names.js';

/** One user of one tenant, as they were at a login. Others who later take the same names are not them. */
export class Identity {
  private readonly tenantId: string;
  /** Undefined while a user who has a certificate or a token has no record. */
  record: UserRecord | undefined;
  /** Set for a user who logged in with a password: such a one is gone once the record has no credentials. */
  needsCredentials = false;

  private constructor(
    private readonly tenants: TenantDirectory,
    { name, record, users }: TenantInfo,
    readonly user: string,
    readonly tenant = name,
  ) {
    this.tenantId = record.value.id;
    this.record = users.get(user)?.value;
  }

  /** Needs a live tenant, but no record of the user. */
  static of(tenants: TenantDirectory, tenant: string | undefined, user: string): Identity | undefined {
    const info = tenant === undefined ? undefined : tenants.get(tenant);
    if (info === undefined || info.record.value.isDeleting === true) return undefined;
    return checkUserName(user, false) === undefined ? new Identity(tenants, info, user) : undefined;
  }

  static ofBareName(tenants: TenantDirectory, name: string): Identity | undefined {
    return Identity.of(tenants, tenants.logins.get(name)?.value.tenant, name);
  }

  /** A login is `tenant/user`, or a bare name. */
  static ofLogin(tenants: TenantDirectory, login: string): Identity | undefined {
    const slashAt = login.indexOf('/');
    if (slashAt < 0) return Identity.ofBareName(tenants, login);
    return Identity.of(tenants, login.slice(0, slashAt), login.slice(slashAt + 1));
  }

  /** Catches up with the view. False once the user or the tenant has been removed. */
  refresh(): boolean {
    const now = Identity.of(this.tenants, this.tenant, this.user);
    if (now === undefined || now.tenantId !== this.tenantId) return false;
    if (this.record !== undefined && now.record?.id !== this.record.id) return false;
    this.record = now.record;
    return !this.needsCredentials || Object.keys(this.record?.credentials ?? {}).length > 0;
  }
}
