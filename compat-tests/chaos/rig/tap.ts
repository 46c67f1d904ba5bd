import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../../../scripts/cluster/index.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { Produce } from '../../../wire/generated/produce.js';
import { readRequestHeader } from '../../../wire/headers.js';
import { Reader } from '../../../wire/reader.js';

const LENGTH_BYTES = 4;

export interface TappedRequest {
  readonly nodeId: number;
  readonly apiKey: number;
  readonly apiVersion: number;
  readonly clientId: string | null;
  /** With its length prefix. */
  readonly frame: Buffer;
}

/** Is given the reply without its length prefix, or undefined if the node closed the connection first. */
export type ReplyWatcher = (reply: Buffer | undefined) => void;

/** Stands between clients and nodes. It sees every request and reply, and can delay the one or lose the other. */
export class Tap {
  /** A promise holds up the request, and those behind it on its connection. */
  delay: ((request: TappedRequest) => Promise<unknown> | undefined) | undefined;
  /** True loses the reply, and the client's connection with it. */
  losesReply: ((request: TappedRequest, reply: Buffer) => boolean) | undefined;
  readonly #servers: Server[] = [];
  readonly #awaited = new Set<TappedRequest>();

  constructor(private readonly watch: (request: TappedRequest) => ReplyWatcher | undefined) {}

  get hasUnansweredProduce(): boolean {
    return [...this.#awaited].some(({ apiKey }) => apiKey === Produce.key);
  }

  /** Resolves to a port that leads to the node. */
  async front(nodeId: number, kafkaPort: number): Promise<number> {
    const port = await freePort();
    const server = createServer({ noDelay: true }, (client) => this.#relay(nodeId, client, kafkaPort));
    this.#servers.push(server);
    await once(server.listen(port, LOOPBACK), 'listening');
    return port;
  }

  close(): void {
    for (const server of this.#servers) server.close();
  }

  #relay(nodeId: number, client: Socket, kafkaPort: number): void {
    const node = connect({ host: LOOPBACK, port: kafkaPort, noDelay: true });
    const pending: { request: TappedRequest; watcher: ReplyWatcher | undefined }[] = [];
    let forwarded: Promise<unknown> = new Promise((resolve) => node.once('connect', resolve));
    let hasClientLeft = false;
    // The outcome of a write is waited for even if its client has left, or the record of outcomes would have holes.
    const closeIfDone = () => {
      if (hasClientLeft && !pending.some(({ request }) => this.#awaited.has(request))) node.destroy();
    };
    const forward = async (request: TappedRequest) => {
      await this.delay?.(request);
      if (!node.writable) return;
      pending.push({ request, watcher: this.watch(request) });
      if (request.apiKey === Produce.key || request.apiKey === OffsetCommit.key) this.#awaited.add(request);
      node.write(request.frame);
    };
    const settleNext = (reply: Buffer | undefined): TappedRequest => {
      const { request, watcher } = pending.shift()!;
      this.#awaited.delete(request);
      watcher?.(reply);
      return request;
    };

    onFrames(client, (frame) => {
      const request = { ...readRequestHeader(new Reader(frame, LENGTH_BYTES)), nodeId, frame };
      forwarded = forwarded.then(() => forward(request));
    });
    onFrames(node, (frame) => {
      const reply = frame.subarray(LENGTH_BYTES);
      const request = settleNext(reply);
      if (client.writable && this.losesReply?.(request, reply)) client.destroy();
      if (client.writable) client.write(frame);
      closeIfDone();
    });
    client.on('close', () => {
      void forwarded.then(() => {
        hasClientLeft = true;
        closeIfDone();
      });
    });
    node.on('close', () => {
      while (pending.length > 0) settleNext(undefined);
      client.destroySoon();
    });
  }
}

function onFrames(socket: Socket, deliver: (frame: Buffer) => void): void {
  let bytes: Buffer = Buffer.alloc(0);
  socket.on('error', () => socket.destroy());
  socket.on('data', (chunk) => {
    bytes = bytes.length === 0 ? chunk : Buffer.concat([bytes, chunk]);
    while (bytes.length >= LENGTH_BYTES && bytes.length >= LENGTH_BYTES + bytes.readUInt32BE(0)) {
      const frame = bytes.subarray(0, LENGTH_BYTES + bytes.readUInt32BE(0));
      bytes = bytes.subarray(frame.length);
      deliver(frame);
    }
  });
}
