import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import { tenantKeys, type UserRecord } from '../control/tenant-records.js';
import { EDIT_OPERATIONS_MAX, type TenantEdit, unknownTenant } from '../control/tenant-writer.js';
import { unknownUser, UserDraft } from '../control/user-draft.js';
import {
  type Credentials,
  ITERATIONS_DEFAULT,
  SALT_SEED_BYTES,
  saltOf,
  SCRAM_MECHANISMS,
  type ScramCredential,
  type ScramMechanism,
} from '../tenancy/credentials.js';
import { checkPassword } from '../tenancy/names.js';
import type { Principal } from '../tenancy/principal.js';
import { deriveCredential } from '../tenancy/scram.js';
import { AdminRefusals } from './admin-refusals.js';
import type { TenantServiceParts } from './tenants.js';
import { checkUserChange } from './user-rules.js';

/** Leaves room for the user and its bare name. */
const ACLS_PER_EDIT = EDIT_OPERATIONS_MAX - 2;

export interface NewUser {
  readonly name: string;
  /** Null for a user who logs in with a certificate or a token. */
  readonly password: string | null;
  readonly admin?: boolean;
  readonly bare?: boolean;
}

/** What is left out stays as it is. */
export type UserChanges = Partial<Pick<NewUser, 'password' | 'admin'>>;

export interface UserSummary {
  readonly tenant: string;
  readonly name: string;
  /** The shortest name that it can log in with. */
  readonly login: string;
  readonly admin: boolean;
  readonly bare: boolean;
  readonly mechanisms: readonly ScramMechanism[];
}

/** The users of the caller's tenant. Nothing that it returns or logs holds a hash. */
export class UserService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: TenantServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  async create(principal: Principal, user: NewUser): Promise<UserSummary | Refusal> {
    const { name, password, admin: isAdmin = false, bare: isBare = false } = user;
    const denial = isBare ? this.parts.access.checkOperator(principal, 'Alter') : undefined;
    const credentials = denial ?? this.checkChange(principal, name) ?? (await this.hash(password));
    if (credentials instanceof Refusal) return this.counted(principal, credentials);
    return this.write(principal, name, 'user created', {}, (draft) =>
      draft.create(name, { isAdmin, isBare, credentials }),
    );
  }

  /** A new password replaces the credentials of every mechanism. */
  async alter(principal: Principal, name: string, { password, admin }: UserChanges): Promise<UserSummary | Refusal> {
    const changesPassword = password !== undefined;
    const credentials = this.checkChange(principal, name) ?? (changesPassword ? await this.hash(password) : undefined);
    if (credentials instanceof Refusal) return this.counted(principal, credentials);
    return this.write(principal, name, 'user altered', { changesPassword }, (draft) =>
      draft.alter(name, { isAdmin: admin, credentials }),
    );
  }

  /** The ACLs that allow it anything go no later than it does, so that no later user of its name finds them. */
  async delete(principal: Principal, name: string): Promise<Refusal | undefined> {
    const { tenantWriter, audit } = this.parts;
    const denial = this.checkChange(principal, name);
    if (denial !== undefined) return this.counted(principal, denial);
    for (;;) {
      const step = await tenantWriter.change(principal.tenant, (tenant) => this.deletionStep(tenant, name));
      if (step instanceof Refusal) return this.counted(principal, step);
      audit.record(principal, step.isLast ? 'user deleted' : "user's ACLs deleted", {
        user: name,
        acls: step.aclCount,
      });
      if (step.isLast) return undefined;
    }
  }

  /** By name. */
  list(principal: Principal): Promise<UserSummary[] | Refusal> {
    return this.read<UserSummary[]>(principal, ({ name: tenant, users }) =>
      Array.from(users, ([name, { value }]) => summarize(tenant, name, value)).sort((a, b) =>
        a.name < b.name ? -1 : 1,
      ),
    );
  }

  show(principal: Principal, name: string): Promise<UserSummary | Refusal> {
    return this.read<UserSummary>(principal, (tenant) => {
      const user = tenant.users.get(name)?.value;
      return user === undefined ? unknownUser(tenant.name, name) : summarize(tenant.name, name, user);
    });
  }

  /** ACLs that deny stay, as a certificate or a token of that name may still log in. */
  private deletionStep(tenant: TenantInfo, name: string): TenantEdit<{ isLast: boolean; aclCount: number }> | Refusal {
    if (!tenant.users.has(name)) return unknownUser(tenant.name, name);
    const grantee = `User:${name}`;
    const deletions = [];
    for (const [id, { principal, permission }] of tenant.acls.byId) {
      if (principal === grantee && permission === 'Allow') deletions.push({ delete: tenantKeys.acl(tenant.name, id) });
      if (deletions.length === ACLS_PER_EDIT) break;
    }
    const draft = this.newDraft(tenant);
    const isLast = deletions.length < ACLS_PER_EDIT;
    if (isLast) draft.remove(name);
    return draft.edit({ isLast, aclCount: deletions.length }, deletions);
  }

  private async write(
    principal: Principal,
    name: string,
    action: string,
    details: object,
    change: (draft: UserDraft) => UserRecord | Refusal,
  ): Promise<UserSummary | Refusal> {
    const record = await this.parts.tenantWriter.change<UserRecord>(principal.tenant, (tenant) => {
      const draft = this.newDraft(tenant);
      const outcome = change(draft);
      return outcome instanceof Refusal ? outcome : draft.edit(outcome);
    });
    if (record instanceof Refusal) return this.counted(principal, record);
    const summary = summarize(principal.tenant, name, record);
    const { admin, bare, mechanisms } = summary;
    this.parts.audit.record(principal, action, { user: name, admin, bare, mechanisms, ...details });
    return summary;
  }

  private async read<Value>(
    principal: Principal,
    query: (tenant: TenantInfo) => Value | Refusal,
  ): Promise<Value | Refusal> {
    const { access, view, syncView } = this.parts;
    const denial = access.check(principal, 'Describe', 'Cluster');
    if (denial !== undefined) return this.counted(principal, denial);
    await syncView();
    const tenant = view.tenants.get(principal.tenant);
    return this.counted(principal, tenant === undefined ? unknownTenant(principal.tenant) : query(tenant));
  }

  private async hash(password: string | null): Promise<Credentials | Refusal> {
    if (password === null) return {};
    const problem = checkPassword(password);
    if (problem !== undefined) return new Refusal(ErrorCode.UnacceptableCredential, problem);
    const credentials: Partial<Record<ScramMechanism, ScramCredential>> = {};
    for (const mechanism of SCRAM_MECHANISMS)
      credentials[mechanism] = await deriveCredential(
        mechanism,
        password,
        saltOf(this.parts.random.bytes(SALT_SEED_BYTES)),
        ITERATIONS_DEFAULT,
      );
    return credentials;
  }

  private checkChange(principal: Principal, user: string): Refusal | undefined {
    return checkUserChange(this.parts.access, principal, { tenant: principal.tenant, user });
  }

  private newDraft(tenant: TenantInfo): UserDraft {
    return new UserDraft(this.parts.view.tenants, tenant, this.parts.random);
  }

  private counted<Outcome>(principal: Principal, outcome: Outcome): Outcome {
    return this.refusals.countIfKnown(this.parts.view, principal, outcome);
  }
}

function summarize(tenant: string, name: string, { isAdmin, isBare, credentials }: UserRecord): UserSummary {
  const mechanisms = SCRAM_MECHANISMS.filter((mechanism) => credentials[mechanism] !== undefined);
  return { tenant, name, login: isBare ? name : `${tenant}/${name}`, admin: isAdmin, bare: isBare, mechanisms };
}
