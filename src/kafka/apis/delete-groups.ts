import { DeleteGroups } from '../../../wire/generated/delete-groups.js';
import { defineApi } from '../api.js';

export const deleteGroups = defineApi(DeleteGroups, async (request, { principal, services }) => ({
  results: await services.groups.admin.deleteGroups(principal, request.groupsNames),
}));
