import type { Settings } from '../config/settings.js';
import type { Clock, Timer } from '../platform/clock.js';
import type { Address, Link, LinkHandler, Listener, Network } from '../platform/network.js';
import type { Services } from '../service/services.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import { Connection, type ConnectionHost } from './connection.js';

const SWEEP_MS = 1000;
/** A client that takes none of its replies for this long loses its connection, and we get the memory back. */
const UNREAD_REPLY_MS_MAX = 60_000;
const WARNINGS_PER_SWEEP_MAX = 10;

export interface FrontDoorParts {
  readonly network: Network;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/** The Kafka listeners and their connections. */
export class FrontDoor {
  private readonly listeners: Listener[] = [];
  private readonly connections = new Set<Connection>();
  private readonly drops: CounterFamily;
  private readonly timer: Timer;
  private services: Services | undefined;
  private isCutOff = (): boolean => false;
  private flushes: Connection[] = [];
  private warningCount = 0;

  constructor(private readonly parts: FrontDoorParts) {
    const { metrics, clock } = parts;
    metrics.gauge('quorate_connections', 'Open Kafka connections.', [], (emit) => emit(this.connections.size));
    this.drops = metrics.counter('quorate_dropped_connections_total', 'Kafka connections that this node closed.', [
      'tenant',
      'reason',
    ]);
    this.timer = clock.every(SWEEP_MS, () => this.sweep());
  }

  /** Returns the address that was bound. Clients can connect, but get no answer before `open`. */
  async listen(address: Address): Promise<Address> {
    const host = this.hostFor(this.listeners.length);
    const listener = await this.parts.network.listen(address, (link) => this.accept(link, host));
    this.listeners.push(listener);
    return listener.address;
  }

  open(services: Services, isCutOff: () => boolean): void {
    this.isCutOff = isCutOff;
    this.services = services;
    for (const { link } of this.connections) link.resume();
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
      logger: this.parts.logger,
      services: () => this.services,
      turnsAway: (connection) => {
        if (this.isCutOff()) this.drop(connection, 'cut_off', undefined);
        return this.isCutOff();
      },
      flushSoon: (connection) => this.flushSoon(connection),
      refused: (connection, detail) => this.drop(connection, 'bad_request', detail),
      closed: (connection) => this.connections.delete(connection),
    };
  }

  private accept(link: Link, host: ConnectionHost): LinkHandler {
    const { settings } = this.parts;
    const connection = new Connection(link, host);
    link.frameBytesMax = settings['socket.request.max.bytes'];
    if (this.connections.size < settings['max.connections']) this.connections.add(connection);
    else this.drop(connection, 'too_many', `max.connections is ${settings['max.connections']}`);
    return connection;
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
    for (const connection of this.connections) {
      connection.quietMs += SWEEP_MS;
      if (connection.link.backlogBytes > 0 && connection.quietMs > UNREAD_REPLY_MS_MAX) {
        this.drop(connection, 'not_reading', `no reply was read for ${UNREAD_REPLY_MS_MAX} ms`);
      } else if (connection.awaitsClient && idleMsMax >= 0 && connection.quietMs > idleMsMax) {
        this.drop(connection, 'idle', undefined);
      }
    }
  }

  private drop({ link, principal }: Connection, reason: string, detail: string | undefined): void {
    this.drops.cell(principal.tenant, reason).value++;
    if (detail !== undefined && this.warningCount++ < WARNINGS_PER_SWEEP_MAX) {
      this.parts.logger.warn({ host: link.remoteHost, reason: detail }, 'closed a client connection');
    }
    link.close(reason);
  }
}
