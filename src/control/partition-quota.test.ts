import { expect, test } from 'vitest';
import { PartitionQuotas } from './partition-quota.js';

test.each([
  ['a tenant alone', 1, undefined, 199_000, 1000, true],
  ['a large tenant, below the reserve', 2, undefined, 179_000, 1000, true],
  ['a large tenant, into the reserve', 2, undefined, 179_000, 1001, false],
  ['a large tenant with a quota', 2, 200_000, 179_000, 1001, true],
  ['a small tenant', 2, undefined, 0, 1000, true],
  ['a tenant that would stop being small', 2, undefined, 1, 1000, false],
])("the cluster's last partitions: %s", (_, size, partitions, ownCount, addedCount, fits) => {
  const view = {
    tenants: { size, get: () => ({ quotas: { partitions } }) },
    topicsOf: () => [{ partitions: { length: ownCount } }],
  };
  const refusal = new PartitionQuotas(view as never).reserve('acme', addedCount, ownCount > 1 ? ownCount : 190_000);
  expect(refusal?.message).toEqual(fits ? undefined : expect.stringContaining('last 20000 partitions are kept'));
});
