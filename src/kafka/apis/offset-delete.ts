import { OffsetDelete } from '../../../wire/generated/offset-delete.js';
import { defineApi } from '../api.js';

export const offsetDelete = defineApi(OffsetDelete, (request, { principal, services }) =>
  services.groups.admin.deleteOffsets(principal, request.groupId, request.topics),
);
