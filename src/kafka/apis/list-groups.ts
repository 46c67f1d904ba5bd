import { ListGroups } from '../../../wire/generated/list-groups.js';
import { defineApi } from '../api.js';

const GROUP_TYPE = 'classic';

export const listGroups = defineApi(ListGroups, async (request, { principal, services }) => {
  const { errorCode, groups } = await services.groups.list(principal);
  const wantsState = filterOf(request.statesFilter);
  const wanted = filterOf(request.typesFilter)(GROUP_TYPE)
    ? groups.filter((group) => wantsState(group.groupState))
    : [];
  return { errorCode, groups: wanted.map((group) => ({ ...group, groupType: GROUP_TYPE })) };
});

/** An empty filter lets everything through, and case is ignored. */
function filterOf(names: readonly string[]): (name: string) => boolean {
  const allowed = new Set(names.map((name) => name.trim().toLowerCase()));
  return (name) => allowed.size === 0 || allowed.has(name.toLowerCase());
}
