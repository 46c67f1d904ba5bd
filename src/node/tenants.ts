import type { GroupService } from '../service/groups.js';
import { OFFSETS_TOPIC } from '../service/group-router.js';
import { ScramCredentialService } from '../service/scram-credentials.js';
import { eraserOf, TenantRemover, type TenantRemoverParts } from '../service/tenant-remover.js';
import { TenantService, type TenantServiceParts } from '../service/tenants.js';
import { TRANSACTIONS_TOPIC, type TransactionService } from '../service/transactions.js';
import { UserService } from '../service/users.js';
import { every, type NodeParts, REVIEW_MS } from './parts.js';

export interface TenantParts extends NodeParts, TenantServiceParts, Omit<TenantRemoverParts, 'erasers'> {
  readonly groups: GroupService;
  readonly transactions: TransactionService;
}

/** The administration of tenants and users, and the work that follows a deletion. */
export function wireTenants(parts: TenantParts) {
  const { view, clock, metrics, teardown, groups, transactions } = parts;
  // Transactions go first, because one that ends can still give a group offsets.
  const erasers = new Map([
    [TRANSACTIONS_TOPIC, eraserOf(transactions.runtime)],
    [OFFSETS_TOPIC, eraserOf(groups.router.runtime)],
  ]);
  const remover = new TenantRemover({ ...parts, erasers });
  every(parts, REVIEW_MS, () => remover.review());
  teardown.add(
    view.subscribe(({ tenants }) => {
      // After the other listeners, which may still count the closing of its connections.
      for (const name of tenants)
        if (view.tenants.get(name) === undefined) clock.defer(() => metrics.forgetTenant(name));
    }),
  );
  return {
    tenants: new TenantService(parts),
    users: new UserService(parts),
    scramCredentials: new ScramCredentialService(parts),
  };
}
