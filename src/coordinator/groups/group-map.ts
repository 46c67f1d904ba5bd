import type { GroupKey } from './records.js';

const NO_GROUPS: ReadonlyMap<string, never> = new Map<string, never>();

/** Values by tenant and group id. It may be changed while it is being iterated. */
export class GroupMap<Value> {
  private readonly tenants = new Map<string, Map<string, Value>>();

  get({ tenant, groupId }: GroupKey): Value | undefined {
    return this.tenants.get(tenant)?.get(groupId);
  }

  set<Given extends Value>({ tenant, groupId }: GroupKey, value: Given): Given {
    this.tenants.set(tenant, (this.tenants.get(tenant) ?? new Map<string, Value>()).set(groupId, value));
    return value;
  }

  delete({ tenant, groupId }: GroupKey): void {
    const groups = this.tenants.get(tenant);
    groups?.delete(groupId);
    if (groups?.size === 0) this.tenants.delete(tenant);
  }

  ofTenant(tenant: string): ReadonlyMap<string, Value> {
    return this.tenants.get(tenant) ?? NO_GROUPS;
  }

  *values(): Generator<Value> {
    for (const groups of this.tenants.values()) yield* groups.values();
  }
}
