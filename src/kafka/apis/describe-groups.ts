import { ErrorCode } from '../../../wire/errors.js';
import { DescribeGroups } from '../../../wire/generated/describe-groups.js';
import { defineApi } from '../api.js';

const GROUP_ID_NOT_FOUND_FROM = 6;
/** Bits by Kafka's operation codes: read, delete and describe. */
const GROUP_OPERATIONS = (1 << 3) | (1 << 6) | (1 << 8);

export const describeGroups = defineApi(DescribeGroups, async (request, { version, principal, services }) => {
  const descriptions = await services.groups.describe(principal, request.groups);
  return {
    groups: descriptions.map(({ protocolName, members, ...group }) => {
      if (group.groupState === 'Dead' && version >= GROUP_ID_NOT_FOUND_FROM) {
        return { ...group, errorCode: ErrorCode.GroupIdNotFound, errorMessage: `Group ${group.groupId} not found.` };
      }
      const showsOperations = request.includeAuthorizedOperations && group.errorCode === ErrorCode.None;
      return {
        ...group,
        protocolData: protocolName,
        // Tools expect Java's way of printing an address.
        members: members.map((member) => ({ ...member, clientHost: `/${member.clientHost}` })),
        authorizedOperations: showsOperations ? GROUP_OPERATIONS : undefined,
      };
    }),
  };
});
