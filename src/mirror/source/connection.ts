import {
  type ClientCodec,
  decodeResponseFrame,
  encodeRequestFrame,
  LENGTH_BYTES,
} from '../../../wire/client-frames.js';
import type { ApiIdentity, VersionRange } from '../../../wire/codec.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { ApiVersions } from '../../../wire/generated/api-versions.js';
import { Fetch } from '../../../wire/generated/fetch.js';
import type { Clock, Timer } from '../../platform/clock.js';
import type { Address, BulkFrame, Link, LinkHandler, Network } from '../../platform/network.js';
import type { Budget } from '../../service/payloads/budget.js';
import { type Account, Arrival, ARRIVAL_MS_MAX, type Held, hold } from './arrival.js';

const CLIENT_ID = 'quorate-mirror';
const GREETING_TIMEOUT_MS = 5000;
/** A connection is given up once a reply is due and nothing at all has arrived for this long. */
const SILENCE_MS_MAX = 15_000;
/** How a greeting ends at a listener of another protocol. */
const FOREIGN_LISTENER = /^a frame claims|^closed by the other side|ECONNRESET/;
/** A larger reply is read only once a budget has room for it. */
const FREE_REPLY_BYTES_MAX = 64 * 1024;
/** Holds the largest batch that can be copied. */
const FETCH_REPLY_BYTES_MAX = 256 * 1024 * 1024;
export const OTHER_REPLY_BYTES_MAX = 64 * 1024 * 1024;

/** The source is away, refuses, or makes no sense. The message holds no secret. */
export class SourceError extends Error {
  constructor(
    message: string,
    /** If the source answered with one. */
    readonly errorCode?: number,
  ) {
    super(message);
  }
}

/** Throws unless the part of a reply is there and has no error. */
export function checked<Part extends { readonly errorCode: number }>(what: string, part: Part | undefined): Part {
  if (part?.errorCode === ErrorCode.None) return part;
  throw new SourceError(`${what}: ${part === undefined ? 'no answer' : errorName(part.errorCode)}`, part?.errorCode);
}

/** A reply whose bytes are views of pooled memory, which counts against its account until the one `release`. */
export interface Borrowed<Response> {
  readonly response: Response;
  release(): void;
}

/** A request, or the way to make one for the version that was agreed. */
export type RequestFor<Request> = Request | ((version: number) => Request);

interface Pending {
  readonly correlationId: number;
  readonly bytesMax: number;
  readonly account: Account;
  /** Throws if the reply is malformed. */
  readonly take: (held: Held) => void;
  readonly reject: (error: SourceError) => void;
}

/** One connection to one broker of the source. Requests are pipelined, and any failure ends them all. */
export class SourceConnection implements LinkHandler {
  /** By the monotonic clock: the login is about to run out, so new requests belong on a new connection. */
  retiresAtMs = Infinity;
  private readonly link: Link;
  private readonly pending: Pending[] = [];
  private readonly versions = new Map<number, VersionRange>();
  private arrival: Arrival | undefined;
  private lastCorrelationId = 0;
  private failure: SourceError | undefined;
  private watchdog: Timer | undefined;
  private silenceMsMax = GREETING_TIMEOUT_MS;

  constructor(
    readonly address: Address,
    network: Network,
    private readonly clock: Clock,
    private readonly replyMemory: Budget,
  ) {
    this.link = network.connect(address, this);
    this.link.frameBytesMax = this.link.bulkBytesMin = FREE_REPLY_BYTES_MAX;
  }

  get isOpen(): boolean {
    return this.failure === undefined;
  }

  /** Learns what the broker speaks. Version 0 is the one that every broker answers. */
  async greet(): Promise<void> {
    const { response } = await this.exchange(ApiVersions, 0, {});
    for (const { apiKey, minVersion, maxVersion } of checked(ApiVersions.name, response).apiKeys)
      this.versions.set(apiKey, { min: minVersion, max: maxVersion });
    this.link.frameBytesMax = FETCH_REPLY_BYTES_MAX;
    this.silenceMsMax = SILENCE_MS_MAX;
  }

  /** The highest version that both sides have, within `wanted`. */
  versionOf({ key, versions }: ApiIdentity, wanted: Partial<VersionRange> = {}): number | undefined {
    const theirs = this.versions.get(key);
    if (theirs === undefined) return undefined;
    const version = Math.min(theirs.max, versions.max, wanted.max ?? Infinity);
    return version >= Math.max(theirs.min, versions.min, wanted.min ?? 0) ? version : undefined;
  }

  /** Rejects with SourceError. Error codes in the reply are the caller's to look at. */
  async send<Request, Response>(
    codec: ClientCodec<Request, Response>,
    request: RequestFor<NoInfer<Request>>,
    wanted?: Partial<VersionRange>,
  ): Promise<Response> {
    return (await this.borrow(codec, request, wanted)).response;
  }

