import { Heartbeat } from '../../../wire/generated/heartbeat.js';
import { defineApi } from '../api.js';

export const heartbeat = defineApi(Heartbeat, async (request, { principal, services }) => ({
  errorCode: await services.groups.heartbeat(principal, request.groupId, request),
}));
