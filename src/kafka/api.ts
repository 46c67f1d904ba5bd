import type { ApiCodec } from '../../wire/codec.js';
import type { StreamedRecords } from '../service/payloads/bodies.js';
import type { SpooledBatch } from '../service/payloads/large-write.js';
import type { ProduceOrder } from '../service/produce/order.js';
import type { Services } from '../service/services.js';
import type { Principal } from '../tenancy/principal.js';
import type { FetchSessionSlot } from './fetch-session.js';
import type { Login } from './login.js';
import type { QuotaGate } from './quota-gate.js';

export interface RequestContext {
  readonly version: number;
  readonly clientId: string;
  /** The client's IP address. */
  readonly clientHost: string;
  readonly principal: Principal;
  /** Undefined on a plaintext listener. */
  readonly login?: Login | undefined;
  /** Which of each node's advertised addresses this client should be given. */
  readonly listenerIndex: number;
  readonly services: Services;
}

/** An API that is answered with one reply. The connection reads its next request only after that reply. */
export interface Api<Request = unknown, Response = unknown> {
  readonly codec: ApiCodec<Request, Response>;
  handle(request: Request, context: RequestContext): Response | Promise<Response>;
}

/** The codec's version range is the range that is served and advertised. */
export function defineApi<Request, Response>(
  codec: ApiCodec<Request, Response>,
  handle: (request: Request, context: RequestContext) => Response | Promise<Response>,
): Api<Request, Response> {
  return { codec, handle };
}

/** One request's place in its connection's order. */
export interface Exchange<Response> {
  readonly order: ProduceOrder;
  readonly fetchSessions: FetchSessionSlot;
  /** Undefined for a tenant without quotas. */
  readonly quotas: QuotaGate | undefined;
  /** Where the request starts in the connection's stream. */
  readonly streamPosition: number;
  /** During `start`, for a Produce that was too large to hold: its large batches, by their place in the request. */
  readonly spooled: Map<number, SpooledBatch> | undefined;
  /** Called if the connection closes before the reply. */
  onAbandoned: (() => void) | undefined;
  /** The connection may read its next request. A reply implies this. */
  proceed(): void;
  /** Encodes at once. Undefined is for a request that gets no reply. */
  reply(response: Response | undefined, sizeHintBytes?: number): void;
  /** For a request that is not pipelined. All but the streamed records are encoded at once. */
  replyStreaming(response: Response, streamed: StreamedRecords): void;
  closeConnection(reason: string): void;
}

/** An API of the data path. It needs no promise, and its request lies in memory that is reused after `start`. */
export interface DataApi<Request = unknown, Response = unknown> {
  readonly codec: ApiCodec<Request, Response>;
  /** Whether it may start while earlier requests of its kind wait for their replies. */
  readonly isPipelined: boolean;
  start(request: Request, context: RequestContext, exchange: Exchange<Response>): void;
}
