import type { Listener as ListenerSetting, Settings } from '../config/settings.js';
import { ChurnSet } from '../platform/churn.js';
import type { Clock, Timer } from '../platform/clock.js';
import type { Address, Link, LinkHandler, Listener, Network } from '../platform/network.js';
import type { Authenticator } from '../service/authentication.js';
import type { Services } from '../service/services.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import { Connection, type ConnectionHost } from './connection.js';
import { Gatekeeper } from './gatekeeper.js';
import { exchangeWithin } from './inner-client.js';

const SWEEP_MS = 1000;
/** A client that takes none of its replies for this long loses its connection, and we get the memory back. */
const UNREAD_REPLY_MS_MAX = 60_000;
/** For what a client sent with acks=0 before it left. */
const LINGER_MS_MAX = 10_000;
const WARNINGS_PER_SWEEP_MAX = 10;

export interface FrontDoorParts {
  readonly network: Network;
  /** By scheme. Needed if a listener uses TLS. */
  readonly tlsNetworks?: Readonly<Record<'ssl' | 'sasl_ssl', Network>> | undefined;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/** The Kafka listeners and their connections. */
export class FrontDoor {
  readonly gatekeeper: Gatekeeper;
  private readonly listeners: Listener[] = [];
  readonly connections = new ChurnSet<Connection>();
  private readonly drops: CounterFamily;
  private readonly timer: Timer;
  private services: Services | undefined;
  private isCutOff = (): boolean => false;
  private flushes: Connection[] = [];
  private warningCount = 0;

  constructor(private readonly parts: FrontDoorParts) {
    const { metrics, clock } = parts;
    metrics.gauge('quorate_connections', 'Open Kafka connections.', [], (emit) => emit(this.connections.size));
    this.drops = metrics.counter(
      'quorate_dropped_connections_total',
      'Kafka connections that this node closed: `bad_request`, `too_many`, `quota`, `not_reading`, `idle`, `abandoned`, `cut_off`, `login_timeout`, `crowded_out`, `session_expired` or `user_removed`.',
      ['tenant', 'reason'],
    );
    this.gatekeeper = new Gatekeeper(parts, {
      drop: (connection, reason, detail) => this.drop(connection, reason, detail),
      warn: (fields, message) => this.warn(fields, message),
    });
    this.timer = clock.every(SWEEP_MS, () => this.sweep());
  }

  /** Returns the address that was bound. Clients can connect, but get no answer before `open`. */
  async listen(address: ListenerSetting): Promise<Address> {
    const { scheme } = address;
    const network = scheme === 'ssl' || scheme === 'sasl_ssl' ? this.parts.tlsNetworks![scheme] : this.parts.network;
    const host = this.hostFor(this.listeners.length);
    const listener = await network.listen(address, (link) => this.accept(link, host, address));
    this.listeners.push(listener);
    return listener.address;
  }

  open(services: Services, authenticator: Authenticator, isCutOff: () => boolean): void {
    this.isCutOff = isCutOff;
    this.services = services;
    this.gatekeeper.open(authenticator);
    for (const { link } of this.connections) link.resume();
  }

  /** Answers a request of the cluster's own as if it had come to the first listener. */
  exchange(principal: Principal, request: Buffer, timeoutMs: number): Promise<Buffer | undefined> {
    return exchangeWithin(this.hostFor(0), principal, request, timeoutMs);
  }

  async close(): Promise<void> {
    this.timer.cancel();
    this.flushAll();
    this.services = undefined;
    await Promise.all(this.listeners.map((listener) => listener.close()));
  }

  private hostFor(listenerIndex: number): ConnectionHost {
    return {
      listenerIndex,
      clock: this.parts.clock,
      logger: this.parts.logger,
      services: () => this.services,
      turnsAway: (connection) => {
        if (this.isCutOff()) this.drop(connection, 'cut_off', undefined);
        return this.isCutOff();
      },
      flushSoon: (connection) => this.flushSoon(connection),
      refused: (connection, detail) => this.drop(connection, 'bad_request', detail),
      overQuota: (connection, message) => this.drop(connection, 'quota', message),
      drop: (connection, reason, detail) => this.drop(connection, reason, detail),
      closed: (connection) => {
        this.connections.delete(connection);
        if (connection.login !== undefined) this.gatekeeper.forget(connection.login);
      },
    };
  }

  private accept(link: Link, host: ConnectionHost, listener: ListenerSetting): LinkHandler {
    const { settings } = this.parts;
    const connection = new Connection(link, host);
    link.frameBytesMax = settings['socket.request.max.bytes'];
    if (listener.scheme !== 'plaintext') this.gatekeeper.challenge(connection, listener);
    this.connections.add(connection);
    if (this.connections.size > settings['max.connections']) this.shed(connection);
    return connection;
  }

  /** A connection that has not logged in gives way to the newcomer, or strangers could keep everybody out. */
  private shed(newcomer: Connection): void {
    const stranger = this.gatekeeper.evictStranger(newcomer);
    this.connections.delete(stranger ?? newcomer);
    if (stranger !== undefined) return;
    this.drop(newcomer, 'too_many', `max.connections is ${this.parts.settings['max.connections']}`);
  }

  private flushSoon(connection: Connection): void {
    if (connection.flushIsDue) return;
    connection.flushIsDue = true;
    if (this.flushes.push(connection) === 1) this.parts.clock.defer(this.flushAll);
  }

  private readonly flushAll = (): void => {
    const due = this.flushes;
    this.flushes = [];
    for (const connection of due) {
      connection.flushIsDue = false;
      connection.flush();
    }
  };

  private sweep(): void {
    const idleMsMax = this.parts.settings['connections.max.idle.ms'];
    this.warningCount = 0;
    this.gatekeeper.sweep();
    for (const connection of this.connections) {
      connection.quietMs += SWEEP_MS;
      connection.seat.quotas?.review();
      if (connection.lingeringMs !== undefined && (connection.lingeringMs += SWEEP_MS) > LINGER_MS_MAX) {
        this.drop(
          connection,
          'abandoned',
          `produces with acks=0 still waited ${LINGER_MS_MAX} ms after the client left`,
        );
      } else if (connection.link.backlogBytes > 0 && connection.quietMs > UNREAD_REPLY_MS_MAX) {
        this.drop(connection, 'not_reading', `no reply was read for ${UNREAD_REPLY_MS_MAX} ms`);
      } else if (connection.awaitsClient && idleMsMax >= 0 && connection.quietMs > idleMsMax) {
        this.drop(connection, 'idle', undefined);
      }
    }
  }

  private drop({ link, principal, login }: Connection, reason: string, detail: string | undefined): void {
    const tenant = login?.isStranger === true ? '' : principal.tenant;
    this.drops.cell(tenant, reason).value++;
    if (detail !== undefined)
      this.warn({ tenant, host: link.remoteHost, reason: detail }, 'closed a client connection');
    link.close(reason);
  }

  private warn(fields: object, message: string): void {
    if (this.warningCount++ < WARNINGS_PER_SWEEP_MAX) this.parts.logger.warn(fields, message);
  }
}
