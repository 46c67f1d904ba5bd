import { ErrorCode } from '../../../wire/errors.js';
import { ConsumerGroupDescribe } from '../../../wire/generated/consumer-group-describe.js';
import { defineApi } from '../api.js';
import { groupOperations } from '../authorized-operations.js';

const MemberType = { Classic: 0, Consumer: 1 } as const;

export const consumerGroupDescribe = defineApi(ConsumerGroupDescribe, async (request, context) => {
  const { principal, services } = context;
  const descriptions = await services.groups.admin.describeConsumerGroups(principal, request.groupIds);
  return {
    groups: descriptions.map(({ members = [], ...group }) => ({
      ...group,
      members: members.map(({ profile, assigned, target, ...member }) => ({
        ...member,
        ...profile,
        // Tools expect Java's way of printing an address.
        clientHost: `/${profile.clientHost}`,
        subscribedTopicNames: profile.subscription.topicNames,
        subscribedTopicRegex: profile.subscription.pattern,
        assignment: { topicPartitions: assigned },
        targetAssignment: { topicPartitions: target },
        memberType: profile.classic === null ? MemberType.Consumer : MemberType.Classic,
      })),
      authorizedOperations:
        request.includeAuthorizedOperations && group.errorCode === ErrorCode.None
          ? groupOperations(context, group.groupId)
          : undefined,
    })),
  };
});
