import {
  type ClientCodec,
  decodeResponseFrame,
  encodeRequestFrame,
  LENGTH_BYTES,
} from '../../../wire/client-frames.js';
import type { ApiIdentity, VersionRange } from '../../../wire/codec.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { ApiVersions } from '../../../wire/generated/api-versions.js';
import { bufferPool } from '../../platform/buffer-pool.js';
import type { Clock, Timer } from '../../platform/clock.js';
import type { Address, Link, LinkHandler, Network } from '../../platform/network.js';

const CLIENT_ID = 'quorate-mirror';
const GREETING_TIMEOUT_MS = 5000;
/** A connection is given up once a reply is due and nothing at all has arrived for this long. */
const SILENCE_MS_MAX = 15_000;
const GREETING_BYTES_MAX = 1024 * 1024;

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

/** A reply whose bytes are views of pooled memory. Without `release`, that is simply collected. */
export interface Borrowed<Response> {
  readonly response: Response;
  release(): void;
}

/** A request, or the way to make one for the version that was agreed. */
export type RequestFor<Request> = Request | ((version: number) => Request);

interface Pending {
  readonly correlationId: number;
  /** Throws if the reply is malformed. */
  readonly take: (frame: Buffer) => void;
  readonly reject: (error: SourceError) => void;
}

/** One connection to one broker of the source. Requests are pipelined, and any failure ends them all. */
export class SourceConnection implements LinkHandler {
  /** By the monotonic clock: the login is about to run out, so new requests belong on a new connection. */
  retiresAtMs = Infinity;
  private readonly link: Link;
  private readonly pending: Pending[] = [];
  private readonly versions = new Map<number, VersionRange>();
  private lastCorrelationId = 0;
  private failure: SourceError | undefined;
  private watchdog: Timer | undefined;
  private silenceMsMax = GREETING_TIMEOUT_MS;

  constructor(
    readonly address: Address,
    network: Network,
    private readonly clock: Clock,
  ) {
    this.link = network.connect(address, this);
    this.link.frameBytesMax = GREETING_BYTES_MAX;
  }

  get isOpen(): boolean {
    return this.failure === undefined;
  }

  /** Learns what the broker speaks. Version 0 is the one that every broker answers. */
  async greet(replyBytesMax: number): Promise<void> {
    const { response } = await this.exchange(ApiVersions, 0, {});
    for (const { apiKey, minVersion, maxVersion } of checked(ApiVersions.name, response).apiKeys)
      this.versions.set(apiKey, { min: minVersion, max: maxVersion });
    this.link.frameBytesMax = replyBytesMax;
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

  async borrow<Request, Response>(
    codec: ClientCodec<Request, Response>,
    request: RequestFor<NoInfer<Request>>,
    wanted?: Partial<VersionRange>,
  ): Promise<Borrowed<Response>> {
    const version = this.versionOf(codec, wanted);
    if (version === undefined)
      throw new SourceError(`the source has no usable version of ${codec.name}`, ErrorCode.UnsupportedVersion);
    const body = typeof request === 'function' ? (request as (version: number) => Request)(version) : request;
    try {
      return await this.exchange(codec, version, body);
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
    this.failure = new SourceError(`${this.address.host}:${this.address.port}: ${reason}`);
    this.watchdog?.cancel();
    this.link.close(reason);
    for (const { reject } of this.pending.splice(0)) reject(this.failure);
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    const due = this.pending[0];
    try {
      if (end - start < LENGTH_BYTES || buffer.readInt32BE(start) !== due?.correlationId)
        throw new Error('it answers no request');
      due.take(buffer.subarray(start, end));
      this.pending.shift();
      if (this.retiresAtMs === -Infinity) this.retire();
    } catch (error) {
      this.close(`a reply is malformed: ${(error as Error).message}`);
    }
    return true;
  }

  badFrame(reason: string): void {
    this.close(reason);
  }

  drained(): void {}

  closed(reason: string): void {
    this.close(reason);
  }

  private exchange<Request, Response>(
    codec: ClientCodec<Request, Response>,
    version: number,
    request: NoInfer<Request>,
  ): Promise<Borrowed<Response>> {
    return new Promise((resolve, reject) => {
      if (this.failure !== undefined) return reject(this.failure);
      const correlationId = (this.lastCorrelationId = (this.lastCorrelationId + 1) | 0);
      const bytes = encodeRequestFrame(codec, version, request, correlationId, CLIENT_ID);
      const take = (frame: Buffer): void => {
        const memory = bufferPool.take(frame.length);
        const response = decodeResponseFrame(codec, version, memory.subarray(0, frame.copy(memory)));
        resolve({ response, release: () => bufferPool.give(memory) });
      };
      this.pending.push({ correlationId, take, reject });
      this.link.send(bytes);
      if (this.pending.length === 1) this.watch();
    });
  }

  private watch(): void {
    const { receivedBytes } = this.link;
    this.watchdog?.cancel();
    this.watchdog = this.clock.after(this.silenceMsMax, () => {
      if (this.pending.length === 0) return;
      if (this.link.receivedBytes > receivedBytes) this.watch();
      else this.close(`no reply for ${this.silenceMsMax / 1000} s`);
    });
  }
}
