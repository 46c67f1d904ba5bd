// A Kafka client with no behaviour of its own: it sends exactly the request and version that it is given.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import { type ClientCodec, decodeResponseFrame, encodeRequestFrame, LENGTH_BYTES } from '../../wire/client-frames.js';

export { type ClientCodec, decodeResponseFrame, encodeRequestFrame };

interface Pending {
  correlationId: number;
  resolve(frame: Buffer): void;
  reject(error: Error): void;
}

export class ConnectionClosedError extends Error {}

/** One connection. Requests are pipelined; a reply out of order, or one that nothing asked for, fails them all. */
export class WireClient {
  /** Resolves, with the reason, when the connection has ended. */
  readonly closed: Promise<Error>;
  readonly #socket: Socket;
  readonly #pending: Pending[] = [];
  #chunks: Buffer[] = [];
  #bufferedBytes = 0;
  #neededBytes = LENGTH_BYTES;
  #nextCorrelationId = 1;
  #failure: Error | undefined;

  /** `address` is host:port. */
  static async connect(address: string, tls?: ConnectionOptions): Promise<WireClient> {
    const { hostname, port } = new URL(`kafka://${address}`);
    const target = { host: hostname, port: Number(port) };
    const socket = (tls === undefined ? connect(target) : connectTls({ ...target, ...tls })).setNoDelay();
    await once(socket, tls === undefined ? 'connect' : 'secureConnect');
    return new WireClient(socket);
  }

  private constructor(socket: Socket) {
    this.#socket = socket;
    socket.on('data', (chunk) => this.#receive(chunk));
    socket.on('error', (cause) => (this.#failure ??= new ConnectionClosedError(cause.message, { cause })));
    this.closed = new Promise((resolve) => {
      socket.on('close', () => {
        const failure = (this.#failure ??= new ConnectionClosedError('the connection was closed'));
        for (const pending of this.#pending.splice(0)) pending.reject(failure);
        resolve(failure);
      });
    });
  }

  get isOpen(): boolean {
    return this.#failure === undefined;
  }

  async send<Request, Response>(
    codec: ClientCodec<Request, Response>,
    version: number,
    request: NoInfer<Request>,
  ): Promise<Response> {
    const frame = await this.sendFrame(encodeRequestFrame(codec, version, request, this.#nextCorrelationId++));
    return decodeResponseFrame(codec, version, frame);
  }

  /** For a Produce with acks=0, which has no reply. */
  sendOneWay<Request>(codec: ClientCodec<Request, unknown>, version: number, request: NoInfer<Request>): void {
    this.sendRaw(encodeRequestFrame(codec, version, request, this.#nextCorrelationId++));
  }

  /** Sends a ready-made request, length prefix included. Resolves to the reply without its length prefix. */
  sendFrame(frame: Buffer): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== undefined) return reject(this.#failure);
      // The correlation id follows the length, the API key and the version.
      this.#pending.push({ correlationId: frame.readInt32BE(8), resolve, reject });
      this.#socket.write(frame);
    });
  }

  /** Writes bytes and expects no reply. */
  sendRaw(bytes: Buffer): void {
    this.#socket.write(bytes);
  }

  close(): void {
    this.#socket.destroy();
  }

  /** Closes, for a caller that has lost interest: requests still in flight neither resolve nor reject. */
  abandon(): void {
    this.#pending.length = 0;
    this.close();
  }

  #receive(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#bufferedBytes += chunk.length;
    if (this.#bufferedBytes < this.#neededBytes) return;

    let bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks, this.#bufferedBytes);
    for (;;) {
      this.#neededBytes = LENGTH_BYTES + (bytes.length < LENGTH_BYTES ? 0 : bytes.readUInt32BE(0));
      if (bytes.length < this.#neededBytes) break;
      if (!this.#deliver(bytes.subarray(LENGTH_BYTES, this.#neededBytes))) return;
      bytes = bytes.subarray(this.#neededBytes);
    }
    this.#chunks = bytes.length === 0 ? [] : [bytes];
    this.#bufferedBytes = bytes.length;
  }

  #deliver(frame: Buffer): boolean {
    const correlationId = frame.length < 4 ? undefined : frame.readInt32BE(0);
    const due = this.#pending[0];
    if (due === undefined || due.correlationId !== correlationId) {
      this.#failure = new Error(
        `got the reply to request ${correlationId} while ${due?.correlationId ?? 'none'} was due`,
      );
      this.close();
      return false;
    }
    this.#pending.shift();
    due.resolve(frame);
    return true;
  }
}
