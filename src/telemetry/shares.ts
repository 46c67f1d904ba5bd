/**
 * The items that fit a limit on series. Tenants share it max-min fairly, so none can crowd out another's, and within
 * a tenant earlier items come first, so that the same ones are kept from one scrape to the next.
 */
export function withinShares<Item>(
  items: readonly Item[],
  limit: number,
  tenantOf: (item: Item) => string,
  weightOf: (item: Item) => number = () => 1,
): readonly Item[] {
  if (items.reduce((sum, item) => sum + weightOf(item), 0) <= limit) return items;
  const tenants = new Map<string, { items: Item[]; weight: number }>();
  for (const item of items) {
    const name = tenantOf(item);
    const tenant = tenants.get(name) ?? tenants.set(name, { items: [], weight: 0 }).get(name)!;
    tenant.items.push(item);
    tenant.weight += weightOf(item);
  }
  const kept: Item[] = [];
  let left = limit;
  for (const [at, tenant] of [...tenants.values()].sort((a, b) => a.weight - b.weight).entries()) {
    let share = Math.floor(left / (tenants.size - at));
    for (const item of tenant.items) {
      const weight = weightOf(item);
      if (weight > share) continue;
      kept.push(item);
      share -= weight;
      left -= weight;
    }
  }
  return kept;
}
