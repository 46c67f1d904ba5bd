// Waiting records as callers see them.
import type { DecodedRecord } from '../../../wire/records.js';
import { idPrefixOf, MESSAGE_ID_HEADER } from '../../../wire/message-id.js';
import type { Describe, PayloadLink } from '../payloads/links.js';

/** Bytes are in base64. */
export interface EncodedRecord {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly id: string;
  readonly timestamp: number;
  readonly key: string | null;
  readonly value: string | null;
  /** In place of a large value. */
  readonly payload?: PayloadLink | undefined;
  readonly headers: readonly { readonly key: string; readonly value: string | null }[];
}

export function idOf(topic: string, partition: number, { offset, headers }: DecodedRecord): string {
  return (
    headers.findLast(({ key }) => key === MESSAGE_ID_HEADER)?.value?.toString() ?? idPrefixOf(topic, partition) + offset
  );
}

/** Without `describe`, a large value is left out. */
export function encodeRecord(
  topic: string,
  partition: number,
  record: DecodedRecord,
  describe?: Describe,
): EncodedRecord {
  const { reference } = record;
  return {
    topic,
    partition,
    offset: record.offset,
    id: idOf(topic, partition, record),
    timestamp: record.timestampMs,
    key: base64(record.key),
    ...(reference === undefined ? { value: base64(record.value) } : { value: null, payload: describe?.(reference) }),
    headers: record.headers.map(({ key, value }) => ({ key, value: base64(value) })),
  };
}

export function isoTime(wallMs: number): string {
  return new Date(wallMs).toISOString();
}

function base64(bytes: Buffer | null): string | null {
  return bytes === null ? null : bytes.toString('base64');
}
