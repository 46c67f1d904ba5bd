import { DeleteGroups } from '../../../wire/generated/delete-groups.js';
import { defineApi } from '../api.js';

export const deleteGroups = defineApi(DeleteGroups, async (request, { principal, services }) => ({
  results: await services.groups.deleteGroups(principal, request.groupsNames),
}));
