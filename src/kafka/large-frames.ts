import type { Writer } from '../../wire/writer.js';
import type { BulkFrame, Link } from '../platform/network.js';
import type { StreamedRecords } from '../service/payloads/bodies.js';
import type { SpooledBatch } from '../service/payloads/large-write.js';
import type { PayloadService } from '../service/payloads/service.js';
import type { Principal } from '../tenancy/principal.js';
import { SpooledProduce } from './spooled-produce.js';
import { type StreamingHost, streamReply } from './streamed-reply.js';

interface Client {
  readonly link: Link;
  readonly principal: Principal;
  quietMs: number;
  frame(buffer: Buffer, start: number, end: number): boolean;
}

/** One connection's requests and replies that are too large to hold. */
export class LargeFrames implements StreamingHost {
  readonly link: Link;
  onDrained: (() => void) | undefined;
  isClosed = false;
  /** Set while the request that they belong to is offered. */
  spooled: Map<number, SpooledBatch> | undefined;
  private request: SpooledProduce | undefined;

  constructor(
    private readonly client: Client,
    readonly drop: (reason: string, detail: string) => void,
  ) {
    this.link = client.link;
  }

  /** Whether a request with acks=0 is being received. Its client may well leave before that is done. */
  get isOneWay(): boolean {
    return this.request?.acks === 0;
  }

  receive(start: Buffer, sizeBytes: number, payloads: PayloadService): BulkFrame | undefined {
    if (!SpooledProduce.accepts(start, sizeBytes, payloads)) return undefined;
    const { client, link, drop } = this;
    const heard = (): void => void (client.quietMs = 0);
    const deliver = (frame: Buffer): boolean => {
      this.spooled = this.request!.batches;
      const isAccepted = client.frame(frame, 0, frame.length);
      this.spooled = undefined;
      if (isAccepted) this.request = undefined;
      return isAccepted;
    };
    const { tenant } = client.principal;
    return (this.request = new SpooledProduce({ link, tenant, payloads, heard, deliver, drop }, sizeBytes));
  }

  send(encode: (writer: Writer) => void, streamed: StreamedRecords): Promise<void> {
    return streamReply(this, encode, streamed);
  }

  close(): void {
    this.isClosed = true;
    this.request?.close();
    this.onDrained?.();
  }
}
