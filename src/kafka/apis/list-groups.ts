import { ListGroups } from '../../../wire/generated/list-groups.js';
import { defineApi } from '../api.js';

export const listGroups = defineApi(ListGroups, async (request, { principal, services }) => {
  const { errorCode, groups } = await services.groups.admin.list(principal);
  const wantsState = filterOf(request.statesFilter.map((state) => state.trim()));
  const wantsType = filterOf(request.typesFilter);
  return { errorCode, groups: groups.filter((group) => wantsState(group.groupState) && wantsType(group.groupType)) };
});

/** An empty filter lets everything through, and case is ignored. */
function filterOf(names: readonly string[]): (name: string) => boolean {
  const allowed = new Set(names.map((name) => name.toLowerCase()));
  return (name) => allowed.size === 0 || allowed.has(name.toLowerCase());
}
