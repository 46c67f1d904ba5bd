import { ErrorCode } from '../../../../wire/errors.js';
import { electAssignor } from './assignors/index.js';
import type { ConsumerGroup, ConsumerGroupState } from './group.js';
import { listPartitions, type PartitionSet, partitionSetOf, type TopicPartitions } from './partitions.js';
import type { ConsumerProfile } from './records.js';

type NamedAssignment = (TopicPartitions & { readonly topicName: string })[];

export interface ConsumerGroupDescription {
  readonly errorCode: ErrorCode;
  readonly errorMessage?: string;
  readonly groupId: string;
  /** The rest is left out beside an error. */
  readonly groupState?: ConsumerGroupState;
  readonly groupEpoch?: number;
  readonly assignmentEpoch?: number;
  readonly assignorName?: string;
  readonly members?: {
    readonly memberId: string;
    readonly memberEpoch: number;
    readonly profile: ConsumerProfile;
    /** Including what it has yet to give up. */
    readonly assigned: NamedAssignment;
    readonly target: NamedAssignment;
  }[];
}

export function describeConsumerGroup(group: ConsumerGroup): ConsumerGroupDescription {
  const { key, context } = group;
  const named = (set: PartitionSet): NamedAssignment =>
    listPartitions(set).flatMap((topic) => {
      const topicName = context.view.topicById(key.tenant, topic.topicId)?.name;
      return topicName === undefined ? [] : [{ ...topic, topicName }];
    });
  const members = Array.from(group.members, ({ memberId, profile, holding, target }) => ({
    memberId,
    memberEpoch: holding.epoch,
    profile,
    assigned: named(partitionSetOf([holding.assigned, holding.revoking].flatMap(listPartitions))),
    target: named(target),
  }));
  return {
    errorCode: ErrorCode.None,
    groupId: key.groupId,
    groupState: group.state,
    groupEpoch: group.epoch,
    assignmentEpoch: group.assignmentEpoch,
    assignorName: electAssignor(members.map(({ profile }) => profile.assignor)),
    members,
  };
}
