import type { ApiCodec } from '../../wire/codec.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { readRequestHeader } from '../../wire/headers.js';
import { MalformedMessageError, Reader } from '../../wire/reader.js';
import { clientLabel } from '../coordinator/groups/limits.js';
import type { Clock } from '../platform/clock.js';
import { BadFrameError, type BulkFrame, type Link, type LinkHandler } from '../platform/network.js';
import type { CountedConnection } from '../service/connection-survey.js';
import { ProduceOrder } from '../service/produce/order.js';
import type { Services } from '../service/services.js';
import type { Logger } from '../telemetry/logger.js';
import { ANONYMOUS, type Principal } from '../tenancy/principal.js';
import type { Api, DataApi, RequestContext } from './api.js';
import { TOO_NEW_REPLY } from './apis/api-versions.js';
import { FetchSessionSlot } from './fetch-session.js';
import { LargeFrames } from './large-frames.js';
import type { Login } from './login.js';
import { startsWithOneWayProduce } from './quota-gate.js';
import { BULK_REQUEST_BYTES } from './request-kinds.js';
import { Seat } from './seat.js';
import { ROUTING_API_KEYS, SERVED_APIS } from './served-apis.js';
import { sendReplies, Turn } from './turn.js';

/** Requests that may wait for their replies at once. */
const PIPELINE_MAX = 1024;
/** No request is read while this much waits for the client to take it. */
const BACKLOG_BYTES_MAX = 256 * 1024;
/** Above the partitions of a cluster. A request is handled in one turn, which must stay well below a peer's timeout. */
const REQUEST_ELEMENTS_MAX = 250_000;

export interface ConnectionHost {
  /** Undefined until the node is ready. Requests wait until then. */
  services(): Services | undefined;
  readonly listenerIndex: number;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Closes the connection if this node cannot be trusted to say where leaders are, so that the client asks another. */
  turnsAway(connection: Connection): boolean;
  /** Has `flush` called once the present burst of work is over. */
  flushSoon(connection: Connection): void;
  /** Closes the connection. */
  refused(connection: Connection, reason: string): void;
  /** Closes the connection, which is one too many for its tenant. */
  overQuota(connection: Connection, message: string): void;
  /** Closes the connection, and counts the reason. */
  drop(connection: Connection, reason: string, detail: string): void;
  closed(connection: Connection): void;
}

/** One client. Its requests take effect in the order in which they arrive, and are answered in that order. */
export class Connection implements LinkHandler {
  /** Set once, when a login succeeds. Until then no request reaches a service. */
  principal: Principal;
  /** Undefined on a plaintext listener. */
  login: Login | undefined;
  readonly seat: Seat;
  readonly order = new ProduceOrder();
  readonly fetchSessions = new FetchSessionSlot();
  /** The request that must finish with the connection's input before the next is read. */
  blockedBy: Turn | undefined;
  /** Belong to the host. */
  flushIsDue = false;
  quietMs = 0;
  /** Since the client left, if its requests have outlasted it. */
  lingeringMs: number | undefined;
  sentBytes = 0;
  private requestCount = 0;
  /** Of the latest request. */
  private clientId: string | null = null;
  /** Made for the first request or reply that is too large to hold. */
  largeFrames: LargeFrames | undefined;
  private readonly turns: Turn[] = [];

  constructor(
    readonly link: Link,
    private readonly host: ConnectionHost,
  ) {
    this.principal = { ...ANONYMOUS, host: link.remoteHost };
    this.seat = new Seat(link, host.clock);
  }

  /** Whether it is the client's turn: to send a request, or to take its replies. */
  get awaitsClient(): boolean {
    return this.turns.length === 0 && this.seat.gate?.isHolding !== true;
  }

  get caller(): CountedConnection['caller'] {
    const { tenant, user } = this.login?.isStranger === true ? { tenant: '', user: '' } : this.principal;
    return { tenant, user, host: this.link.remoteHost, clientId: clientLabel(this.clientId ?? '') };
  }

  get totals(): CountedConnection['totals'] {
    return [this.requestCount, this.link.receivedBytes, this.sentBytes];
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    const { link, turns, login, seat } = this;
    const services = this.host.services();
    const isBusy =
      this.blockedBy !== undefined || turns.length >= PIPELINE_MAX || link.backlogBytes >= BACKLOG_BYTES_MAX;
    if (services === undefined || isBusy) return false;
    if (login !== undefined && !login.isOpen) {
      if (turns.length > 0 || login.isPaused) return false;
      if (!login.screen(buffer.subarray(start, end))) return true;
    }
    const api = end - start >= 2 ? SERVED_APIS.get(buffer.readInt16BE(start)) : undefined;
    if (turns.length > 0 && !(api !== undefined && 'start' in api && api.isPipelined)) return false;
    this.quietMs = 0;
    if (!seat.hasJoined && !this.joinTenant(services)) return true;
    if (!seat.admits(services, api?.codec.key ?? -1, buffer, start, end)) return false;
    const { quotas } = seat;
    const share = seat.share!;
    share.begin();
    try {
      // Only the data path is written to let go of the frame's memory at once.
      const bytes =
        api !== undefined && 'start' in api ? buffer.subarray(start, end) : Buffer.from(buffer.subarray(start, end));
      this.dispatch(api, new Reader(bytes, 0, bytes.length, REQUEST_ELEMENTS_MAX), services);
    } catch (error) {
      if (!(error instanceof MalformedMessageError)) throw error;
      this.badFrame(error.message);
    }
    share.end();
    quotas?.handled(turns.length);
    return true;
  }

