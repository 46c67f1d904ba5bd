import type { ApiCodec } from '../../wire/codec.js';
import { writeResponseHeader } from '../../wire/headers.js';
import { lentBytes, type Loan } from '../../wire/loans.js';
import { Writer } from '../../wire/writer.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { StreamedRecords } from '../service/payloads/bodies.js';
import type { SpooledBatch } from '../service/payloads/large-write.js';
import type { ProduceOrder } from '../service/produce/order.js';
import type { Exchange } from './api.js';
import type { Connection } from './connection.js';
import type { FetchSessionSlot } from './fetch-session.js';
import type { QuotaGate } from './quota-gate.js';

const REPLY_BYTES_GUESS = 1024;

/** One request's place among a connection's replies. It encodes the reply, and holds it until those before it have left. */
export class Turn implements Exchange<unknown> {
  onAbandoned: (() => void) | undefined;
  isDone = false;
  encoded: Buffer | undefined;
  /** From the pool. A reply that outgrew it has moved, and it is free either way once the reply is sent. */
  memory: Buffer | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly codec: ApiCodec<unknown, unknown>,
    private readonly version: number,
    private readonly correlationId: number,
    readonly streamPosition: number,
  ) {}

  get order(): ProduceOrder {
    return this.connection.order;
  }

  get fetchSessions(): FetchSessionSlot {
    return this.connection.fetchSessions;
  }

  get quotas(): QuotaGate | undefined {
    return this.connection.seat.quotas;
  }

  get spooled(): Map<number, SpooledBatch> | undefined {
    return this.connection.largeFrames?.spooled;
  }

  proceed(): void {
    const { connection } = this;
    if (connection.blockedBy !== this) return;
    connection.blockedBy = undefined;
    connection.turnChanged();
  }

  reply(response: unknown, sizeHintBytes = 0): void {
    const { quotas } = this;
    const share = this.connection.seat.share!;
    share.begin();
    try {
      if (response !== undefined) this.encode(quotas?.throttled(this.codec.key, response) ?? response, sizeHintBytes);
    } finally {
      share.end();
    }
    this.isDone = true;
    this.proceed();
    this.connection.turnChanged();
  }

  replyStreaming(response: unknown, streamed: StreamedRecords): void {
    this.connection.sentBytes += streamed.sizeBytes;
    const encode = (writer: Writer): void => {
      writeResponseHeader(writer, this.codec, this.version, this.correlationId);
      this.codec.encodeResponse(writer, this.quotas?.throttled(this.codec.key, response) ?? response, this.version);
    };
    void this.connection
      .forLargeFrames()
      .send(encode, streamed)
      .then(() => this.reply(undefined));
  }

  closeConnection(reason: string): void {
    this.connection.badFrame(reason);
  }

  private encode(response: unknown, sizeHintBytes: number): void {
    const { connection } = this;
    const memory = bufferPool.take(sizeHintBytes + REPLY_BYTES_GUESS);
    const loans: Loan[] = [];
    const writer = new Writer(memory, connection.isNext(this) ? loans : undefined);
    writer.int32(0);
    writeResponseHeader(writer, this.codec, this.version, this.correlationId);
    this.codec.encodeResponse(writer, response, this.version);
    const sizeBytes = writer.position + lentBytes(loans);
    writer.patchInt32(0, sizeBytes - FRAME_PREFIX_BYTES);
    connection.sentBytes += sizeBytes;
    // The records that it refers to may be overwritten before the next flush.
    if (loans.length > 0) {
      connection.link.send(writer.finish(), memory, loans);
      return connection.seat.countUnread();
    }
    this.encoded = writer.finish();
    this.memory = memory;
  }
}

/** Sends what the turns hold with one write. */
export function sendReplies(link: Link, done: readonly Turn[]): void {
  let sizeBytes = 0;
  for (const turn of done) sizeBytes += turn.encoded?.length ?? 0;
  if (sizeBytes === 0) return;
  if (done.length === 1) return link.send(done[0]!.encoded!, done[0]!.memory);
  const memory = bufferPool.take(sizeBytes);
  let at = 0;
  for (const turn of done) {
    at += turn.encoded?.copy(memory, at) ?? 0;
    if (turn.memory !== undefined) bufferPool.give(turn.memory);
  }
  link.send(memory.subarray(0, at), memory);
}
