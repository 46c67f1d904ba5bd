import { ErrorCode } from '../../wire/errors.js';
import { UNCONFIRMED } from '../control/compare-and-swap.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import type { UserRecord } from '../control/tenant-records.js';
import { UserDraft, USERS_PER_DRAFT_MAX } from '../control/user-draft.js';
import { addToList } from '../platform/lists.js';
import { type Credentials, SCRAM_MECHANISMS, type ScramMechanism } from '../tenancy/credentials.js';
import { shown } from '../tenancy/names.js';
import type { Principal } from '../tenancy/principal.js';
import { credentialFromSalted } from '../tenancy/scram.js';
import { AdminRefusals, RESOURCES_PER_REQUEST_MAX, TOO_MANY_RESOURCES } from './admin-refusals.js';
import { distinct } from './bulk-requests.js';
import type { TenantServiceParts } from './tenants.js';
import { checkUserChange, ITERATIONS } from './user-rules.js';

const SALT_BYTES_MAX = 256;

const REPEATED = new Refusal(ErrorCode.DuplicateResource, 'A request can name a user only once.');
const UNKNOWN_MECHANISM = new Refusal(
  ErrorCode.UnsupportedSaslMechanism,
  `The mechanisms are ${SCRAM_MECHANISMS.join(' and ')}.`,
);

export interface SaltedPassword {
  readonly iterations: number;
  readonly salt: Uint8Array;
  readonly saltedPassword: Uint8Array;
}

export interface CredentialChange {
  /** `user` or `tenant/user`. */
  readonly name: string;
  /** Undefined if the client named one that does not exist. */
  readonly mechanism: ScramMechanism | undefined;
  /** Null deletes the credential. */
  readonly secret: SaltedPassword | null;
}

export interface CredentialDescription {
  readonly mechanism: ScramMechanism;
  readonly iterations: number;
}

interface CheckedChange extends CredentialChange {
  readonly mechanism: ScramMechanism;
  readonly user: string;
  /** If the user has to be created. */
  readonly isBare: boolean;
}

/** Users as Kafka's tools see them: a user exists for as long as it has a SCRAM credential. */
export class ScramCredentialService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: TenantServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** One answer for each distinct name. With no names, one for each user of the caller's tenant. */
  async describe(
    principal: Principal,
    names: readonly string[],
  ): Promise<{ name: string; outcome: CredentialDescription[] | Refusal }[] | Refusal> {
    const { access, view, syncView } = this.parts;
    const refusal =
      names.length > RESOURCES_PER_REQUEST_MAX ? TOO_MANY_RESOURCES : access.check(principal, 'Describe', 'Cluster');
    if (refusal !== undefined) return this.refusals.count(principal, refusal);
    await syncView();
    if (names.length === 0) {
      const users = view.tenants.get(principal.tenant)?.users ?? [];
      return [...users]
        .map(([name, { value }]) => ({ name, outcome: describeUser(value) }))
        .filter(({ outcome }) => outcome.length > 0);
    }
    const lookUp = (name: string): CredentialDescription[] | Refusal => {
      const { tenant, user } = targetOf(principal, name);
      const denial = tenant === principal.tenant ? undefined : access.checkOperator(principal, 'Describe');
      const found = describeUser(view.tenants.get(tenant)?.users.get(user)?.value);
      return denial ?? (found.length > 0 ? found : noCredential(name));
    };
    return distinct(names, (name) => name).map(({ item: name, repeated }) => ({
      name,
      outcome: this.refusals.count(principal, repeated ? REPEATED : lookUp(name)),
    }));
  }

  /** One answer for each distinct name. */
  async alter(
    principal: Principal,
    changes: readonly CredentialChange[],
  ): Promise<{ name: string; refusal: Refusal | undefined }[]> {
    const refusals = new Map<string, Refusal | undefined>();
    const byTenant = new Map<string, CheckedChange[]>();
    const wanted = distinct(changes, ({ name }) => name);
    const names = new Set(wanted.map(({ item }) => item.name));
    for (const { item, repeated } of wanted) {
      const { tenant, user } = targetOf(principal, item.name);
      // A user of the caller's own tenant has two names.
      const isRepeated = repeated || (tenant === principal.tenant && names.has(user) && names.has(`${tenant}/${user}`));
      const checked =
        wanted.length > RESOURCES_PER_REQUEST_MAX ? TOO_MANY_RESOURCES : this.check(principal, item, isRepeated);
      if (checked instanceof Refusal) refusals.set(item.name, checked);
      else addToList(byTenant, tenant, checked);
    }
    let isStoreAway = false;
    for (const [tenant, all] of byTenant) {
      for (let start = 0; start < all.length; start += USERS_PER_DRAFT_MAX) {
        const some = all.slice(start, start + USERS_PER_DRAFT_MAX);
        const outcomes: (Refusal | undefined)[] | Refusal = isStoreAway
          ? UNCONFIRMED
          : await this.commit(principal, tenant, some);
        isStoreAway = outcomes === UNCONFIRMED;
        for (const [at, { name }] of some.entries())
          refusals.set(name, outcomes instanceof Refusal ? outcomes : outcomes[at]);
      }
    }
    return Array.from(names, (name) => ({ name, refusal: this.refusals.count(principal, refusals.get(name)) }));
  }

  private check(principal: Principal, change: CredentialChange, isRepeated: boolean): CheckedChange | Refusal {
    const { access } = this.parts;
    const { name, mechanism, secret } = change;
    const target = targetOf(principal, name);
    const denial = checkUserChange(access, principal, target);
    if (denial !== undefined) return denial;
    if (name === '') return unacceptable("A user's name cannot be empty.");
    if (mechanism === undefined) return UNKNOWN_MECHANISM;
    const isBare = name === target.user && access.isOperator(principal);
    const refusal = (secret === null ? undefined : checkSecret(secret)) ?? (isRepeated ? REPEATED : undefined);
    return refusal ?? { ...change, mechanism, user: target.user, isBare };
  }

  private async commit(
    principal: Principal,
    tenantName: string,
    changes: readonly CheckedChange[],
  ): Promise<(Refusal | undefined)[] | Refusal> {
    const { view, random, tenantWriter, audit } = this.parts;
    const outcomes = await tenantWriter.change<(string | Refusal)[]>(tenantName, (tenant) => {
      const draft = new UserDraft(view.tenants, tenant, random);
      return draft.edit(changes.map((change) => draftChange(draft, tenant, change)));
    });
    if (outcomes instanceof Refusal) return outcomes;
    return outcomes.map((action, at) => {
      if (action instanceof Refusal) return action;
      const { user, mechanism } = changes[at]!;
      audit.record(principal, action, { tenant: tenantName, user, mechanism });
      return undefined;
    });
  }
}

