import { SyncGroup } from '../../../wire/generated/sync-group.js';
import { defineApi } from '../api.js';

export const syncGroup = defineApi(SyncGroup, (request, { principal, services }) =>
  services.groups.sync(principal, request.groupId, request),
);
