// A client's side of the framing.
import type { ApiCodec } from './codec.js';
import { readResponseHeader, writeRequestHeader } from './headers.js';
import { MalformedMessageError, Reader } from './reader.js';
import { Writer } from './writer.js';

export const LENGTH_BYTES = 4;

export type ClientCodec<RequestInput, Response> = ApiCodec<unknown, never, RequestInput, Response>;

/** A request with its length prefix. */
export function encodeRequestFrame<Request>(
  codec: ClientCodec<Request, unknown>,
  version: number,
  request: NoInfer<Request>,
  correlationId: number,
  clientId = 'wire-client',
): Buffer {
  const writer = new Writer();
  writer.int32(0);
  writeRequestHeader(writer, codec, version, correlationId, clientId);
  codec.encodeRequest(writer, request, version);
  const frame = writer.finish();
  frame.writeInt32BE(frame.length - LENGTH_BYTES);
  return frame;
}

/** Decodes a reply given without its length prefix, and insists that every byte of it belongs to this version. */
export function decodeResponseFrame<Response>(
  codec: ClientCodec<never, Response>,
  version: number,
  frame: Buffer,
): Response {
  const reader = new Reader(frame);
  readResponseHeader(reader, codec, version);
  const response = codec.decodeResponse(reader, version);
  if (reader.remaining > 0)
    throw new MalformedMessageError(`${reader.remaining} stray bytes after ${codec.name} v${version} reply`);
  return response;
}
