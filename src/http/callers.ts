// Decides who is calling, in which tenant, and whether that may get as far as a route's handler.
import type { IncomingMessage } from 'node:http';
import type { Access } from '../service/access.js';
import type { Authenticator } from '../service/authentication.js';
import { LoginRefusal } from '../tenancy/login-refusal.js';
import { shown } from '../tenancy/names.js';
import { ANONYMOUS, DEFAULT_TENANT, isAnonymous, operatorIn, type Principal } from '../tenancy/principal.js';
import { addressOf, bearsToken, isOpenToAnonymous, namesThisHost } from './access.js';
import { type LoginParts, Logins } from './logins.js';
import { problem, type Reply } from './reply.js';
import type { Route } from './route.js';

const HOW_TO_LOG_IN =
  'Send "Authorization: Bearer TOKEN" with the value of admin.token or a JWT, or Basic with TENANT/USER and a password.';

export const STARTING_OR_STOPPING = problem(503, 'This node is starting or stopping. Ask another.');

export interface CallerParts extends LoginParts {
  readonly adminToken: string;
  /** Undefined until the node has joined its cluster. */
  readonly authenticator: () => Authenticator | undefined;
}

export class Callers {
  private readonly logins: Logins;
  private lastReached = { localHost: '', isOpen: false };

  constructor(private readonly parts: CallerParts) {
    this.logins = new Logins(parts);
  }

  /** Credentials that are wrong are refused, even where none are needed. */
  async identify(request: IncomingMessage): Promise<Principal | Reply> {
    const { settings, adminToken } = this.parts;
    const host = addressOf(request.socket, 'remoteAddress');
    if (request.headers.authorization === undefined) {
      if (!this.isOpen(addressOf(request.socket, 'localAddress'))) return unauthorized('');
      if (namesThisHost(request, settings)) return { ...ANONYMOUS, host };
      return problem(403, 'Without credentials, Host must be an IP address, an advertised name or in http.host.names.');
    }
    if (bearsToken(request, adminToken)) return operatorIn(DEFAULT_TENANT);
    const authenticator = this.parts.authenticator();
    if (authenticator === undefined) return STARTING_OR_STOPPING;
    const outcome = await this.logins.identify(request, authenticator);
    if (outcome === 'crowded') return problem(429, 'Too many logins from this address are failing or waiting.');
    if (!(outcome instanceof LoginRefusal)) return { tenant: outcome.tenant, user: outcome.user, host };
    if (outcome.isPassing) return problem(503, `The credentials cannot be checked: ${outcome.message}.`);
    return unauthorized(`The credentials were refused${outcome.isConfidential ? '' : `: ${outcome.message}`}. `);
  }

  private isOpen(localHost: string): boolean {
    if (localHost !== this.lastReached.localHost)
      this.lastReached = { localHost, isOpen: isOpenToAnonymous(localHost, this.parts.settings) };
    return this.lastReached.isOpen;
  }
}

/** `inPath` is the route's `:tenant`, and `named` holds what the query and the header say. */
export function admit(
  caller: Principal,
  { callers = 'operators' }: Route,
  inPath: string | undefined,
  named: readonly string[],
  access: Access,
): Principal | Reply {
  if (isAnonymous(caller) && callers !== 'anyone') return unauthorized('');
  const tenant = inPath ?? named[0] ?? caller.tenant;
  if (named.some((other) => other !== tenant)) return problem(400, 'The request names more than one tenant.');
  if (caller.holdsAdminToken) {
    // The routes below /v1/tenants say so themselves, after asking the store.
    const isKnown = inPath !== undefined || named.length === 0 || access.revisionOf(operatorIn(tenant)) >= 0;
    return isKnown ? operatorIn(tenant) : problem(404, `There is no tenant ${shown(tenant)}.`);
  }
  if (callers === 'operators' && !access.isOperator(caller))
    return problem(403, 'Only an operator of the cluster may do this.');
  // An operator's routes set a tenant's limits from outside, and take the tenant from the path.
  if (tenant === caller.tenant || (callers === 'operators' && named.length === 0)) return caller;
  return problem(403, 'Only the admin token can act in another tenant than its own.');
}

function unauthorized(cause: string): Reply {
  return problem(401, cause + HOW_TO_LOG_IN, { 'www-authenticate': 'Bearer, Basic realm="quorate", charset="UTF-8"' });
}
