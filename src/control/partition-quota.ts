import { ErrorCode } from '../../wire/errors.js';
import { quotaMessage } from '../tenancy/quotas/definitions.js';
import { Refusal } from './refusal.js';
import type { ClusterView } from './view.js';

export class PartitionQuotaRefusal extends Refusal {}

export function partitionCountOf(view: ClusterView, tenant: string): number {
  let count = 0;
  for (const { partitions } of view.topicsOf(tenant)) count += partitions.length;
  return count;
}

/** The partitions that each tenant has in the view and in one draft, against its quota. */
export class PartitionQuotas {
  private readonly counts = new Map<string, number>();

  constructor(private readonly view: ClusterView) {}

  /** Counts the partitions, unless they are too many. */
  reserve(tenant: string, addedCount: number): Refusal | undefined {
    const limit = this.view.tenants.get(tenant)?.quotas?.partitions;
    if (limit === undefined) return undefined;
    const count = this.counts.get(tenant) ?? partitionCountOf(this.view, tenant);
    const fits = count + addedCount <= limit;
    this.counts.set(tenant, fits ? count + addedCount : count);
    if (fits) return undefined;
    const message = `${quotaMessage('partitions', limit)} It has ${count}, and asks for ${addedCount} more.`;
    return new PartitionQuotaRefusal(ErrorCode.PolicyViolation, message);
  }
}
