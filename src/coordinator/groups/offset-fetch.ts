import { ErrorCode } from '../../../wire/errors.js';
import type { ClusterView } from '../../control/view.js';
import { COPIED_EPOCH, type StoredOffset } from './records.js';
import type { StoredGroup } from './store.js';
import { fateOfTopic, findTopic, type TopicRef } from './topics.js';

export interface TopicQuery {
  readonly topic: TopicRef;
  readonly partitionIndexes: readonly number[];
}

export interface FetchedOffset {
  readonly partitionIndex: number;
  readonly committedOffset: number;
  readonly committedLeaderEpoch: number;
  readonly metadata: string;
  readonly errorCode: ErrorCode;
}

export interface FetchedTopic {
  /** As it was asked for. Both name and id when all topics were asked for. */
  readonly topic: TopicRef;
  readonly partitions: FetchedOffset[];
}

export interface FetchReply {
  readonly errorCode: ErrorCode;
  readonly topics: FetchedTopic[];
}

/**
 * Null asks for every topic. Gives undefined if the group has offsets for a topic that the view has yet to hear of:
 * saying "no offset" then would make a consumer skip or repeat records.
 */
export function fetchOffsets(
  view: ClusterView,
  tenant: string,
  group: StoredGroup | undefined,
  queries: readonly TopicQuery[] | null,
): FetchReply | undefined {
  const offsets = group?.offsets ?? new Map<string, never>();
  for (const [topicId, partitions] of offsets) {
    if (fateOfTopic(view, tenant, topicId, partitions) === 'not seen yet') return undefined;
  }
  const topics = queries === null ? fetchAll(view, tenant, offsets) : fetchNamed(view, tenant, offsets, queries);
  return { errorCode: ErrorCode.None, topics };
}

export function noOffset(partitionIndex: number, errorCode: ErrorCode): FetchedOffset {
  return { partitionIndex, committedOffset: -1, committedLeaderEpoch: -1, metadata: '', errorCode };
}

function fetchAll(view: ClusterView, tenant: string, offsets: StoredGroup['offsets']): FetchedTopic[] {
  return [...offsets].flatMap(([topicId, stored]) => {
    const name = view.topicById(tenant, topicId)?.name;
    if (name === undefined) return [];
    const partitions = [...stored].sort(([a], [b]) => a - b).map(([index, offset]) => fetched(index, offset));
    return [{ topic: { name, topicId }, partitions }];
  });
}

function fetchNamed(
  view: ClusterView,
  tenant: string,
  offsets: StoredGroup['offsets'],
  queries: readonly TopicQuery[],
): FetchedTopic[] {
  // An offset is given once however often it is asked for, or a small request could demand a huge reply.
  const given = new Set<StoredOffset>();
  return queries.map(({ topic: ref, partitionIndexes }) => {
    const topic = findTopic(view, tenant, ref);
    const errorCode = topic === undefined && 'topicId' in ref ? ErrorCode.UnknownTopicId : ErrorCode.None;
    const stored = topic && offsets.get(topic.topicId);
    const partitions: FetchedOffset[] = [];
    for (const index of partitionIndexes) {
      const offset = stored?.get(index);
      if (offset === undefined) {
        partitions.push(noOffset(index, errorCode));
      } else if (!given.has(offset)) {
        given.add(offset);
        partitions.push(fetched(index, offset));
      }
    }
    return { topic: ref, partitions };
  });
}

function fetched(partitionIndex: number, { offset, leaderEpoch, metadata }: StoredOffset): FetchedOffset {
  const errorCode = ErrorCode.None;
  const committedLeaderEpoch = leaderEpoch === COPIED_EPOCH ? -1 : leaderEpoch;
  return { partitionIndex, committedOffset: offset, committedLeaderEpoch, metadata, errorCode };
}
