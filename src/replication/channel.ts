import { BadFrameError, type Link, type LinkHandler } from '../platform/network.js';
import type { Greeting, Handshake } from './handshake.js';
import { FrameKind, sendJson } from './messages.js';

const HANDSHAKE_BYTES_MAX = 1024;
/** Above the largest batch that any node's settings can admit. */
const PEER_FRAME_BYTES_MAX = 2 ** 30;
const MESSAGES_PER_FRAME = 1024;

/** One end of an authenticated connection between two nodes. */
export interface Endpoint {
  message(message: unknown): void;
  /** A binary frame without its kind; as `LinkHandler.frame`. */
  entries(kind: number, buffer: Buffer, start: number, end: number): boolean;
  drained(): void;
  closed(): void;
}

export interface ChannelOwner {
  authenticated(other: Greeting): Endpoint;
  /** `byUs` is set if the other side broke the protocol. */
  closed(reason: string, byUs: boolean): void;
}

/** A link between two nodes: first the handshake, then frames for an endpoint. */
export class Channel implements LinkHandler {
  link!: Link;
  /** Known once the handshake is over. */
  other: Greeting | undefined;
  isClosed = false;
  /** For the owner to time the handshake with. */
  ageTicks = 0;
  private handshake!: Handshake;
  private endpoint: Endpoint | undefined;
  private outbox: unknown[] = [];

  constructor(private readonly owner: ChannelOwner) {}

  start(link: Link, begin: (send: (message: object) => void) => Handshake): void {
    this.link = link;
    link.frameBytesMax = HANDSHAKE_BYTES_MAX;
    this.handshake = begin((message) => sendJson(link, message));
    this.handshake.next();
  }

  /** Queues a message for the next `flush`. */
  post(message: unknown): void {
    this.outbox.push(message);
  }

  flush(): void {
    const { outbox } = this;
    if (outbox.length === 0) return;
    this.outbox = [];
    for (let first = 0; first < outbox.length; first += MESSAGES_PER_FRAME) {
      sendJson(this.link, outbox.slice(first, first + MESSAGES_PER_FRAME));
    }
  }

  /** Only a write reveals that the far end of an idle connection is gone. */
  probe(): void {
    if (this.other !== undefined && this.link.backlogBytes === 0) sendJson(this.link, []);
  }

  /** Takes effect at once, so that nothing from an old connection is acted on after a new one has replaced it. */
  close(reason: string, byUs = false): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.link.close(reason);
    this.endpoint?.closed();
    this.owner.closed(reason, byUs);
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    const kind = buffer[start]!;
    if (this.endpoint === undefined) this.greet(parseJson(buffer, start + 1, end));
    else if (kind !== FrameKind.Json) return this.endpoint.entries(kind, buffer, start + 1, end);
    else this.deliver(this.endpoint, parseJson(buffer, start + 1, end));
    return true;
  }

  badFrame(reason: string): void {
    this.close(reason, true);
  }

  drained(): void {
    this.endpoint?.drained();
  }

  closed(reason: string): void {
    this.close(reason);
  }

  private greet(message: unknown): void {
    const step = this.handshake.next(message);
    if (step.done !== true) return;
    this.other = step.value;
    this.link.frameBytesMax = PEER_FRAME_BYTES_MAX;
    this.endpoint = this.owner.authenticated(step.value);
  }

  private deliver(endpoint: Endpoint, messages: unknown): void {
    if (!Array.isArray(messages)) throw new BadFrameError('a peer frame holds no list of messages');
    for (const message of messages) if (!this.isClosed) endpoint.message(message);
  }
}

function parseJson(buffer: Buffer, start: number, end: number): unknown {
  try {
    return JSON.parse(buffer.toString('utf8', start, end));
  } catch {
    throw new BadFrameError('a peer frame is not valid JSON');
  }
}
