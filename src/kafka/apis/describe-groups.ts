import { ErrorCode } from '../../../wire/errors.js';
import { DescribeGroups } from '../../../wire/generated/describe-groups.js';
import { defineApi } from '../api.js';
import { groupOperations } from '../authorized-operations.js';

const GROUP_ID_NOT_FOUND_FROM = 6;

export const describeGroups = defineApi(DescribeGroups, async (request, context) => {
  const { version, principal, services } = context;
  const descriptions = await services.groups.admin.describe(principal, request.groups);
  return {
    groups: descriptions.map(({ protocolName, members, absence, ...group }) => {
      if (absence !== undefined && version >= GROUP_ID_NOT_FOUND_FROM) {
        return { ...group, errorCode: ErrorCode.GroupIdNotFound, errorMessage: absence };
      }
      const showsOperations = request.includeAuthorizedOperations && group.errorCode === ErrorCode.None;
      return {
        ...group,
        protocolData: protocolName,
        // Tools expect Java's way of printing an address.
        members: members.map((member) => ({ ...member, clientHost: `/${member.clientHost}` })),
        authorizedOperations: showsOperations ? groupOperations(context, group.groupId) : undefined,
      };
    }),
  };
});
