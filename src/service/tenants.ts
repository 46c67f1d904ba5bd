import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import { compareAndSwap } from '../control/compare-and-swap.js';
import { keys } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import { tenantKeys, type TenantRecord } from '../control/tenant-records.js';
import {
  beingDeleted,
  type TenantEdit,
  type TenantWriter,
  type TenantWriterParts,
  unknownTenant,
} from '../control/tenant-writer.js';
import { stoppingCreations } from '../control/topic-draft.js';
import { randomUuid } from '../platform/random.js';
import type { Metrics } from '../telemetry/metrics.js';
import { checkTenantName } from '../tenancy/names.js';
import { DEFAULT_TENANT, type Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';
import type { Audit } from './audit.js';

export const TENANTS_MAX = 10_000;
/** Nearly always enough for a deletion to finish. */
const DELETION_WAIT_MS = 5000;

export interface TenantServiceParts extends TenantWriterParts {
  readonly tenantWriter: TenantWriter;
  readonly access: Access;
  readonly audit: Audit;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly metrics: Metrics;
}

export interface TenantSummary {
  readonly name: string;
  /** Tells it from an earlier tenant of the same name. Empty for `default`. */
  readonly id: string;
  readonly state: 'active' | 'deleting';
  readonly users: number;
  readonly acls: number;
  readonly topics: number;
  readonly partitions: number;
}

/** Creates, describes and deletes tenants, for operators. */
export class TenantService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: TenantServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  create(principal: Principal, name: string): Promise<TenantSummary | Refusal> {
    const { view, store, random, audit, syncPeers } = this.parts;
    return this.asOperator<TenantSummary>(principal, 'Alter', async () => {
      const problem = checkTenantName(name);
      if (problem !== undefined) return new Refusal(ErrorCode.InvalidRequest, problem);
      const record: TenantRecord = { id: randomUuid(random) };
      const outcome: TenantSummary = { name, ...record, state: 'active', users: 0, acls: 0, topics: 0, partitions: 0 };
      const created = await compareAndSwap<TenantSummary>(store, () => {
        const known = view.tenants.get(name)?.record.value;
        if (known?.id === record.id) return { outcome };
        if (known?.isDeleting) return beingDeleted(name);
        if (known !== undefined) return new Refusal(ErrorCode.DuplicateResource, `Tenant "${name}" already exists.`);
        if (view.tenants.size >= TENANTS_MAX)
          return new Refusal(ErrorCode.PolicyViolation, `A cluster can have at most ${TENANTS_MAX} tenants.`);
        const key = tenantKeys.tenant(name);
        // A config that was on its way while an earlier tenant of this name was deleted may have outlived it.
        const apply = [{ put: key, value: JSON.stringify(record) }, { deletePrefix: keys.groupConfigsOf(name) }];
        return { outcome, transaction: { expect: [{ key, revision: 0 }], apply } };
      });
      if (created instanceof Refusal) return created;
      audit.record(principal, 'tenant created', { tenant: name });
      await syncPeers?.();
      return created;
    });
  }

  /** By name. */
  list(principal: Principal): Promise<TenantSummary[] | Refusal> {
    return this.asOperator<TenantSummary[]>(principal, 'Describe', async () => {
      await this.parts.syncView();
      const summaries = Array.from(this.parts.view.tenants.all(), (tenant) => this.summarize(tenant));
      return summaries.sort((a, b) => (a.name < b.name ? -1 : 1));
    });
  }

  show(principal: Principal, name: string): Promise<TenantSummary | Refusal> {
    return this.asOperator<TenantSummary>(principal, 'Describe', async () => {
      await this.parts.syncView();
      const tenant = this.parts.view.tenants.get(name);
      return tenant === undefined ? unknownTenant(name) : this.summarize(tenant);
    });
  }

  /**
   * Marks the tenant, which `TenantRemover` then takes apart whatever becomes of this node. Resolves to undefined once
   * it is gone, or to what is left of it if that takes long. It may be asked for again.
   */
  delete(principal: Principal, name: string, isForced: boolean): Promise<TenantSummary | Refusal | undefined> {
    const { view, tenantWriter, audit, syncView, syncPeers } = this.parts;
    return this.asOperator<TenantSummary | undefined>(principal, 'Alter', async () => {
      if (name === DEFAULT_TENANT) return new Refusal(ErrorCode.PolicyViolation, `Tenant "${name}" cannot be deleted.`);
      await syncView();
      const tenant = view.tenants.get(name);
      if (tenant === undefined) return unknownTenant(name);
      const marked = await tenantWriter.change(name, (current) =>
        current === tenant ? this.marking(tenant, isForced) : unknownTenant(name),
      );
      // Once it is marked, by this call or any other, the tenant can be gone before the writer has seen the mark.
      const isGone = (): boolean => view.tenants.get(name) !== tenant;
      if (marked instanceof Refusal && !tenant.record.value.isDeleting && !isGone()) return marked;
      audit.record(principal, 'tenant deleted', { tenant: name, forced: isForced });
      if (!(await view.until(isGone, DELETION_WAIT_MS))) return this.summarize(tenant);
      await syncPeers?.();
      return undefined;
    });
  }

  private marking(tenant: TenantInfo, isForced: boolean): TenantEdit<undefined> | Refusal {
    const { view, settings } = this.parts;
    const { name, topics } = this.summarize(tenant);
    const owning = `Tenant "${name}" owns ${topics} topic(s)`;
    if (topics > 0 && !settings['delete.topic.enable'])
      return new Refusal(ErrorCode.PolicyViolation, `${owning}, and delete.topic.enable is false.`);
    if (topics > 0 && !isForced)
      return new Refusal(
        ErrorCode.PolicyViolation,
        `${owning}. Delete them first, or force the deletion to lose them.`,
      );
    return { outcome: undefined, record: { isDeleting: true }, ...stoppingCreations(view) };
  }

  private summarize({ name, record, users, acls }: TenantInfo): TenantSummary {
    const topics = [...this.parts.view.topicsOf(name)];
    return {
      name,
      id: record.value.id,
      state: record.value.isDeleting ? 'deleting' : 'active',
      users: users.size,
      acls: acls.byId.size,
      topics: topics.length,
      partitions: topics.reduce((sum, { partitions }) => sum + partitions.length, 0),
    };
  }

  private async asOperator<Outcome>(
    principal: Principal,
    operation: 'Alter' | 'Describe',
    act: () => Promise<Outcome | Refusal>,
  ): Promise<Outcome | Refusal> {
    const outcome = this.parts.access.checkOperator(principal, operation) ?? (await act());
    return this.refusals.countIfKnown(this.parts.view, principal, outcome);
  }
}
