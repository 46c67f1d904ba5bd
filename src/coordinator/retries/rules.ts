// What the policies and settings mean for one record.
import { hash } from 'node:crypto';
import type { DecodedRecord } from '../../../wire/records.js';
import type { FailureRules } from '../../config/failure-rules.js';
import { MiB } from '../../config/quantities.js';
import type { TopicInfo } from '../../control/view.js';
import { recordBytes } from '../groups/limits.js';
import type { GroupKey } from '../groups/records.js';
import type { Attempt, Order, Status, Waiting } from './records.js';

/** A longer key is known by its digest. */
export const PLAIN_KEY_BYTES_MAX = 64;
/** A larger body is stored in parts of about this size. */
const PART_BYTES = 2 * MiB;
export const ERROR_LENGTH_MAX = 1000;
const ERROR_CLASS_LENGTH_MAX = 100;
export const HISTORY_LENGTH_MAX = 20;
/** Leaves 10 bits of a safe integer for a topic's growths. */
const VERSIONS_PER_GROWTH = 2 ** 43;
const HEADER_OVERHEAD_BYTES = 8;

export interface Failure {
  readonly error: string;
  readonly errorClass: string;
  readonly isRetriable: boolean;
}

export function keyIdOf(key: Buffer | null): string | null {
  if (key === null) return null;
  return (key.length <= PLAIN_KEY_BYTES_MAX ? key : hash('sha256', key, 'buffer')).toString('latin1');
}

/** Records without a key have no order to keep. */
export function orderUnder({ policy }: FailureRules, keyId: string | null): Order {
  if (policy === 'pause-partition') return 'partition';
  return policy === 'pause-key' && keyId !== null ? 'key' : 'none';
}

/** A record's version is this plus its offset. A growth moves a key to a new partition, whose versions are all higher. */
export function firstVersionOf({ record }: TopicInfo, partitionIndex: number): number {
  return (record.growths ?? []).filter(({ firstIndex }) => firstIndex <= partitionIndex).length * VERSIONS_PER_GROWTH;
}

export function waitingOf(
  key: GroupKey,
  record: DecodedRecord,
  rest: Pick<Waiting, 'order' | 'keyId' | 'firstSeenAtMs' | 'topicRevision'>,
): Waiting {
  const bodyBytes = record.headers.reduce(
    (sum, header) => sum + HEADER_OVERHEAD_BYTES + Buffer.byteLength(header.key) + (header.value?.length ?? 0),
    (record.key?.length ?? 0) + (record.value?.length ?? 0),
  );
  const fixedBytes = recordBytes(key.tenant, key.groupId, rest.keyId ?? '');
  const sizeBytes = fixedBytes + bodyBytes;
  if (bodyBytes > PART_BYTES) return { ...rest, sizeBytes, partCount: Math.ceil(bodyBytes / PART_BYTES) };
  return { ...rest, sizeBytes, body: record };
}

/** Doubles from `retry.backoff.ms` up to its maximum. Jitter, from 0 to 1, only ever adds: up to half as much again. */
export function backoffMs(rules: FailureRules, failureCount: number, jitter: number): number {
  const doubled = rules.backoffMs * 2 ** Math.min(failureCount - 1, 40);
  return Math.ceil(Math.max(rules.backoffMs, Math.min(doubled, rules.backoffMaxMs)) * (1 + jitter / 2));
}

export type DeathCause = 'not_retriable' | 'attempts' | 'age';

export function afterFailure(
  before: Status | undefined,
  { errorClass, isRetriable }: Failure,
  rules: FailureRules,
  { nowMs, jitter, serial }: { nowMs: number; jitter: number; serial: number },
): { status: Status; cause: DeathCause | undefined } {
  const roundAttempts = (before?.roundAttempts ?? 0) + 1;
  const roundStartedAtMs = before === undefined || before.roundAttempts === 0 ? nowMs : before.roundStartedAtMs;
  // The clock counts whole milliseconds, and part of this one has passed.
  const dueAtMs = nowMs + 1 + backoffMs(rules, roundAttempts, jitter);
  let cause: DeathCause | undefined;
  if (!isRetriable) cause = 'not_retriable';
  else if (roundAttempts >= rules.attemptsMax) cause = 'attempts';
  else if (dueAtMs - roundStartedAtMs > rules.ageMaxMs) cause = 'age';
  const status: Status = {
    state: cause === undefined ? 'retrying' : 'dead',
    attempts: (before?.attempts ?? 0) + 1,
    roundAttempts,
    roundStartedAtMs,
    failedAtMs: nowMs,
    dueAtMs,
    errorClass,
    serial,
    isPublished: false,
  };
  return { status, cause };
}

/** A redriven record gets its next attempt however long its consumer is away. */
export function isTooOld({ roundAttempts, roundStartedAtMs }: Status, rules: FailureRules, nowMs: number): boolean {
  return roundAttempts > 0 && nowMs - roundStartedAtMs > rules.ageMaxMs;
}

/** Keeps the first attempt and the latest. */
export function withAttempt(history: readonly Attempt[], attempt: Attempt): Attempt[] {
  return [...history.slice(0, 1), ...history.slice(1).slice(2 - HISTORY_LENGTH_MAX), attempt];
}

/** Without a class, an error in the form "TypeError: ..." gives its own. */
export function failureOf(error: string, errorClass: string | undefined, isRetriable: boolean): Failure {
  const named = errorClass || /^[\w.$-]+(?=:|$)/.exec(error.slice(0, ERROR_LENGTH_MAX))?.[0] || 'Error';
  return { error: error.slice(0, ERROR_LENGTH_MAX), errorClass: named.slice(0, ERROR_CLASS_LENGTH_MAX), isRetriable };
}
