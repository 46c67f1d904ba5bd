import { JoinGroup } from '../../../wire/generated/join-group.js';
import { defineApi } from '../api.js';

const MEMBER_ID_REQUIRED_FROM = 4;
const NULL_PROTOCOL_NAME_FROM = 7;
const SKIP_ASSIGNMENT_FROM = 9;

export const joinGroup = defineApi(
  JoinGroup,
  async (request, { version, clientId, clientHost, principal, services }) => {
    const reply = await services.groups.join(principal, request.groupId, {
      ...request,
      clientId,
      clientHost,
      asksForMemberId: version >= MEMBER_ID_REQUIRED_FROM,
      canSkipAssignment: version >= SKIP_ASSIGNMENT_FROM,
    });
    return version >= NULL_PROTOCOL_NAME_FROM ? reply : { ...reply, protocolName: reply.protocolName ?? '' };
  },
);
