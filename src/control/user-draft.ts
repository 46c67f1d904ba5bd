import { ErrorCode } from '../../wire/errors.js';
import { type Random, randomUuid } from '../platform/random.js';
import { checkUserName, shown } from '../tenancy/names.js';
import { Refusal } from './refusal.js';
import type { StoreOperation } from './store/store.js';
import type { TenantDirectory, TenantInfo } from './tenant-directory.js';
import { type LoginRecord, tenantKeys, type UserRecord } from './tenant-records.js';
import { EDIT_OPERATIONS_MAX, type TenantEdit } from './tenant-writer.js';

export const USERS_PER_TENANT_MAX = 10_000;
/** Each takes an operation for itself and one for its bare name. */
export const USERS_PER_DRAFT_MAX = EDIT_OPERATIONS_MAX / 2;

/** Changes to distinct users of one tenant, gathered into one edit. It keeps users and their bare names in step. */
export class UserDraft {
  private readonly apply: StoreOperation[] = [];
  private readonly expect: { key: string; revision: number }[] = [];
  private addedCount = 0;

  constructor(
    private readonly directory: TenantDirectory,
    private readonly tenant: TenantInfo,
    private readonly random: Random,
  ) {}

  /** The first user that a tenant ever has is an admin, whatever was asked. */
  create(name: string, wanted: Omit<UserRecord, 'id'>): UserRecord | Refusal {
    const { tenant } = this;
    const refusal = checkName(name, wanted) ?? this.checkRoom(name, wanted.isBare);
    if (refusal !== undefined) return refusal;
    const isFirst = this.addedCount++ === 0 && !tenant.record.value.hasHadUsers;
    const record: UserRecord = { ...wanted, id: randomUuid(this.random), isAdmin: wanted.isAdmin || isFirst };
    if (record.isBare) {
      const login: LoginRecord = { tenant: tenant.name };
      this.expect.push({ key: tenantKeys.login(name), revision: 0 });
      this.apply.push({ put: tenantKeys.login(name), value: JSON.stringify(login) });
    }
    return this.put(name, record);
  }

  alter(name: string, changes: Partial<Pick<UserRecord, 'isAdmin' | 'credentials'>>): UserRecord | Refusal {
    const before = this.tenant.users.get(name)?.value;
    if (before === undefined) return unknownUser(this.tenant.name, name);
    const { isAdmin = before.isAdmin, credentials = before.credentials } = changes;
    const record = { ...before, isAdmin, credentials };
    return checkName(name, record) ?? this.put(name, record);
  }

  remove(name: string): void {
    this.apply.push({ delete: tenantKeys.user(this.tenant.name, name) });
    if (this.tenant.users.get(name)?.value.isBare) this.apply.push({ delete: tenantKeys.login(name) });
  }

  edit<Outcome>(outcome: Outcome, alsoApply: readonly StoreOperation[] = []): TenantEdit<Outcome> {
    const record = this.addedCount > 0 ? { hasHadUsers: true } : undefined;
    return { outcome, expect: this.expect, apply: [...this.apply, ...alsoApply], record };
  }

  private checkRoom(name: string, isBare: boolean): Refusal | undefined {
    const { tenant } = this;
    if (tenant.users.has(name))
      return new Refusal(ErrorCode.DuplicateResource, `Tenant "${tenant.name}" already has a user ${shown(name)}.`);
    const holder = isBare ? this.directory.logins.get(name)?.value.tenant : undefined;
    if (holder !== undefined)
      return new Refusal(ErrorCode.DuplicateResource, `The bare name is taken by ${shown(`${holder}/${name}`)}.`);
    if (tenant.users.size + this.addedCount < USERS_PER_TENANT_MAX) return undefined;
    return new Refusal(ErrorCode.PolicyViolation, `A tenant can have at most ${USERS_PER_TENANT_MAX} users.`);
  }

  private put(name: string, record: UserRecord): UserRecord {
    this.apply.push({ put: tenantKeys.user(this.tenant.name, name), value: JSON.stringify(record) });
    return record;
  }
}

function checkName(name: string, { isBare, credentials }: Omit<UserRecord, 'id'>): Refusal | undefined {
  const problem = checkUserName(name, isBare || Object.keys(credentials).length > 0);
  return problem === undefined ? undefined : new Refusal(ErrorCode.UnacceptableCredential, problem);
}

export function unknownUser(tenant: string, name: string): Refusal {
  return new Refusal(ErrorCode.ResourceNotFound, `Tenant "${tenant}" has no user ${shown(name)}.`);
}