  /** Without an `account`, the reply counts against `replyMemory` while it arrives, and needs no release. */
  async borrow<Request, Response>(
    codec: ClientCodec<Request, Response>,
    request: RequestFor<NoInfer<Request>>,
    wanted?: Partial<VersionRange>,
    account?: Account,
  ): Promise<Borrowed<Response>> {
    const version = this.versionOf(codec, wanted);
    if (version === undefined)
      throw new SourceError(`the source has no usable version of ${codec.name}`, ErrorCode.UnsupportedVersion);
    const body = typeof request === 'function' ? (request as (version: number) => Request)(version) : request;
    try {
      return await this.exchange(codec, version, body, account);
    } catch (error) {
      // Requests repeat the source's names, and one that is not UTF-8 can grow too long to encode.
      if (error instanceof RangeError) throw new SourceError(`${codec.name}: ${error.message}`);
      throw error;
    }
  }

  /** Closes once the requests that are under way have their replies. */
  retire(): void {
    this.retiresAtMs = -Infinity;
    if (this.pending.length === 0) this.close('the connection was retired');
  }

  close(reason: string): void {
    if (this.failure !== undefined) return;
    const hint =
      this.versions.size === 0 && FOREIGN_LISTENER.test(reason) ? ' (it may need TLS, or be no Kafka listener)' : '';
    this.failure = new SourceError(`${this.address.host}:${this.address.port}: ${reason}${hint}`);
    this.watchdog?.cancel();
    this.link.close(reason);
    this.arrival?.abandon();
    for (const { reject } of this.pending.splice(0)) reject(this.failure);
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    const held = hold(end - start);
    buffer.copy(held.bytes, 0, start, end);
    this.arrived(held);
    return true;
  }

  bulk(_start: Buffer, sizeBytes: number): BulkFrame | undefined {
    const due = this.pending[0];
    // Also what a listener of another protocol seems to send. The link refuses it.
    if (sizeBytes > this.link.frameBytesMax) return undefined;
    if (due === undefined || sizeBytes > due.bytesMax) {
      this.close(`a reply claims ${sizeBytes} bytes; the limit is ${due?.bytesMax ?? 0}`);
      return undefined;
    }
    return (this.arrival = new Arrival(due.account, sizeBytes, this.clock, {
      resume: () => this.link.resume(),
      arrived: (held) => this.arrived(held),
      failed: (error) => this.close(`a reply cannot be held: ${String(error)}`),
    }));
  }

  badFrame(reason: string): void {
    this.close(reason);
  }

  drained(): void {}

  closed(reason: string): void {
    this.close(reason);
  }

  private arrived(held: Held): void {
    const due = this.pending[0];
    this.arrival = undefined;
    try {
      if (held.bytes.length < LENGTH_BYTES || held.bytes.readInt32BE(0) !== due?.correlationId)
        throw new Error('it answers no request');
      due.take(held);
      this.pending.shift();
      if (this.retiresAtMs === -Infinity) this.retire();
    } catch (error) {
      held.disown();
      this.close(`a reply is malformed: ${(error as Error).message}`);
    }
  }

  private exchange<Request, Response>(
    codec: ClientCodec<Request, Response>,
    version: number,
    request: NoInfer<Request>,
    account?: Account,
  ): Promise<Borrowed<Response>> {
    return new Promise((resolve, reject) => {
      if (this.failure !== undefined) return reject(this.failure);
      const correlationId = (this.lastCorrelationId = (this.lastCorrelationId + 1) | 0);
      const bytes = encodeRequestFrame(codec, version, request, correlationId, CLIENT_ID);
      const take = (held: Held): void => {
        resolve({ response: decodeResponseFrame(codec, version, held.bytes), release: () => held.release() });
        if (account === undefined) held.disown();
      };
      const bytesMax = codec.key === Fetch.key ? FETCH_REPLY_BYTES_MAX : OTHER_REPLY_BYTES_MAX;
      const payer = account ?? { budget: this.replyMemory, tenant: '' };
      this.pending.push({ correlationId, bytesMax, account: payer, take, reject });
      this.link.send(bytes);
      if (this.pending.length === 1) this.watch();
    });
  }

  private watch(): void {
    const { receivedBytes } = this.link;
    // Time in which this node did not read is no silence of the source's.
    const hasWaited = this.arrival?.isWaiting === true;
    this.watchdog?.cancel();
    this.watchdog = this.clock.after(this.silenceMsMax, () => {
      if (this.pending.length === 0) return;
      if (this.arrival?.isInTheWay === true)
        this.close(`a reply has taken over ${ARRIVAL_MS_MAX / 1000} s to arrive, while others wait for its memory`);
      else if (this.link.receivedBytes > receivedBytes || hasWaited || this.arrival?.isWaiting === true) this.watch();
      else this.close(`no reply for ${this.silenceMsMax / 1000} s`);
    });
  }
}
