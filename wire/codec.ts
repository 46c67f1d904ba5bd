import type { Reader } from './reader.js';
import type { Writer } from './writer.js';

/** Kafka's "no id". */
export const ZERO_UUID = 'AAAAAAAAAAAAAAAAAAAAAA';

export const EMPTY_BYTES: Buffer = Buffer.alloc(0);

export interface VersionRange {
  readonly min: number;
  readonly max: number;
}

/** What headers need to know of an API. */
export interface ApiIdentity {
  readonly key: number;
  readonly name: string;
  readonly versions: VersionRange;
  /** The first version with compact lengths and tagged fields, or Infinity. */
  readonly flexibleFrom: number;
}

/** Both directions of one API. A server needs only the first two type arguments. */
export interface ApiCodec<Request, ResponseInput, RequestInput = never, Response = unknown> extends ApiIdentity {
  decodeRequest(reader: Reader, version: number): Request;
  encodeRequest(writer: Writer, request: RequestInput, version: number): void;
  decodeResponse(reader: Reader, version: number): Response;
  encodeResponse(writer: Writer, response: ResponseInput, version: number): void;
}

/** A version without a known layout would be read or written as a neighbouring one, silently wrong. */
export function assertVersion({ name, versions }: ApiIdentity, version: number): void {
  if (!(version >= versions.min && version <= versions.max)) {
    throw new RangeError(`${name} has versions ${versions.min} to ${versions.max}, not ${version}`);
  }
}
