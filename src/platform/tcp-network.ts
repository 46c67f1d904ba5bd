import { writeSync, writevSync } from 'node:fs';
import { type AddressInfo, createServer, type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';
import { lentBytes, type Loan, NO_LOANS, piecesOf } from '../../wire/loans.js';
import { bufferPool } from './buffer-pool.js';
import { ChurnSet } from './churn.js';
import { FrameReader } from './frame-reader.js';
import { type Address, BadFrameError, type Link, type LinkHandler, type Listener, type Network } from './network.js';

/** Every socket reads into this, so an idle connection holds no buffer. */
const sharedReadBuffer = Buffer.allocUnsafeSlow(256 * 1024);
const ACCEPT_BACKLOG = 4096;
const KEEP_ALIVE_MS = 60_000;

export const tcpNetwork: Network = {
  listen: (address, accept) =>
    listenForLinks(
      address,
      accept,
      (accepted) => new TcpLink(accepted.remoteAddress ?? '', (onread) => withReadBuffer(accepted, onread)),
    ),

  connect({ host, port }: Address, handler) {
    const open = (onread: OnReadOpts): Socket => new Socket({ onread } as SocketConstructorOpts).connect(port, host);
    const link = new TcpLink(host, (onread) => open(onread).setNoDelay());
    link.handler = handler;
    return link;
  },
};

export function listenForLinks(
  address: Address,
  accept: (link: Link) => LinkHandler,
  linkOver: (accepted: Socket) => TcpLink,
): Promise<Listener> {
  const links = new ChurnSet<TcpLink>();
  const options = { pauseOnConnect: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const server = createServer(options, (accepted) => {
    const link = linkOver(accepted);
    links.add(link);
    link.socket.once('close', () => links.delete(link));
    link.handler = accept(link);
  });
  const close = async (): Promise<void> => {
    const closed = [...links].map((link) => new Promise((resolve) => link.socket.once('close', resolve)));
    for (const link of links) link.close('the node is stopping');
    await Promise.all([...closed, new Promise((resolve) => server.close(resolve))]);
  };
  return new Promise<Listener>((resolve, reject) => {
    // Stays attached: once listening, a failed accept (out of descriptors, say) must not stop the node.
    server.on('error', (error) =>
      reject(new Error(`cannot listen on ${address.host}:${address.port}: ${error.message}`)),
    );
    server.listen({ host: address.host, port: address.port, backlog: ACCEPT_BACKLOG }, () => {
      resolve({ address: { host: address.host, port: (server.address() as AddressInfo).port }, close });
    });
  });
}

/**
 * `onread` reads into our own memory, but `createServer` does not offer it, so the accepted handle moves to a socket
 * that has it. Node's private fields are used only here, in `descriptorOf` and in tls-network.ts.
 */
function withReadBuffer(accepted: Socket, onread: OnReadOpts): Socket {
  const donor = accepted as Socket & { _handle: unknown };
  const socket = new Socket({ handle: donor._handle, onread } as SocketConstructorOpts);
  donor._handle = null;
  donor.destroy();
  return socket;
}

/** Negative where a socket is not a file, and before it has been opened. */
function descriptorOf(socket: Socket): number {
  return (socket as Socket & { _handle: { fd?: number } | null })._handle?.fd ?? -1;
}

export class TcpLink implements Link {
  handler!: LinkHandler;
  readonly socket: Socket;
  private readonly reader = new FrameReader(
    (buffer, start, end) => this.open && this.handler.frame(buffer, start, end),
    (start, sizeBytes) => (this.open ? this.handler.bulk?.(start, sizeBytes) : undefined),
  );
  /** One entry for each unfinished write, oldest first. */
  private readonly owners: (Buffer | undefined)[] = [];
  protected open = true;
  private isLingering = false;
  private lookAheadBytes = 0;
  private closeReason = 'closed by the other side';

  constructor(
    readonly remoteHost: string,
    openSocket: (onread: OnReadOpts) => Socket,
  ) {
    this.socket = openSocket({
      buffer: () => (this.open ? this.reader.spaceForRest() : undefined) ?? sharedReadBuffer,
      callback: (length, buffer) => this.read(length, buffer),
    });
    this.socket.on('error', (error) => this.failed(error));
    this.socket.allowHalfOpen = true;
    this.socket.on('end', () => {
      this.isLingering = this.open && this.reader.paused && this.handler.lingers?.() === true;
      if (!this.isLingering) this.close(this.closeReason);
    });
    this.socket.on('close', () => this.handler.closed(this.closeReason));
  }

  get frameBytesMax(): number {
    return this.reader.frameBytesMax;
  }

  set frameBytesMax(bytes: number) {
    this.reader.frameBytesMax = bytes;
  }

  get bulkBytesMin(): number {
    return this.reader.bulkBytesMin;
  }

  set bulkBytesMin(bytes: number) {
    this.reader.bulkBytesMin = bytes;
  }

  get backlogBytes(): number {
    return this.socket.writableLength;
  }

  get receivedBytes(): number {
    return this.reader.receivedBytes;
  }

  get acceptedBytes(): number {
    return this.reader.acceptedBytes;
  }

  private get wantsInput(): boolean {
    const { paused, receivedBytes, acceptedBytes } = this.reader;
    return !paused || receivedBytes - acceptedBytes < this.lookAheadBytes;
  }

  send(frames: Buffer, owner?: Buffer, loans: readonly Loan[] = NO_LOANS): void {
    if (!this.open) return;
    const pieces = loans.length === 0 ? undefined : piecesOf(frames, loans);
    const writtenBytes = this.writeAtOnce(pieces ?? frames);
    const restBytes = frames.length + lentBytes(loans) - writtenBytes;
    if (restBytes > 0 && pieces === undefined) return this.writeLater(frames.subarray(writtenBytes), owner);
    if (restBytes > 0) {
      const copy = bufferPool.take(restBytes);
      let at = -writtenBytes;
      for (const piece of pieces!) {
        if (at + piece.length > 0) piece.copy(copy, Math.max(at, 0), Math.max(-at, 0));
        at += piece.length;
      }
      this.writeLater(copy.subarray(0, restBytes), copy);
    }
    if (owner !== undefined) bufferPool.give(owner);
  }

  resume(): void {
    if (!this.open || !this.reader.paused) return;
    try {
      this.reader.resume();
    } catch (error) {
      this.refuse(error);
    }
    if (!this.open || this.reader.paused) return;
    this.lookAheadBytes = 0;
    if (this.isLingering) this.close(this.closeReason);
    else this.socket.resume();
  }

  lookAhead(bytesMax: number): Buffer | undefined {
    if (!this.open || !this.reader.paused) return undefined;
    this.lookAheadBytes = bytesMax;
    if (this.wantsInput && !this.isLingering) this.socket.resume();
    return this.reader.declined;
  }

  close(reason: string): void {
    if (!this.open) return;
    this.open = false;
    this.closeReason = reason;
    this.socket.destroy();
  }

  /** Returns how much the kernel took. Unlike the stream's write, this keeps no hold on the memory. */
  protected writeAtOnce(bytes: Buffer | Buffer[]): number {
    const descriptor = descriptorOf(this.socket);
    if (this.owners.length > 0 || descriptor < 0 || this.socket.connecting) return 0;
    try {
      return Array.isArray(bytes) ? writevSync(descriptor, bytes) : writeSync(descriptor, bytes);
    } catch {
      // The socket is full or broken. The stream will wait for the one and report the other.
      return 0;
    }
  }

  private writeLater(bytes: Buffer, owner: Buffer | undefined): void {
    this.owners.push(owner);
    this.socket.write(bytes, this.written);
  }

  protected failed(error: Error): void {
    this.close(error.message);
  }

  protected read(length: number, buffer: Uint8Array): boolean {
    try {
      if (buffer === sharedReadBuffer) this.reader.push(sharedReadBuffer, length);
      else this.reader.filled(length);
    } catch (error) {
      this.refuse(error);
    }
    return this.wantsInput;
  }

  private refuse(error: unknown): void {
    if (!(error instanceof BadFrameError)) throw error;
    this.handler.badFrame(error.message);
  }

  private readonly written = (error?: Error | null): void => {
    const owner = this.owners.shift();
    // After a failure the kernel may not have let go of the memory yet.
    if (error || !this.open) return;
    if (owner !== undefined) bufferPool.give(owner);
    this.handler.drained();
  };
}
