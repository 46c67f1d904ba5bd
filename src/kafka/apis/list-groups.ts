import { ListGroups } from '../../../wire/generated/list-groups.js';
import { defineApi } from '../api.js';

export const listGroups = defineApi(ListGroups, async (request, { principal, services }) => {
  const { errorCode, groups } = await services.groups.admin.list(principal);
  const [wantsState, wantsType] = [filterOf(request.statesFilter), filterOf(request.typesFilter)];
  return { errorCode, groups: groups.filter((group) => wantsState(group.groupState) && wantsType(group.groupType)) };
});

/** An empty filter lets everything through, and case is ignored. */
function filterOf(names: readonly string[]): (name: string) => boolean {
  const allowed = new Set(names.map((name) => name.trim().toLowerCase()));
  return (name) => allowed.size === 0 || allowed.has(name.toLowerCase());
}
