import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../../../scripts/cluster/index.js';
import { findSocketOwners } from './socket-owners.js';

/** Whoever connects and is none of the named processes. */
export const CLIENTS = 'clients';
export const ETCD = 'etcd';
export const partyOf = (nodeId: number): string => `node-${nodeId}`;

/** One direction of a connection. */
class Flow {
  readonly held: Buffer[] = [];
  #isCut = false;
  #hasEnded = false;

  constructor(
    readonly source: Socket,
    readonly sink: Socket,
  ) {
    source.on('data', (chunk) => {
      this.held.push(chunk);
      this.#deliver();
    });
    source.on('error', () => source.destroy());
    source.on('close', () => {
      this.#hasEnded = true;
      this.#deliver();
    });
  }

  setCut(isCut: boolean): void {
    this.#isCut = isCut;
    this.#deliver();
  }

  #deliver(): void {
    if (this.#isCut) return;
    for (const chunk of this.held.splice(0)) if (this.sink.writable) this.sink.write(chunk);
    if (this.#hasEnded) this.sink.destroySoon();
  }
}

interface Connection {
  /** Looked up only when a cut makes it matter. */
  from: string | undefined;
  readonly to: string;
  readonly ports: readonly [from: number, to: number];
  readonly forth: Flow;
  readonly back: Flow;
}

/**
 * Loopback proxies that can cut the way from one party to another. As with dropped packets, nobody is told: bytes and
 * even a close just fail to arrive, and turn up late if the cut heals first.
 */
export class Network {
  readonly #servers: Server[] = [];
  readonly #connections = new Set<Connection>();
  readonly #cuts = new Set<string>();

  constructor(private readonly pidsByParty: () => ReadonlyMap<string, number>) {}

  /** Resolves to a port that leads to `party`, which listens on `targetPort`. */
  async proxy(party: string, targetPort: number): Promise<number> {
    const port = await freePort();
    const server = createServer({ noDelay: true }, (inbound) => {
      const outbound = connect({ host: LOOPBACK, port: targetPort, noDelay: true });
      const connection: Connection = {
        from: undefined,
        to: party,
        ports: [inbound.remotePort ?? 0, port],
        forth: new Flow(inbound, outbound),
        back: new Flow(outbound, inbound),
      };
      this.#connections.add(connection);
      const forget = () => inbound.closed && outbound.closed && this.#connections.delete(connection);
      for (const socket of [inbound, outbound]) socket.on('close', forget);
      if (this.#cuts.size > 0) this.#applyCuts();
    });
    this.#servers.push(server);
    await once(server.listen(port, LOOPBACK), 'listening');
    return port;
  }

  cutOneWay(senders: readonly string[], receivers: readonly string[]): void {
    for (const sender of senders) for (const receiver of receivers) this.#cuts.add(`${sender}>${receiver}`);
    this.#applyCuts();
  }

  cut(party: string, others: readonly string[]): void {
    this.cutOneWay([party], others);
    this.cutOneWay(others, [party]);
  }

  heal(): void {
    this.#cuts.clear();
    this.#applyCuts();
  }

  /** Whether `text` is among what `sender` sent and a cut has kept from arriving. */
  isHolding(sender: string, text: Buffer): boolean {
    return this.#flowsFrom(sender).some(({ held }) => Buffer.concat(held).includes(text));
  }

  /** For a sender that has died, as its machine would send nothing again. */
  loseHeld(sender: string): void {
    for (const { held } of this.#flowsFrom(sender)) held.length = 0;
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const { forth } of this.#connections) for (const socket of [forth.source, forth.sink]) socket.destroy();
  }

  #flowsFrom(sender: string): Flow[] {
    return [...this.#connections].flatMap(({ from, to, forth, back }) =>
      from === sender ? [forth] : to === sender ? [back] : [],
    );
  }

  #applyCuts(): void {
    let ownerOf: ReturnType<typeof findSocketOwners> | undefined;
    for (const connection of this.#connections) {
      if (connection.from === undefined && this.#cuts.size > 0) {
        ownerOf ??= findSocketOwners(this.pidsByParty());
        connection.from = ownerOf(...connection.ports) ?? CLIENTS;
      }
      const { from, to, forth, back } = connection;
      forth.setCut(this.#cuts.has(`${from}>${to}`));
      back.setCut(this.#cuts.has(`${to}>${from}`));
    }
  }
}

/** For a list of servers whose index is their node id. */
export function runningParties(nodes: readonly { isRunning: boolean; pid: number }[]): Map<string, number> {
  return new Map(nodes.flatMap((node, nodeId) => (node.isRunning ? [[partyOf(nodeId), node.pid] as const] : [])));
}
