import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';

/** Kafka's default for `max.request.partition.size.limit`. */
const PARTITIONS_PER_PAGE_MAX = 2000;

export interface PageCursor {
  readonly topicName: string;
  readonly partitionIndex: number;
}

export interface Page {
  /** Each with the range of its partitions that is on the page. */
  readonly topics: readonly { readonly name: string; readonly fromIndex: number; readonly toIndex: number }[];
  readonly next: PageCursor | null;
}

export function checkCursor(names: readonly string[], cursor: PageCursor | null): Refusal | undefined {
  const isValid =
    cursor === null || (cursor.partitionIndex >= 0 && (names.length === 0 || names.includes(cursor.topicName)));
  return isValid
    ? undefined
    : new Refusal(ErrorCode.InvalidRequest, 'The cursor is not among the partitions asked for.');
}

/** The partitions from the cursor on, in the order of topic names. An unknown topic counts as one without partitions. */
export function pageOf(
  names: readonly string[],
  partitionCountOf: (name: string) => number,
  cursor: PageCursor | null,
  limit: number,
): Page {
  const topics: Page['topics'][number][] = [];
  let room = Math.max(1, Math.min(limit, PARTITIONS_PER_PAGE_MAX));
  for (const name of [...new Set(names)].filter((each) => each >= (cursor?.topicName ?? '')).sort()) {
    if (room === 0) return { topics, next: { topicName: name, partitionIndex: 0 } };
    const count = partitionCountOf(name);
    const fromIndex = Math.min(name === cursor?.topicName ? cursor.partitionIndex : 0, count);
    const toIndex = Math.min(fromIndex + room, count);
    topics.push({ name, fromIndex, toIndex });
    if (toIndex < count) return { topics, next: { topicName: name, partitionIndex: toIndex } };
    room -= toIndex - fromIndex;
  }
  return { topics, next: null };
}
