import type { Timer } from '../../src/platform/clock.js';
import { FRAME_PREFIX_BYTES, type LinkHandler } from '../../src/platform/network.js';
import type { ApiCodec } from '../../wire/codec.js';
import { readResponseHeader, writeRequestHeader } from '../../wire/headers.js';
import { Reader } from '../../wire/reader.js';
import { Writer } from '../../wire/writer.js';
import type { Cluster } from '../cluster.js';
import type { FakeLink } from '../fakes/link.js';
import { KAFKA_PORT, type Machine } from '../machine.js';

export type ClientCodec<Request, Response> = Pick<
  ApiCodec<unknown, unknown, Request, Response>,
  'key' | 'name' | 'versions' | 'flexibleFrom' | 'encodeRequest' | 'decodeResponse'
>;

export interface Reply<Response> {
  readonly body: Response;
  /** When it left the node. */
  readonly sentMs: number;
}

interface Call {
  readonly timer: Timer;
  settle(reader: Reader | undefined): void;
}

export function encodeFrame<Request>(
  codec: ClientCodec<Request, unknown>,
  version: number,
  correlationId: number,
  request: Request,
): Buffer {
  const writer = new Writer();
  writer.int32(0);
  writeRequestHeader(writer, codec, version, correlationId, 'simulation');
  codec.encodeRequest(writer, request, version);
  const frame = writer.finish();
  frame.writeInt32BE(frame.length - FRAME_PREFIX_BYTES, 0);
  return frame;
}

/** A client's connection to one node. As real clients do, it hangs up when a request times out. */
export class Connection implements LinkHandler {
  readonly link: FakeLink;
  private readonly calls: Call[] = [];
  private nextCorrelationId = 0;

  constructor(
    private readonly cluster: Cluster,
    readonly machine: Machine,
  ) {
    this.link = cluster.clientNetwork.connect({ host: machine.host, port: KAFKA_PORT }, this) as FakeLink;
    this.link.frameBytesMax = 2 ** 30;
  }

  /** Keeps `old` if it is open and leads to the same machine. */
  static to(cluster: Cluster, machine: Machine, old: Connection | undefined): Connection {
    if (old?.machine === machine && old.link.isOpen) return old;
    old?.link.close('moving on');
    return new Connection(cluster, machine);
  }

  /** Resolves to undefined if the connection ends first. */
  call<Request, Response>(
    codec: ClientCodec<Request, Response>,
    version: number,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply<Response> | undefined> {
    const { link, cluster } = this;
    if (!link.isOpen) return Promise.resolve(undefined);
    const correlationId = this.nextCorrelationId++;
    link.send(encodeFrame(codec, version, correlationId, request));
    return new Promise((resolve) => {
      this.calls.push({
        timer: cluster.world.after(timeoutMs, () => link.close('a request timed out')),
        settle(reader) {
          if (reader !== undefined && readResponseHeader(reader, codec, version) !== correlationId)
            cluster.world.violate('replies keep their order', `the reply to a ${codec.name} is another request's`);
          resolve(reader && { body: codec.decodeResponse(reader, version), sentMs: link.sentMs });
        },
      });
    });
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    const call = this.calls.shift()!;
    call.timer.cancel();
    call.settle(new Reader(Buffer.from(buffer.subarray(start, end))));
    return true;
  }

  badFrame(reason: string): void {
    this.cluster.world.violate('replies are well formed', reason);
  }

  drained(): void {}

  closed(): void {
    for (const call of this.calls.splice(0)) {
      call.timer.cancel();
      call.settle(undefined);
    }
  }
}
