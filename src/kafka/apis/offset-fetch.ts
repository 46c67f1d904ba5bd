import { ErrorCode } from '../../../wire/errors.js';
import {
  OffsetFetch,
  type OffsetFetchRequest,
  type OffsetFetchResponseGroupInput,
} from '../../../wire/generated/offset-fetch.js';
import { noOffset } from '../../coordinator/groups/offset-fetch.js';
import type { GroupQuery } from '../../service/groups.js';
import { defineApi } from '../api.js';

const GROUP_ERROR_FROM = 2;
const BATCHED_FROM = 8;
const TOPIC_IDS_FROM = 10;

export const offsetFetch = defineApi(OffsetFetch, async (request, { version, principal, services }) => {
  const replies = await services.groups.fetchOffsets(principal, queriesOf(request, version), request.requireStable);
  const groups = replies.map(({ groupId, errorCode: reason, topics }): OffsetFetchResponseGroupInput => {
    // Java consumers before 3.9 give up on COORDINATOR_NOT_AVAILABLE here, so Kafka never sends it.
    const errorCode = reason === ErrorCode.CoordinatorNotAvailable ? ErrorCode.NotCoordinator : reason;
    if (errorCode === ErrorCode.None || version >= GROUP_ERROR_FROM) {
      return { groupId, errorCode, topics: topics.map(({ topic, partitions }) => ({ ...topic, partitions })) };
    }
    return {
      topics: (request.topics ?? []).map(({ name, partitionIndexes }) => ({
        name,
        partitions: partitionIndexes.map((index) => noOffset(index, errorCode)),
      })),
    };
  });
  return version >= BATCHED_FROM ? { groups } : { ...groups[0] };
});

function queriesOf({ groupId, topics, groups }: OffsetFetchRequest, version: number): GroupQuery[] {
  if (version < BATCHED_FROM) {
    const named = topics?.map(({ name, partitionIndexes }) => ({ topic: { name }, partitionIndexes }));
    return [{ groupId, memberId: null, memberEpoch: -1, topics: named ?? null }];
  }
  return groups.map((group) => ({
    ...group,
    topics:
      group.topics?.map(({ name, topicId, partitionIndexes }) => ({
        topic: version >= TOPIC_IDS_FROM ? { topicId } : { name },
        partitionIndexes,
      })) ?? null,
  }));
}
