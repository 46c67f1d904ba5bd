import { ErrorCode } from '../../wire/errors.js';
import { partitionCountOf } from '../control/partition-quota.js';
import { Refusal } from '../control/refusal.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import { tenantKeys } from '../control/tenant-records.js';
import { type TenantEdit, type TenantWriter, unknownTenant } from '../control/tenant-writer.js';
import type { ClusterView } from '../control/view.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import {
  parseQuota,
  parseQuotaName,
  QUOTA_NAMES,
  type QuotaName,
  type Quotas,
  TRAIT_NAMES,
} from '../tenancy/quotas/definitions.js';
import type { QuotaLedger } from '../tenancy/quotas/ledger.js';
import type { TenantMeter } from '../tenancy/quotas/meter.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';
import type { Audit } from './audit.js';
import { unlessInvalid } from './config-requests.js';

export interface QuotaServiceParts {
  readonly view: ClusterView;
  readonly ledger: QuotaLedger;
  readonly tenantWriter: TenantWriter;
  readonly access: Access;
  readonly audit: Audit;
  readonly syncView: () => Promise<void>;
  readonly metrics: Metrics;
}

export interface TenantQuotas {
  readonly tenant: string;
  readonly limits: Quotas;
  /** In the whole cluster. Only what has a limit is measured. */
  readonly usage: Quotas;
}

/** A value as a person writes it or as a plain number. Null removes the limit. */
export type QuotaChange = readonly [name: string, value: string | number | null];

/** Sets and shows tenants' quotas, and gives the front doors the meters that enforce them. */
export class QuotaService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: QuotaServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
    this.exportGauge(
      'quorate_quota_limit',
      'For the whole cluster: in bytes, milliseconds or things, and for a rate per second. Each node that the tenant has connected to gives it.',
      'limits',
    );
    this.exportGauge(
      'quorate_quota_usage',
      'Of the whole cluster, in the units of the limit, so take the maximum over nodes.',
      'usage',
    );
  }

  meterOf({ tenant }: Principal): TenantMeter {
    return this.parts.ledger.meterOf(tenant);
  }

  /** The tenants that have quotas, by name. Only an operator sees any but its own. */
  async list(principal: Principal): Promise<TenantQuotas[] | Refusal> {
    const { view, access, syncView } = this.parts;
    const refusal = this.checkReader(principal);
    if (refusal !== undefined) return this.counted(principal, refusal);
    await syncView();
    const visible = access.isOperator(principal) ? [...view.tenants.all()] : [view.tenants.get(principal.tenant)];
    return visible
      .flatMap((tenant) => (tenant?.quotas === undefined ? [] : this.describe(tenant.name, tenant.quotas)))
      .sort((a, b) => (a.tenant < b.tenant ? -1 : 1));
  }

  /** Of the caller's own tenant. */
  async show(principal: Principal): Promise<TenantQuotas | Refusal> {
    await this.parts.syncView();
    const tenant = this.parts.view.tenants.get(principal.tenant);
    if (tenant === undefined) return this.counted(principal, unknownTenant(principal.tenant));
    return this.counted(principal, this.checkReader(principal) ?? this.describe(tenant.name, tenant.quotas ?? {}));
  }

  /** Makes all of the changes or none. Quotas that are not named stay as they are. */
  async alter(
    principal: Principal,
    tenant: string,
    changes: readonly QuotaChange[] | Refusal,
    validateOnly = false,
  ): Promise<TenantQuotas | Refusal> {
    const { access, tenantWriter, audit } = this.parts;
    const values =
      access.checkOperator(principal, 'AlterConfigs') ?? (changes instanceof Refusal ? changes : parse(changes));
    if (values instanceof Refusal) return this.counted(principal, values);
    const limits = await tenantWriter.change(tenant, (current) => {
      const edit = editOf(current, values);
      return validateOnly ? { outcome: edit.outcome } : edit;
    });
    if (limits instanceof Refusal) return this.counted(principal, limits);
    if (!validateOnly) audit.record(principal, 'quotas changed', { tenant, changes: Object.fromEntries(values) });
    return this.describe(tenant, limits);
  }

  private checkReader(principal: Principal): Refusal | undefined {
    return this.parts.access.check(principal, 'DescribeConfigs', 'Cluster');
  }

  private describe(tenant: string, limits: Quotas): TenantQuotas {
    const { view, ledger } = this.parts;
    const usageOf = (name: QuotaName): number =>
      name === 'partitions' ? partitionCountOf(view, tenant) : ledger.meterOf(tenant).usage(name);
    const measured = QUOTA_NAMES.filter((name) => !TRAIT_NAMES.includes(name) && limits[name] !== undefined);
    return { tenant, limits, usage: Object.fromEntries(measured.map((name) => [name, usageOf(name)])) };
  }

  private exportGauge(name: string, help: string, field: 'limits' | 'usage'): void {
    const { metrics, ledger } = this.parts;
    metrics.gauge(name, help, ['tenant', 'quota'], (emit) => {
      for (const { tenant, limits, hasConnected } of ledger.limitedMeters()) {
        if (!hasConnected) continue;
        for (const [quota, value] of Object.entries(this.describe(tenant, limits)[field])) emit(value, tenant, quota);
      }
    });
  }

  private counted<Outcome>(principal: Principal, outcome: Outcome): Outcome {
    return this.refusals.countIfKnown(this.parts.view, principal, outcome);
  }
}

function parse(changes: readonly QuotaChange[]): Map<QuotaName, number | null> | Refusal {
  return unlessInvalid(ErrorCode.InvalidRequest, () => {
    const values = new Map<QuotaName, number | null>();
    for (const [text, value] of changes) {
      const name = parseQuotaName(text);
      if (values.has(name)) return new Refusal(ErrorCode.InvalidRequest, `The quota ${name} is given twice.`);
      values.set(name, value === null ? null : parseQuota(name, value));
    }
    return values;
  });
}

function editOf({ name, quotas }: TenantInfo, values: ReadonlyMap<QuotaName, number | null>): TenantEdit<Quotas> {
  const outcome: Partial<Record<QuotaName, number>> = {};
  for (const quota of QUOTA_NAMES) {
    const value = values.has(quota) ? values.get(quota) : quotas?.[quota];
    if (typeof value === 'number') outcome[quota] = value;
  }
  const [key, value] = [tenantKeys.quotas(name), JSON.stringify(outcome)];
  if (value === JSON.stringify(quotas ?? {})) return { outcome };
  return { outcome, apply: [value === '{}' ? { delete: key } : { put: key, value }] };
}
