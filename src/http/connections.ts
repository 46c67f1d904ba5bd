import type { Socket } from 'node:net';
import { Strangers } from '../platform/strangers.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';

export const CONNECTIONS_MAX = 4096;

/** The HTTP port's connections, including those in a TLS handshake, which the server's own list lacks. */
export class Connections {
  private readonly sockets = new Map<string, Socket>();
  private readonly strangers = new Strangers<string>();
  private readonly drops: CounterFamily;

  constructor(counters: Pick<Metrics, 'counter'>) {
    const help = 'HTTP connections that were closed because too many were open.';
    this.drops = counters.counter('quorate_http_dropped_connections_total', help, []);
  }

  /** One whose caller is unknown gives way to the newcomer, or strangers could keep everybody out. */
  add(socket: Socket): void {
    const key = keyOf(socket);
    this.sockets.get(key)?.destroy();
    this.forget(key);
    this.sockets.set(key, socket);
    this.strangers.add(key, socket.remoteAddress ?? '', 0);
    socket.once('close', () => this.sockets.get(key) === socket && this.forget(key));
    if (this.sockets.size <= CONNECTIONS_MAX) return;
    const expendable = this.strangers.mostExpendable()!;
    this.sockets.get(expendable)!.destroy();
    this.forget(expendable);
    this.drops.cell().value++;
  }

  welcome(socket: Socket): void {
    if (this.strangers.size > 0) this.strangers.delete(keyOf(socket));
  }

  closeAll(): void {
    for (const socket of this.sockets.values()) socket.destroy();
  }

  private forget(key: string): void {
    this.sockets.delete(key);
    this.strangers.delete(key);
  }
}

/** Under TLS, a request's socket is another object than the one that was accepted. */
function keyOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`;
}
