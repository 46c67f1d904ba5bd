import type { ApiIdentity } from './codec.js';
import type { Reader } from './reader.js';
import type { Writer } from './writer.js';

const API_VERSIONS_KEY = 18;

export interface RequestHeader {
  readonly apiKey: number;
  readonly apiVersion: number;
  readonly correlationId: number;
  /** Empty if the client sent none. */
  readonly clientId: string;
}

/** Reads what all versions share. For a flexible version, the caller goes on with `reader.skipTaggedFields()`. */
export function readRequestHeader(reader: Reader): RequestHeader {
  return {
    apiKey: reader.int16(),
    apiVersion: reader.int16(),
    correlationId: reader.int32(),
    clientId: reader.nullableString(false) ?? '',
  };
}

export function writeRequestHeader(
  writer: Writer,
  codec: ApiIdentity,
  version: number,
  correlationId: number,
  clientId: string | null,
): void {
  writer.int16(codec.key);
  writer.int16(version);
  writer.int32(correlationId);
  // Never compact: a broker must be able to read it from a version it does not know.
  writer.nullableString(clientId, false);
  if (version >= codec.flexibleFrom) writer.uvarint(0);
}

export function writeResponseHeader(writer: Writer, codec: ApiIdentity, version: number, correlationId: number): void {
  writer.int32(correlationId);
  if (responseHeaderIsFlexible(codec, version)) writer.uvarint(0);
}

/** Returns the correlation id. */
export function readResponseHeader(reader: Reader, codec: ApiIdentity, version: number): number {
  const correlationId = reader.int32();
  if (responseHeaderIsFlexible(codec, version)) reader.skipTaggedFields();
  return correlationId;
}

/** A client reads the ApiVersions reply before it knows what the broker speaks, so that header never changes. */
function responseHeaderIsFlexible(codec: ApiIdentity, version: number): boolean {
  return version >= codec.flexibleFrom && codec.key !== API_VERSIONS_KEY;
}
