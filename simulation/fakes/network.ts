import type { Address, Link, LinkHandler, Network } from '../../src/platform/network.js';
import { FakeLink, type Wires } from './link.js';
import type { FakeProcess } from './process.js';
import type { World } from './world.js';

export interface NetworkTraits {
  readonly delayMsMax: number;
  /** How much a kernel takes before the sender has a backlog. */
  readonly windowBytes: number;
  /** How often a write arrives in pieces. */
  readonly splitChance: number;
}

interface Port {
  readonly process: FakeProcess;
  readonly accept: (link: Link) => LinkHandler;
  readonly links: FakeLink[];
}

/** Hosts, their listening ports, and the routes between them. */
export class FakeNetwork implements Wires {
  readonly links = new Set<FakeLink>();
  /** Links whose next bytes cannot be delivered until something changes. */
  readonly stalled = new Set<FakeLink>();
  private readonly ports = new Map<string, Port>();
  private readonly darkHosts = new Set<string>();
  private cuts: (readonly [from: string, to: string])[] = [];

  constructor(
    readonly world: World,
    readonly traits: NetworkTraits,
  ) {}

  /** The network as one process sees it. */
  attach(host: string, process: FakeProcess): Network {
    return {
      listen: async (address, accept) => {
        const port: Port = { process, accept, links: [] };
        this.ports.set(keyOf(address), port);
        const close = (): Promise<void> => {
          if (this.ports.get(keyOf(address)) === port) this.ports.delete(keyOf(address));
          for (const link of port.links) link.close('the node is stopping');
          return new Promise((resolve) => process.defer(resolve));
        };
        return { address, close };
      },
      connect: (address, handler) => FakeLink.dial(this, host, process, address, handler),
    };
  }

  /** One way only. As with TCP, bytes wait and arrive late; they are lost only with their connection. */
  cut(from: string, to: string): () => void {
    const cut = [from, to] as const;
    this.cuts.push(cut);
    return () => {
      this.cuts = this.cuts.filter((other) => other !== cut);
      this.retryStalled();
    };
  }

  /** A host without power sends nothing, not even a reset. */
  setPower(host: string, isOn: boolean): void {
    if (isOn) this.darkHosts.delete(host);
    else this.darkHosts.add(host);
    this.retryStalled();
  }

  /** Does what the kernel does with the sockets of a process that has ended. */
  processEnded(process: FakeProcess, hadPower: boolean): void {
    for (const [key, port] of this.ports) if (port.process === process) this.ports.delete(key);
    for (const link of this.links) {
      if (link.process !== process) continue;
      if (hadPower) link.close('the process ended');
      else link.vanish();
    }
    this.retryStalled();
  }

  retryStalled(): void {
    for (const link of this.stalled) link.deliverSoon();
    this.stalled.clear();
  }

  routes(from: string, to: string): boolean {
    if (this.darkHosts.size > 0 && this.darkHosts.has(to)) return false;
    for (const cut of this.cuts) if (cut[0] === from && cut[1] === to) return false;
    return true;
  }

  portAt(address: Address): Port | undefined {
    return this.ports.get(keyOf(address));
  }
}

function keyOf({ host, port }: Address): string {
  return `${host}:${port}`;
}
