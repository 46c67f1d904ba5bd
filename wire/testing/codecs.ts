import type { ApiCodec, ApiIdentity } from '../codec.js';
import { Reader } from '../reader.js';
import { Writer } from '../writer.js';

export type AnyCodec = ApiCodec<unknown, unknown, unknown, unknown>;
export type Side = 'Request' | 'Response';

export function encode(codec: AnyCodec, side: Side, message: unknown, version: number): Buffer {
  // Starting this small makes nearly every message move to a larger buffer on the way.
  const writer = new Writer(Buffer.alloc(3));
  codec[`encode${side}`](writer, message, version);
  return writer.finish();
}

export function decodeWhole(codec: AnyCodec, side: Side, bytes: Buffer, version: number): unknown {
  const reader = new Reader(bytes);
  const message = codec[`decode${side}`](reader, version);
  if (reader.remaining > 0) throw new Error(`${codec.name} v${version} left ${reader.remaining} bytes unread`);
  return message;
}

export function versionsOf({ versions }: ApiIdentity): number[] {
  return Array.from({ length: versions.max - versions.min + 1 }, (_, index) => versions.min + index);
}
