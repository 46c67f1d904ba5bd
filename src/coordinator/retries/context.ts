import type { FailureRules } from '../../config/failure-rules.js';
import { MiB } from '../../config/quantities.js';
import type { GroupKey } from '../groups/records.js';
import type { Lane } from './lane.js';
import type { Place } from './records.js';
import type { DeathCause } from './rules.js';
import type { RetryStore } from './store.js';

/** Records that a member was given before a bound was reached may still be set aside, up to this much beyond it. */
export const SLACK_RECORDS = 100_000;
export const SLACK_BYTES = 128 * MiB;
/** What one operation sets aside, hands out or settles. One record may exceed the bytes. */
export const STEP_RECORDS = 1000;
export const STEP_BYTES = MiB;

export type RetryEvent = 'failed' | 'held' | 'redelivered' | 'settled' | 'redriven' | 'shadowed' | 'skipped';

export interface RetryEvents {
  count(key: GroupKey, event: RetryEvent, recordCount: number): void;
  died(key: GroupKey, place: Place, offset: number, cause: DeathCause): void;
}

/** All that the decisions can reach. */
export interface RetryContext {
  readonly store: RetryStore;
  readonly events: RetryEvents;
  wallMs(): number;
  /** From 0 to 1. */
  jitter(): number;
  /** How many more records may wait in the tenant. Negative past its bound. */
  tenantRoom(tenant: string): number;
  isOverStorageQuota(tenant: string): boolean;
}

/** One partition as one group reads it. */
export interface Site extends Place {
  readonly key: GroupKey;
  readonly rules: FailureRules;
  readonly topicRevision: number;
}

/** What is left until the nearest bound. Zero or less at or past it. */
export function roomIn(context: RetryContext, { key, rules }: Site, lane: Lane | undefined) {
  return {
    recordCount: Math.min(rules.waitingRecordsMax - (lane?.waitingCount ?? 0), context.tenantRoom(key.tenant)),
    sizeBytes: rules.waitingBytesMax - (lane?.sizeBytes ?? 0),
  };
}

export function isFull(context: RetryContext, site: Site, lane: Lane): boolean {
  const { recordCount, sizeBytes } = roomIn(context, site, lane);
  return recordCount <= 0 || sizeBytes <= 0;
}