/** Gives the action for the audit log. */
function draftChange(draft: UserDraft, tenant: TenantInfo, change: CheckedChange): string | Refusal {
  const { name, user, mechanism, secret, isBare } = change;
  const before = tenant.users.get(user)?.value.credentials;
  const { [mechanism]: replaced, ...others }: Credentials = before ?? {};
  const unlessRefused = (outcome: UserRecord | Refusal, action: string) =>
    outcome instanceof Refusal ? outcome : action;
  if (secret !== null) {
    const credentials = {
      ...others,
      [mechanism]: credentialFromSalted(mechanism, secret.saltedPassword, secret.salt, secret.iterations),
    };
    return before === undefined
      ? unlessRefused(draft.create(user, { isAdmin: false, isBare, credentials }), 'user created')
      : unlessRefused(draft.alter(user, { credentials }), 'credential set');
  }
  if (replaced === undefined) return noCredential(name);
  if (Object.keys(others).length > 0)
    return unlessRefused(draft.alter(user, { credentials: others }), 'credential deleted');
  draft.remove(user);
  return 'user deleted';
}

function targetOf(caller: Principal, name: string): Principal {
  const at = name.indexOf('/');
  return at === -1 ? { tenant: caller.tenant, user: name } : { tenant: name.slice(0, at), user: name.slice(at + 1) };
}

function checkSecret({ iterations, salt }: SaltedPassword): Refusal | undefined {
  if (iterations < ITERATIONS.min || iterations > ITERATIONS.max)
    return unacceptable(`A credential takes ${ITERATIONS.min} to ${ITERATIONS.max} iterations.`);
  return salt.length > SALT_BYTES_MAX ? unacceptable(`A salt can take at most ${SALT_BYTES_MAX} bytes.`) : undefined;
}

function describeUser(user: UserRecord | undefined): CredentialDescription[] {
  return SCRAM_MECHANISMS.flatMap((mechanism) => {
    const credential = user?.credentials[mechanism];
    return credential === undefined ? [] : { mechanism, iterations: credential.iterations };
  });
}

function unacceptable(message: string): Refusal {
  return new Refusal(ErrorCode.UnacceptableCredential, message);
}

function noCredential(name: string): Refusal {
  return new Refusal(ErrorCode.ResourceNotFound, `There is no such credential for ${shown(name)}.`);
}
