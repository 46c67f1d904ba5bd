// What the offsets topic holds of a group's failures. It shares the group's partition, so setting a record aside and
// committing past it are steps of one ordered log.
import type { DecodedRecord } from '../../../wire/records.js';
import type { GroupKey } from '../groups/records.js';

export interface Place {
  readonly topicId: string;
  readonly partitionIndex: number;
}

/** Which later records wait behind this one. The position in this list is stored. */
export const ORDERS = ['none', 'key', 'partition'] as const;
export type Order = (typeof ORDERS)[number];

/** A record that has been set aside. It is written once. */
export interface Waiting {
  readonly order: Order;
  /** From `keyIdOf`. */
  readonly keyId: string | null;
  /** What it takes in the log. */
  readonly sizeBytes: number;
  readonly firstSeenAtMs: number;
  /** A revision of the metadata store at which the topic existed. */
  readonly topicRevision: number;
  /** Only while it is being written: a load leaves bodies in the log. Absent too if it comes in parts. */
  readonly body?: DecodedRecord | undefined;
  /** A body that is too large for one operation follows in this many 'part' records. */
  readonly partCount?: number | undefined;
}

/** A skipped record is remembered until the group has committed past it. The position in this list is stored. */
export const STATES = ['retrying', 'dead', 'skipped'] as const;
export type State = (typeof STATES)[number];

/** Of a record that has failed. One that only waits its turn has none. */
export interface Status {
  readonly state: State;
  readonly attempts: number;
  /** The bounds apply to a round, and a redrive starts a new one. */
  readonly roundAttempts: number;
  readonly roundStartedAtMs: number;
  readonly failedAtMs: number;
  readonly dueAtMs: number;
  readonly errorClass: string;
  /** Orders its last failure among the others and the redrives, with no clock. */
  readonly serial: number;
  /** A dead letter is known to be in the topic of dead letters. */
  readonly isPublished: boolean;
}

export interface Attempt {
  readonly atMs: number;
  readonly errorClass: string;
  readonly error: string;
}

/** Offsets that a member had been given before a key was paused. Those of that key have yet to be set aside. */
export interface Debt {
  readonly memberId: string;
  readonly fromOffset: number;
  readonly toOffset: number;
}

/** Chooses among a group's failed records. */
export interface Scope {
  readonly topicId?: string | undefined;
  readonly partitionIndex?: number | undefined;
  readonly offsets?: readonly number[] | undefined;
  readonly keyId?: string | undefined;
  readonly errorClass?: string | undefined;
  /** Without it, only dead letters. */
  readonly includesRetrying: boolean;
}

export interface Redrive {
  readonly scope: Scope;
  /** Records that fail after this serial are not part of it. */
  readonly frozenAt: number;
  /** Copies go there, and the records themselves stay as they are. */
  readonly shadowTopicId: string | null;
  readonly recordsPerSecond: number;
  readonly partitionRecordsPerSecond: number;
  readonly state: 'running' | 'paused' | 'cancelled' | 'done';
  readonly startedAtMs: number;
  readonly total: number;
  readonly done: number;
  /** For a shadow, the last offset that has been copied, by `placeOf`. */
  readonly cursors: Readonly<Record<string, number>>;
}

type AtOffset = Place & { readonly offset: number };

/** A null value deletes the entity. */
export type RetryRecord = { readonly key: GroupKey } & (
  | (AtOffset & { readonly kind: 'waiting'; readonly value: Waiting | null })
  | (AtOffset & { readonly kind: 'status'; readonly value: Status | null })
  | (AtOffset & { readonly kind: 'history'; readonly value: readonly Attempt[] | null })
  | (AtOffset & { readonly kind: 'part'; readonly index: number; readonly value: Buffer | null })
  | (Place & { readonly kind: 'debt'; readonly value: Debt | null })
  | { readonly kind: 'redrive'; readonly redriveId: string; readonly value: Redrive | null }
);

/** The position in this list is stored. */
export const RETRY_KINDS = ['waiting', 'status', 'history', 'debt', 'redrive', 'part'] as const;

const KIND_SET: ReadonlySet<string> = new Set(RETRY_KINDS);

export function isRetryRecord(record: { readonly kind: string }): record is RetryRecord {
  return KIND_SET.has(record.kind);
}
