// Waiting records as callers see them.
import type { DecodedRecord } from '../../../wire/records.js';
import { idPrefixOf, MESSAGE_ID_HEADER } from '../../../wire/message-id.js';

/** Bytes are in base64. */
export interface EncodedRecord {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly id: string;
  readonly timestamp: number;
  readonly key: string | null;
  readonly value: string | null;
  readonly headers: readonly { readonly key: string; readonly value: string | null }[];
}

export function idOf(topic: string, partition: number, { offset, headers }: DecodedRecord): string {
  return (
    headers.findLast(({ key }) => key === MESSAGE_ID_HEADER)?.value?.toString() ?? idPrefixOf(topic, partition) + offset
  );
}

export function encodeRecord(topic: string, partition: number, record: DecodedRecord): EncodedRecord {
  return {
    topic,
    partition,
    offset: record.offset,
    id: idOf(topic, partition, record),
    timestamp: record.timestampMs,
    key: base64(record.key),
    value: base64(record.value),
    headers: record.headers.map(({ key, value }) => ({ key, value: base64(value) })),
  };
}

export function isoTime(wallMs: number): string {
  return new Date(wallMs).toISOString();
}

function base64(bytes: Buffer | null): string | null {
  return bytes === null ? null : bytes.toString('base64');
}
