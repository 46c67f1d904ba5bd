// Where large payloads and old segments are kept. Keys are made only of ids, and none is written twice.
import { type Random, randomUuid } from '../platform/random.js';

/** S3's limit for one PUT. Nothing here comes near it, so there are no multipart uploads to leave half done. */
export const OBJECT_BYTES_MAX = 5_000_000_000;

/** From `start` up to, but without, `end`. */
export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

export interface ObjectFacts {
  readonly key: string;
  readonly sizeBytes: number;
}

/** Lets whoever holds it make one kind of request, with these headers, until it expires. */
export interface SignedRequest {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** A store's own failures are `ObjectStoreError`s. A call that makes no progress for `object.store.timeout.ms` fails. */
export interface ObjectStore {
  /**
   * The object appears whole and durable, or not at all. If `body` throws, even after its last chunk, or is not
   * `sizeBytes` long, it does not appear. Chunks must stay as they are. A failure is not retried, and the object may
   * exist after one.
   */
  put(
    key: string,
    body: AsyncIterable<Buffer> | Iterable<Buffer>,
    sizeBytes: number,
    signal?: AbortSignal,
  ): Promise<void>;
  /** Starts at the first `next`. Gives every byte that was asked for, or throws. The chunks are the caller's to keep. */
  get(key: string, range?: ByteRange, signal?: AbortSignal): AsyncIterable<Buffer>;
  /** Undefined if there is no such object. */
  stat(key: string): Promise<ObjectFacts | undefined>;
  /** Succeeds if there is no such object. */
  delete(key: string): Promise<void>;
  /** In no order. */
  list(prefix: string): AsyncIterable<ObjectFacts>;
  copy(fromKey: string, toKey: string): Promise<void>;
  /** For a PUT of exactly this size. It can be used again until it expires, so copy what it wrote before trusting it. */
  uploadUrl?(key: string, sizeBytes: number, validMs: number): Promise<SignedRequest>;
  downloadUrl?(key: string, validMs: number): Promise<SignedRequest>;
  close(): void;
}

/** 'damaged' is an object that is there, but is not what was written. */
export type ObjectFailure = 'missing' | 'damaged' | 'denied' | 'unavailable';

/** Its message is safe to log: it holds no credential, and no text of the service's own. */
export class ObjectStoreError extends Error {
  constructor(
    readonly reason: ObjectFailure,
    message: string,
  ) {
    super(message);
  }
}

export function objectKey(clusterId: string, topicId: string, partition: number, kind: string, random: Random): string {
  return `${clusterId}/${topicId}/${partition}.${randomUuid(random)}.${kind}`;
}

export function checkKey(key: string): void {
  if (!/^[\w-][\w.-]*(?:\/[\w-][\w.-]*)*$/.test(key)) throw new RangeError('the key of an object is not made of ids');
}

/** Holds the last bytes back until the source has ended well, so that a store never completes a bad object. */
export async function* exactly(
  body: AsyncIterable<Buffer> | Iterable<Buffer>,
  sizeBytes: number,
): AsyncGenerator<Buffer> {
  if (sizeBytes > OBJECT_BYTES_MAX) throw new RangeError(`an object cannot have ${sizeBytes} bytes`);
  let seenBytes = 0;
  let last: Buffer | undefined;
  for await (const chunk of body) {
    if (chunk.length === 0) continue;
    seenBytes += chunk.length;
    if (seenBytes > sizeBytes) throw new RangeError(`the body is longer than its stated ${sizeBytes} bytes`);
    if (seenBytes < sizeBytes) yield chunk;
    else last = chunk;
  }
  if (seenBytes < sizeBytes) throw new RangeError(`the body has ${seenBytes} of its stated ${sizeBytes} bytes`);
  if (last !== undefined) yield last;
}
