import type { Socket } from 'node:net';
import { HTTP_CLIENT_ID } from '../coordinator/groups/consumer/http-members.js';
import { Strangers } from '../platform/strangers.js';
import type { CountedConnection } from '../service/connection-survey.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import { addressOf } from './access.js';

export const CONNECTIONS_MAX = 4096;
/** So many connections whose callers are unknown always have room, or one tenant could keep all newcomers out. */
export const STRANGERS_MIN = 128;

export type Caller = Pick<Principal, 'tenant' | 'user'>;

class Connection implements CountedConnection {
  /** Of the latest request to /v1/ that was let in. */
  lastCaller: Caller = { tenant: '', user: '' };
  requestCount = 0;

  constructor(readonly socket: Socket) {}

  get caller(): CountedConnection['caller'] {
    const { tenant, user } = this.lastCaller;
    return { tenant, user, host: addressOf(this.socket, 'remoteAddress'), clientId: HTTP_CLIENT_ID };
  }

  get totals(): CountedConnection['totals'] {
    return [this.requestCount, this.socket.bytesRead, this.socket.bytesWritten];
  }
}

/** The HTTP port's connections, including those in a TLS handshake, which the server's own list lacks. */
export class Connections implements Iterable<CountedConnection> {
  private readonly open = new Map<string, Connection>();
  private readonly strangers = new Strangers<string>();
  /** The others, by the tenant that used them first. */
  private readonly known = new Strangers<string>();
  private readonly drops: CounterFamily;

  constructor(counters: Pick<Metrics, 'counter'>) {
    const help = 'HTTP connections that were closed because too many were open.';
    this.drops = counters.counter('quorate_http_dropped_connections_total', help, []);
  }

  /** One whose caller is unknown gives way to the newcomer, or else the oldest of the tenant that has most. */
  add(socket: Socket): void {
    const key = keyOf(socket);
    this.open.get(key)?.socket.destroy();
    this.forget(key);
    this.open.set(key, new Connection(socket));
    this.strangers.add(key, socket.remoteAddress ?? '', 0);
    socket.once('close', () => this.open.get(key)?.socket === socket && this.forget(key));
    if (this.open.size <= CONNECTIONS_MAX) return;
    const expendable = (this.strangers.size > STRANGERS_MIN ? this.strangers : this.known).mostExpendable()!;
    this.open.get(expendable)!.socket.destroy();
    this.forget(expendable);
    this.drops.cell().value++;
  }

  /** For each request that is let in. That for a payload's link has no caller. */
  welcome(socket: Socket, caller?: Caller): void {
    const key = keyOf(socket);
    const connection = this.open.get(key);
    if (connection === undefined) return;
    if (this.strangers.delete(key)) this.known.add(key, caller?.tenant ?? '', 0);
    connection.requestCount++;
    connection.lastCaller = caller ?? connection.lastCaller;
  }

  [Symbol.iterator](): Iterator<CountedConnection> {
    return this.open.values();
  }

  closeAll(): void {
    for (const { socket } of this.open.values()) socket.destroy();
  }

  private forget(key: string): void {
    this.open.delete(key);
    this.strangers.delete(key);
    this.known.delete(key);
  }
}

/** Under TLS, a request's socket is another object than the one that was accepted. */
function keyOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`;
}
