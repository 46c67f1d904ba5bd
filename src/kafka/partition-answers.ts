import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { Refusal } from '../control/refusal.js';
import { groupBy } from '../platform/lists.js';

const FIRST_VERSION_WITH_TOPIC_IDS = 13;

/** Nests partitions under their topics, each topic where it first appears. */
export function byTopic<Item extends { readonly topic: string }>(items: readonly Item[]): [string, Item[]][] {
  return [...groupBy(items, ({ topic }) => topic)];
}

/** The error for a version of Produce or Fetch that may be too old to know it, or that names topics only by id. */
export function errorInVersion(
  errorCode: ErrorCode,
  topicId: string,
  version: number,
  storageErrorFrom: number,
): ErrorCode {
  if (errorCode === ErrorCode.KafkaStorageError && version < storageErrorFrom) return ErrorCode.NotLeaderOrFollower;
  const lacksId = version >= FIRST_VERSION_WITH_TOPIC_IDS && topicId === ZERO_UUID;
  return errorCode === ErrorCode.UnknownTopicOrPartition && lacksId ? ErrorCode.UnknownTopicId : errorCode;
}

export function errorFields(refusal: Refusal | undefined): { errorCode: ErrorCode; errorMessage: string | null } {
  return { errorCode: refusal?.errorCode ?? ErrorCode.None, errorMessage: refusal?.message ?? null };
}