  lingers(): boolean {
    const frames = this.link.lookAhead?.(0);
    const isOneWay = frames === undefined ? this.largeFrames?.isOneWay : startsWithOneWayProduce(frames);
    if (isOneWay !== true) return false;
    this.lingeringMs = 0;
    return true;
  }

  bulk(start: Buffer, sizeBytes: number): BulkFrame | undefined {
    const payloads = this.login?.isStranger === true ? undefined : this.host.services()?.payloads;
    return payloads && this.forLargeFrames().receive(start, sizeBytes, payloads);
  }

  forLargeFrames(): LargeFrames {
    return (this.largeFrames ??= new LargeFrames(this, (reason, detail) => this.host.drop(this, reason, detail)));
  }

  drained(): void {
    this.quietMs = 0;
    this.largeFrames?.onDrained?.();
    this.seat.countUnread();
    this.readOn();
  }

  secured(subject: string | undefined): void {
    this.login?.secured(subject);
  }

  badFrame(reason: string): void {
    if (this.login?.takesBlameFor(reason) !== true) this.host.refused(this, reason);
  }

  closed(): void {
    for (const turn of this.turns.splice(0)) turn.onAbandoned?.();
    this.fetchSessions.close();
    this.largeFrames?.close();
    this.seat.close();
    this.host.closed(this);
  }

  turnChanged(): void {
    this.host.flushSoon(this);
  }

  /** Whether every earlier reply has been sent. */
  isNext(turn: Turn): boolean {
    return this.turns[0] === turn;
  }

  /** Sends the replies that are next in order, and reads on. */
  flush(): void {
    const { turns, link, seat } = this;
    let count = 0;
    while (count < turns.length && turns[count]!.isDone) count++;
    if (count > 0) {
      const done = turns.splice(0, count);
      sendReplies(link, done);
      this.quietMs = 0;
      this.order.answered(done[count - 1]!.streamPosition, link.receivedBytes);
      seat.gate?.answered(turns.length);
      seat.countUnread();
      // One that logs in and then says nothing counts too.
      if (!seat.hasJoined) this.joinTenant(this.host.services());
    }
    this.readOn();
  }

  private readOn(): void {
    const { link } = this;
    if (this.login?.hasFailed === true && this.awaitsClient && link.backlogBytes === 0) link.close('the login failed');
    else link.resume();
  }

  /** Counts the connection for its tenant, if that is known by now. Returns false if it had to be closed. */
  private joinTenant(services: Services | undefined): boolean {
    if (services === undefined || this.login?.isStranger === true) return true;
    const refusal = this.seat.join(services, this.principal);
    if (refusal !== undefined) this.host.overQuota(this, refusal);
    return refusal === undefined;
  }

  private dispatch(api: Api | DataApi | undefined, reader: Reader, services: Services): void {
    const { apiKey, apiVersion: version, correlationId, clientId } = readRequestHeader(reader);
    this.requestCount++;
    this.clientId = clientId;
    if (api === undefined) throw new BadFrameError(`API ${apiKey} is not served`);
    const { codec } = api;
    if (apiKey === ApiVersions.key && version > codec.versions.max) {
      this.begin(codec, 0, correlationId).reply(TOO_NEW_REPLY);
      return;
    }
    if (version < codec.versions.min || version > codec.versions.max)
      throw new BadFrameError(`${codec.name} v${version} is not served`);
    if (ROUTING_API_KEYS.includes(apiKey) && this.host.turnsAway(this)) return;
    if (version >= codec.flexibleFrom) reader.skipTaggedFields();
    const request = codec.decodeRequest(reader, version);
    const { listenerIndex } = this.host;
    const context: RequestContext = {
      version,
      clientId,
      clientHost: this.link.remoteHost,
      principal: this.principal,
      login: this.login,
      listenerIndex,
      services,
    };
    const turn = this.begin(codec, version, correlationId);
    if ('start' in api) api.start(request, context, turn);
    else void this.handle(api, request, context, turn, reader.position);
  }

  private begin(codec: ApiCodec<unknown, unknown>, version: number, correlationId: number): Turn {
    const turn = new Turn(this, codec, version, correlationId, this.link.acceptedBytes);
    this.turns.push(turn);
    this.blockedBy = turn;
    return turn;
  }

  private async handle(
    api: Api,
    request: unknown,
    context: RequestContext,
    turn: Turn,
    sizeBytes: number,
  ): Promise<void> {
    const share = sizeBytes >= BULK_REQUEST_BYTES ? this.seat.share : undefined;
    const startMs = this.host.clock.monotonicMs();
    share?.depart(sizeBytes, startMs);
    try {
      const response = await api.handle(request, context);
      if (!this.seat.hasJoined && this.login?.isStranger === false)
        await this.seat.payForLogin(context.services, this.principal);
      turn.reply(response);
    } catch (error) {
      this.host.logger.error({ err: error, api: api.codec.name, version: context.version }, 'a request failed');
      this.link.close('a request failed');
    }
    share?.arrive(sizeBytes, startMs);
  }
}
