import { LeaveGroup } from '../../../wire/generated/leave-group.js';
import { defineApi } from '../api.js';

const BATCHED_FROM = 3;

export const leaveGroup = defineApi(LeaveGroup, async (request, { version, principal, services }) => {
  if (version >= BATCHED_FROM) return services.groups.leave(principal, request.groupId, request.members);
  const leaver = { memberId: request.memberId, groupInstanceId: null };
  const { errorCode, members } = await services.groups.leave(principal, request.groupId, [leaver]);
  return { errorCode: members[0]?.errorCode ?? errorCode };
});
