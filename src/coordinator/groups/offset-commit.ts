import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import type { ClusterView, TopicInfo } from '../../control/view.js';
import type { AnyGroup } from './any-group.js';
import { ConsumerGroup } from './consumer/group.js';
import { admitConsumerCommit } from './consumer/offset-access.js';
import { GROUP_RECORDS_BYTES_MAX, recordBytes } from './limits.js';
import type { CommitClaim } from './messages.js';
import type { GroupKey, GroupRecord } from './records.js';
import { findTopic, nameOfTopic, type TopicRef } from './topics.js';

export interface PartitionCommit {
  readonly partitionIndex: number;
  readonly committedOffset: number;
  readonly committedLeaderEpoch: number;
  readonly committedMetadata: string | null;
}

export interface TopicCommit {
  readonly topic: TopicRef;
  readonly partitions: readonly PartitionCommit[];
}

export interface TopicCommitReply {
  readonly topic: TopicRef;
  readonly partitions: { readonly partitionIndex: number; errorCode: ErrorCode }[];
}

/** A commit sorted into the records it would write and the partitions that are refused whatever the group says. */
export interface CommitPlan {
  readonly records: GroupRecord[];
  /** The reply if the group accepts the commit. */
  readonly topics: TopicCommitReply[];
}

/** Why the caller may not commit for a topic, if it may not. An unknown id has no name. */
export type CommitGuard = (topicName: string | undefined) => ErrorCode | undefined;

export function planCommit(
  key: GroupKey,
  commits: readonly TopicCommit[],
  guard: CommitGuard,
  view: ClusterView,
  settings: Settings,
  nowMs: number,
): CommitPlan {
  const records: GroupRecord[] = [];
  const baseBytes = recordBytes(key.tenant, key.groupId);
  let totalBytes = 0;
  const planPartition = (topic: TopicInfo, commit: PartitionCommit): ErrorCode => {
    const { partitionIndex, committedOffset: offset, committedLeaderEpoch: leaderEpoch } = commit;
    if (topic.partitions[partitionIndex] === undefined) return ErrorCode.UnknownTopicOrPartition;
    const metadata = commit.committedMetadata ?? '';
    // Despite the setting's name, Kafka counts characters.
    if (metadata.length > settings['offset.metadata.max.bytes']) {
      return ErrorCode.OffsetMetadataTooLarge;
    }
    totalBytes += baseBytes + Buffer.byteLength(metadata);
    if (totalBytes > GROUP_RECORDS_BYTES_MAX) return ErrorCode.InvalidCommitOffsetSize;
    const value = { offset, leaderEpoch, metadata, committedAtMs: nowMs, topicRevision: topic.revision };
    records.push({ kind: 'offset', key, topicId: topic.topicId, partitionIndex, value });
    return ErrorCode.None;
  };
  const topics = commits.map(({ topic: ref, partitions }) => {
    const topic = findTopic(view, key.tenant, ref);
    const denial = guard(nameOfTopic(view, key.tenant, ref));
    const unknown = 'topicId' in ref ? ErrorCode.UnknownTopicId : ErrorCode.UnknownTopicOrPartition;
    return {
      topic: ref,
      partitions: partitions.map((commit) => ({
        partitionIndex: commit.partitionIndex,
        errorCode: denial ?? (topic === undefined ? unknown : planPartition(topic, commit)),
      })),
    };
  });
  if (totalBytes <= GROUP_RECORDS_BYTES_MAX) return { records, topics };
  refuseAccepted(topics, ErrorCode.InvalidCommitOffsetSize);
  return { records: [], topics };
}

/** Gives the error to every partition that has none of its own. */
export function refuseAccepted(topics: readonly TopicCommitReply[], errorCode: ErrorCode): void {
  for (const { partitions } of topics) {
    for (const partition of partitions) if (partition.errorCode === ErrorCode.None) partition.errorCode = errorCode;
  }
}

/** Whether the caller may commit these records for the group now. A classic member's commit counts as a heartbeat. */
export function admitCommit(group: AnyGroup, claim: CommitClaim, records: readonly GroupRecord[]): ErrorCode {
  // Tools, and consumers that assign themselves partitions, have no generation.
  if (claim.generationId < 0 && group.state === 'Empty') return ErrorCode.None;
  if (group instanceof ConsumerGroup)
    return admitConsumerCommit(
      group,
      claim,
      records.filter((record) => 'partitionIndex' in record),
    );
  const member = group.validate(claim);
  if (typeof member === 'number') return member;
  if (member.isNew) return ErrorCode.IllegalGeneration;
  if (group.state === 'CompletingRebalance') return ErrorCode.RebalanceInProgress;
  group.renewSession(member);
  return ErrorCode.None;
}
