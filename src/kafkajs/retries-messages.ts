// What a handler is given, and what is made of the errors that it throws.
import { createHash } from 'node:crypto';
import type { EachMessagePayload, IHeaders, KafkaMessage } from 'kafkajs';
import { idPrefixOf, MESSAGE_ID_HEADER } from '../../wire/message-id.js';
import type { PayloadLink } from './payloads-transfer.js';

const PLAIN_KEY_BYTES_MAX = 64;
const ERROR_LENGTH_MAX = 1000;

export interface Delivery {
  /** The same in every delivery of the record. Store it with the effect to apply that only once. */
  readonly id: string;
  /** 1, and one more for each failure that the broker has been told of. */
  readonly attempt: number;
  /** Under the policy `versioned`. Of two records of a key, the later has the higher one. */
  readonly version: number | undefined;
}

export type RetriedMessagePayload = EachMessagePayload & { readonly delivery: Delivery };

/** Makes a dead letter of the record at once. So does any error whose `retriable` is false. */
export class NotRetriableError extends Error {
  override readonly name: string = 'NotRetriableError';
  readonly retriable = false;
}

/** As `retries:fetch` gives it, with its bytes in base64. */
export interface RedeliveredMessage {
  readonly offset: number;
  readonly timestamp: number;
  readonly key: string | null;
  readonly value: string | null;
  readonly payload?: PayloadLink;
  readonly headers: readonly { readonly key: string; readonly value: string | null }[];
  readonly attempt: number;
}

/** A key as the broker lists it among the paused ones. */
export function keyNameOf(key: Buffer): string {
  return (key.length <= PLAIN_KEY_BYTES_MAX ? key : createHash('sha256').update(key).digest()).toString('base64');
}

export function idOf(topic: string, partition: number, { headers, offset }: KafkaMessage): string {
  const given = headers?.[MESSAGE_ID_HEADER];
  return (Array.isArray(given) ? given.at(-1) : given)?.toString() ?? idPrefixOf(topic, partition) + offset;
}

/** As kafkajs would have decoded it: a header that is repeated becomes a list. */
export function toKafkaMessage({ offset, timestamp, key, value, headers }: RedeliveredMessage): KafkaMessage {
  const grouped = new Map<string, (Buffer | null)[]>();
  for (const header of headers) grouped.set(header.key, [...(grouped.get(header.key) ?? []), bytesOf(header.value)]);
  const named = Array.from(grouped, ([name, values]) => [name, values.length === 1 ? values[0] : values]);
  return {
    offset: String(offset),
    timestamp: String(timestamp),
    attributes: 0,
    key: bytesOf(key),
    value: bytesOf(value),
    headers: Object.fromEntries(named) as IHeaders,
  };
}

export function describeError(thrown: unknown): { error: string; errorClass: string; retriable: boolean } {
  const { name, message, retriable } = Object(thrown) as { name?: unknown; message?: unknown; retriable?: unknown };
  const className = thrown instanceof Error && name === 'Error' ? thrown.constructor.name : name;
  const text =
    typeof message === 'string' ? message : typeof thrown === 'object' ? 'not an Error' : String(thrown as string);
  return {
    error: text.slice(0, ERROR_LENGTH_MAX),
    errorClass: typeof className === 'string' ? className.slice(0, ERROR_LENGTH_MAX) : 'Error',
    retriable: retriable !== false,
  };
}

function bytesOf(base64: string | null): Buffer | null {
  return base64 === null ? null : Buffer.from(base64, 'base64');
}
