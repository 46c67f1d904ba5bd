import { NO_LOANS, piecesOf } from '../../wire/loans.js';
import { bufferPool } from '../../src/platform/buffer-pool.js';
import { FrameReader } from '../../src/platform/frame-reader.js';
import { type Address, BadFrameError, type Link, type LinkHandler } from '../../src/platform/network.js';
import type { FakeProcess } from './process.js';
import type { World } from './world.js';

/** Overwrites the start of what has been delivered, so that a handler which keeps the memory shows. */
const SCRIBBLE_BYTES = 256;

/** What a link needs of its network. */
export interface Wires {
  readonly world: World;
  readonly traits: { readonly delayMsMax: number; readonly windowBytes: number; readonly splitChance: number };
  readonly links: Set<FakeLink>;
  readonly stalled: Set<FakeLink>;
  routes(from: string, to: string): boolean;
  portAt(address: Address): { process: FakeProcess; accept(link: Link): LinkHandler; links: FakeLink[] } | undefined;
}

interface Packet {
  /** Not copied, so a sender that reuses the memory too early corrupts its own message. */
  bytes: Buffer;
  readonly owner: Buffer | undefined;
  readonly sentMs: number;
}

/** One end of a TCP connection. It carries its own outgoing bytes to the other end's real `FrameReader`. */
export class FakeLink implements Link {
  /** When the bytes that are being handled left the other end. */
  sentMs = 0;
  /** Nothing from this end arrives before then. */
  heldUntilMs = 0;
  isOpen = true;
  private handler!: LinkHandler;
  private other: FakeLink | undefined;
  private target: Address | undefined;
  private readonly reader = new FrameReader(
    (bytes, start, end) => this.isOpen && this.handler.frame(bytes, start, end),
  );
  private packets: Packet[] = [];
  private unreadBytes = 0;
  private owesClose = false;
  private isScheduled = false;

  static dial(wires: Wires, host: string, process: FakeProcess, target: Address, handler: LinkHandler): FakeLink {
    const link = new FakeLink(wires, host, target.host, process);
    link.handler = handler;
    link.target = target;
    link.deliverSoon();
    return link;
  }

  private constructor(
    private readonly wires: Wires,
    readonly host: string,
    readonly remoteHost: string,
    readonly process: FakeProcess,
  ) {
    wires.links.add(this);
  }

  get frameBytesMax(): number {
    return this.reader.frameBytesMax;
  }

  set frameBytesMax(bytes: number) {
    this.reader.frameBytesMax = bytes;
  }

  get backlogBytes(): number {
    return Math.max(0, this.unreadBytes - this.wires.traits.windowBytes);
  }

  get receivedBytes(): number {
    return this.reader.receivedBytes;
  }

  get acceptedBytes(): number {
    return this.reader.acceptedBytes;
  }

  send(frames: Buffer, owner?: Buffer, loans = NO_LOANS): void {
    if (!this.isOpen) return;
    if (loans.length > 0) this.wires.world.reach('a frame was sent from where its records lie');
    const bytes = loans.length === 0 ? frames : Buffer.concat(piecesOf(frames, loans));
    this.packets.push({ bytes, owner, sentMs: this.wires.world.nowMs });
    this.unreadBytes += bytes.length;
    if (this.backlogBytes > 0) this.wires.world.reach('a socket had a backlog');
    this.deliverSoon();
  }

  resume(): void {
    if (!this.isOpen || !this.reader.paused) return;
    try {
      this.reader.resume();
    } catch (error) {
      this.refuse(error);
    }
    if (!this.reader.paused) this.other?.deliverSoon();
  }

  /** What the kernel has taken usually still arrives, and the other end then hears of the close. */
  close(reason: string): void {
    if (!this.isOpen) return;
    const { world, traits } = this.wires;
    const keptBytes = world.dice.chance(0.8) ? traits.windowBytes : 0;
    while (this.unreadBytes > keptBytes) this.unreadBytes -= this.packets.pop()!.bytes.length;
    this.owesClose = true;
    this.end(reason);
    this.deliverSoon();
  }

  /** This end is gone without a word. The other end finds out when it next sends something. */
  vanish(): void {
    this.packets = [];
    this.unreadBytes = 0;
    this.end('connection reset');
  }

  deliverSoon(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    const { world, traits } = this.wires;
    world.after(Math.max(this.heldUntilMs - world.nowMs, traits.delayMsMax * world.dice.fraction()), this.deliver);
  }

  private end(reason: string): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.wires.links.delete(this);
    this.process.defer(() => this.handler.closed(reason));
    if (this.reader.paused) this.other?.deliverSoon();
  }

  private readonly deliver = (): void => {
    const { wires, other } = this;
    this.isScheduled = false;
    if (wires.world.nowMs + 1 < this.heldUntilMs) this.deliverSoon();
    else if (other === undefined) this.establish();
    else if (this.packets.length === 0 && !this.owesClose) return;
    else if (!wires.routes(this.host, this.remoteHost) || other.process.isFrozen) wires.stalled.add(this);
    else if (!other.isOpen) this.bounce();
    else if (!other.reader.paused) this.handOver(other);
  };

  private establish(): void {
    const { wires } = this;
    if (!this.isOpen) return;
    const port = wires.portAt(this.target!);
    const isRouted = wires.routes(this.host, this.remoteHost) && wires.routes(this.remoteHost, this.host);
    if (!isRouted || port?.process.isFrozen === true) wires.stalled.add(this);
    else if (port === undefined) this.end('connection refused');
    else {
      const accepted = (this.other = new FakeLink(wires, this.remoteHost, this.host, port.process));
      accepted.other = this;
      port.links.push(accepted);
      wires.world.actor = port.process;
      accepted.handler = port.accept(accepted);
      if (this.packets.length > 0) this.deliverSoon();
    }
  }

  /** The other kernel answers with a reset, which may overtake what its process had sent. */
  private bounce(): void {
    if (this.wires.routes(this.remoteHost, this.host)) this.vanish();
    else this.wires.stalled.add(this);
    this.owesClose = false;
  }

  private handOver(other: FakeLink): void {
    const { world, traits } = this.wires;
    const hadBacklog = this.backlogBytes > 0;
    world.actor = other.process;
    while (this.packets.length > 0 && other.isOpen && !other.reader.paused) {
      const packet = this.packets[0]!;
      const { bytes, owner } = packet;
      const length = world.dice.chance(traits.splitChance) ? world.dice.integer(1, bytes.length) : bytes.length;
      if (length === bytes.length) this.packets.shift();
      else packet.bytes = bytes.subarray(length);
      this.unreadBytes -= length;
      other.receive(bytes, length, packet.sentMs);
      if (length < bytes.length) break;
      if (owner === undefined) continue;
      bytes.fill(0xdb, 0, Math.min(length, SCRIBBLE_BYTES));
      bufferPool.give(owner);
    }
    if (hadBacklog) this.process.defer(() => this.isOpen && this.handler.drained());
    if (this.packets.length > 0) this.deliverSoon();
    else if (this.owesClose && !other.reader.paused) {
      this.owesClose = false;
      other.vanish();
    }
  }

  private receive(bytes: Buffer, length: number, sentMs: number): void {
    this.sentMs = sentMs;
    try {
      this.reader.push(bytes, length);
    } catch (error) {
      this.refuse(error);
    }
    if (this.reader.paused) this.wires.world.reach('a frame was declined');
  }

  private refuse(error: unknown): void {
    if (!(error instanceof BadFrameError)) throw error;
    this.handler.badFrame(error.message);
  }
}
