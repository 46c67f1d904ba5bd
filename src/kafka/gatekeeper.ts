import type { Listener } from '../config/address.js';
import type { Settings } from '../config/settings.js';
import { ChurnMap } from '../platform/churn.js';
import type { Clock } from '../platform/clock.js';
import { Strangers } from '../platform/strangers.js';
import type { Authenticator } from '../service/authentication.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { LoginRefusal } from '../tenancy/login-refusal.js';
import type { Connection } from './connection.js';
import { Login, type LoginHost } from './login.js';

export interface GatekeeperParts {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

export interface Door {
  drop(connection: Connection, reason: string, detail: string | undefined): void;
  /** Logs at a bounded rate. */
  warn(fields: object, message: string): void;
}

/** Watches over the connections that must log in: bounds those that have not, and ends those whose user is gone. */
export class Gatekeeper {
  private readonly connections = new ChurnMap<Login, Connection>();
  private readonly strangers = new Strangers<Login>();
  private readonly successes: CounterFamily;
  private readonly renewals: CounterFamily;
  private readonly failures: CounterFamily;
  private readonly host: LoginHost;
  private authenticator: Authenticator | undefined;

  constructor(
    private readonly parts: GatekeeperParts,
    private readonly door: Door,
  ) {
    const { settings, clock, metrics, logger } = parts;
    const labels = ['tenant', 'mechanism'];
    this.successes = metrics.counter(
      'quorate_logins_total',
      "Connections that logged in. A certificate's mechanism is `TLS`.",
      labels,
    );
    this.renewals = metrics.counter('quorate_reauthentications_total', 'Logins on a connection that had one.', labels);
    this.failures = metrics.counter(
      'quorate_failed_logins_total',
      'Logins that failed: `tls_handshake`, `unknown_mechanism`, `out_of_order`, `malformed`, `unknown_user`, `wrong_password`, `bad_token`, `no_token_keys`, `changed_identity` or `lease_expired`. `tenant` is empty where the user is unknown.',
      [...labels, 'reason'],
    );
    metrics.gauge('quorate_unauthenticated_connections', 'Kafka connections that have yet to log in.', [], (emit) =>
      emit(this.strangers.size),
    );
    this.host = {
      settings,
      clock,
      authenticator: () => this.authenticator,
      succeeded: (login) => this.succeeded(login),
      refused: (login, refusal) => this.refused(login, refusal),
      expired: (login) => this.drop(login, 'session_expired', 'the client did not log in again in time'),
      broke({ link }, error) {
        logger.error({ err: error }, 'a login could not be checked');
        link.close('a login could not be checked');
      },
    };
  }

  open(authenticator: Authenticator): void {
    this.authenticator = authenticator;
    for (const login of this.connections.keys()) login.admitCertificate();
  }

  /** Makes a new connection log in. */
  challenge(connection: Connection, listener: Listener): void {
    const { settings, clock } = this.parts;
    const { link } = connection;
    const login = (connection.login = new Login(link, listener, this.host));
    this.connections.set(login, connection);
    this.strangers.add(login, link.remoteHost, clock.monotonicMs());
    if (this.strangers.size > settings['max.unauthenticated.connections']) this.evictStranger(connection);
  }

  /** Closes one connection that has not logged in, if there is any but the newcomer, and returns it. */
  evictStranger(newcomer: Connection): Connection | undefined {
    const login = this.strangers.mostExpendable();
    if (login === undefined || login === newcomer.login) return undefined;
    const connection = this.connections.get(login);
    this.drop(login, 'crowded_out', 'too many connections have not logged in');
    return connection;
  }

  forget(login: Login): void {
    this.connections.delete(login);
    this.strangers.delete(login);
    login.closed();
  }

  sweep(): void {
    const timeoutMs = this.parts.settings['connections.max.login.ms'];
    const nowMs = this.parts.clock.monotonicMs();
    for (const login of this.strangers.arrivedBefore(nowMs - timeoutMs)) {
      // Health checks connect and say nothing, so this is counted but not logged.
      this.drop(login, 'login_timeout', undefined);
    }
    for (const login of this.connections.keys()) login.review(nowMs);
  }

  tenantsChanged(tenants: ReadonlySet<string>): void {
    if (tenants.size === 0) return;
    for (const login of this.connections.keys()) {
      const { identity } = login;
      if (identity === undefined || !tenants.has(identity.tenant) || identity.refresh()) continue;
      this.drop(login, 'user_removed', `${identity.tenant}/${identity.user} has been removed`);
    }
  }

  private succeeded(login: Login): void {
    const { identity, link, mechanism } = login;
    const connection = this.connections.get(login);
    if (connection === undefined) return;
    const isFirst = this.strangers.delete(login);
    if (identity !== undefined) (isFirst ? this.successes : this.renewals).cell(identity.tenant, mechanism!).value++;
    if (isFirst && identity !== undefined) {
      connection.principal = { tenant: identity.tenant, user: identity.user, host: link.remoteHost };
    }
  }

  private refused({ identity, link, mechanism }: Login, { tenant, reason, message }: LoginRefusal): void {
    const known = identity?.tenant ?? tenant;
    this.failures.cell(known, mechanism ?? '', reason).value++;
    this.door.warn({ host: link.remoteHost, tenant: known, mechanism, reason: message }, 'refused a login');
  }

  private drop(login: Login, reason: string, detail: string | undefined): void {
    const connection = this.connections.get(login);
    if (connection !== undefined) this.door.drop(connection, reason, detail);
    // At once, since the link says that it has closed only in a later turn.
    this.forget(login);
  }
}
