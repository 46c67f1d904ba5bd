import { ConsumerGroupHeartbeat } from '../../../wire/generated/consumer-group-heartbeat.js';
import { defineApi } from '../api.js';

const OWN_MEMBER_ID_FROM = 1;

export const consumerGroupHeartbeat = defineApi(
  ConsumerGroupHeartbeat,
  (request, { version, clientId, clientHost, principal, services }) =>
    services.groups.consumerHeartbeat(principal, request.groupId, {
      ...request,
      clientId,
      clientHost,
      choosesMemberId: version >= OWN_MEMBER_ID_FROM,
    }),
);
