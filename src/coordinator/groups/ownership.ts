// Whether a member of a group, of either protocol, may be reading a partition.
import { readAssignment } from '../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { TopicInfo } from '../../control/view.js';
import type { AnyGroup } from './any-group.js';
import { ConsumerGroup } from './consumer/group.js';
import { admitConsumerCommit } from './consumer/offset-access.js';
import { includes } from './consumer/partitions.js';
import type { TopicRef } from './topics.js';

export interface OwnerClaim {
  readonly memberId: string;
  /** Many Kafka clients do not tell it to their users. */
  readonly generation?: number | undefined;
}

/** One member's partitions of one topic. */
export type Holdings = readonly [topic: TopicRef, indexes: { readonly size: number; keys(): Iterable<number> }];

/** Holds all the partitions of the largest topic. A scrape does not decode larger assignments. */
const LISTED_ASSIGNMENT_BYTES_MAX = 128 * 1024;

const parsedAssignments = new WeakMap<Buffer, Map<string, Set<number>>>();

/**
 * 'member' is one that does not own the partition. A classic member owns what it was last assigned until the next
 * assignment is made, so whatever it does comes before anything that its successor does.
 */
export function standingOf(
  group: AnyGroup | undefined,
  { memberId, generation }: OwnerClaim,
  { topicId, name }: TopicInfo,
  partitionIndex: number,
): 'owner' | 'member' | ErrorCode {
  if (group instanceof ConsumerGroup) {
    const holding = group.members.get(memberId)?.holding;
    if (holding === undefined) return ErrorCode.UnknownMemberId;
    const claim = { memberId, generationId: generation ?? holding.epoch, groupInstanceId: null };
    const errorCode = admitConsumerCommit(group, claim, [{ topicId, partitionIndex }]);
    if (errorCode !== ErrorCode.None) return errorCode;
    return [holding.assigned, holding.revoking].some((set) => includes(set, topicId, partitionIndex))
      ? 'owner'
      : 'member';
  }
  const member = group?.members.get(memberId);
  if (group === undefined || member === undefined) return ErrorCode.UnknownMemberId;
  if (generation !== undefined && generation !== group.generationId) return ErrorCode.IllegalGeneration;
  return assignedIn(member.assignment).get(name)?.has(partitionIndex) ? 'owner' : 'member';
}

/** What the members have been assigned. A classic leader can name anything, and the same partition twice. */
export function* holdingsOf(group: AnyGroup): Iterable<Holdings> {
  if (group instanceof ConsumerGroup) {
    for (const { holding } of group.members)
      for (const [topicId, grants] of holding.assigned) yield [{ topicId }, grants];
  } else if (group.protocolType === 'consumer') {
    for (const { assignment } of group.members)
      if (assignment.length <= LISTED_ASSIGNMENT_BYTES_MAX)
        for (const [name, indexes] of assignedIn(assignment)) yield [{ name }, indexes];
  }
}

function assignedIn(assignment: Buffer): Map<string, Set<number>> {
  const parsed =
    parsedAssignments.get(assignment) ??
    new Map(readAssignment(assignment)?.partitions.map(({ topic, partitions }) => [topic, new Set(partitions)]));
  parsedAssignments.set(assignment, parsed);
  return parsed;
}
