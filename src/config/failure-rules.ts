import type { Settings } from './schema.js';
import { type TopicOverrides, valueOf } from './topic-config.js';

/** What happens to a topic's records when a consumer reports that they failed. */
export interface FailureRules {
  readonly policy: Settings['failure.policy'];
  readonly backoffMs: number;
  readonly backoffMaxMs: number;
  readonly attemptsMax: number;
  readonly ageMaxMs: number;
  /** For each partition and group. */
  readonly waitingRecordsMax: number;
  readonly waitingBytesMax: number;
}

export function resolveFailureRules(overrides: TopicOverrides, settings: Settings): FailureRules {
  return {
    policy: valueOf('failure.policy', overrides, settings),
    backoffMs: valueOf('retry.backoff.ms', overrides, settings),
    backoffMaxMs: valueOf('retry.backoff.max.ms', overrides, settings),
    attemptsMax: valueOf('retry.max.attempts', overrides, settings),
    ageMaxMs: valueOf('retry.max.age.ms', overrides, settings),
    waitingRecordsMax: valueOf('retry.max.waiting.records', overrides, settings),
    waitingBytesMax: valueOf('retry.max.waiting.bytes', overrides, settings),
  };
}
