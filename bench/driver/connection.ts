import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { tlsFor } from './tls.js';

const LENGTH_BYTES = 4;
const INITIAL_BUFFER_BYTES = 16 * 1024;

export interface ConnectionHandlers {
  /** Gets a reply without its length prefix. The bytes are overwritten once this returns. */
  onReply: (frame: Buffer) => void;
  /** The connection has ended, or `onReply` threw. */
  onFailure: (error: Error) => void;
}

/** A socket whose replies the kernel writes straight into one reused buffer, with no stream or promise between. */
export class Connection {
  readonly #socket: Socket;
  readonly #handlers: ConnectionHandlers;
  #buffer = Buffer.allocUnsafeSlow(INITIAL_BUFFER_BYTES);
  #filledBytes = 0;

  /** `address` is host:port. */
  constructor(address: string, handlers: ConnectionHandlers) {
    const { hostname, port } = new URL(`kafka://${address}`);
    this.#handlers = handlers;
    const options = {
      host: hostname,
      port: Number(port),
      onread: {
        buffer: () => (this.#filledBytes === 0 ? this.#buffer : this.#buffer.subarray(this.#filledBytes)),
        callback: (readBytes: number) => this.#receive(readBytes),
      },
    };
    const tls = tlsFor(address);
    this.#socket = (tls === undefined ? connect(options) : connectTls({ ...options, ...tls })).setNoDelay();
    this.#socket.on('error', handlers.onFailure);
    this.#socket.on('end', () => handlers.onFailure(new Error(`${address} closed the connection`)));
  }

  async opened(): Promise<void> {
    if (this.#socket.connecting) await once(this.#socket, 'connect');
  }

  send(frame: Buffer): void {
    this.#socket.write(frame);
  }

  close(): void {
    this.#socket.destroy();
  }

  #receive(readBytes: number): boolean {
    this.#filledBytes += readBytes;
    try {
      this.#deliverWholeFrames();
      return true;
    } catch (error) {
      this.#handlers.onFailure(error as Error);
      return false;
    }
  }

  #deliverWholeFrames(): void {
    const buffer = this.#buffer;
    const filledBytes = this.#filledBytes;
    let at = 0;
    let frameBytes = 0;
    while (filledBytes - at >= LENGTH_BYTES) {
      frameBytes = LENGTH_BYTES + buffer.readUInt32BE(at);
      if (at + frameBytes > filledBytes) break;
      this.#handlers.onReply(buffer.subarray(at + LENGTH_BYTES, at + frameBytes));
      at += frameBytes;
    }
    if (frameBytes > buffer.length) this.#buffer = Buffer.allocUnsafeSlow(2 * frameBytes);
    this.#filledBytes = filledBytes - at;
    if (this.#filledBytes > 0 && (at > 0 || this.#buffer !== buffer)) buffer.copy(this.#buffer, 0, at, filledBytes);
  }
}
