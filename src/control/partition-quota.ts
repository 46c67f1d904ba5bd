import { ErrorCode } from '../../wire/errors.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { quotaMessage } from '../tenancy/quotas/definitions.js';
import { Refusal } from './refusal.js';
import type { ClusterView } from './view.js';

export const PARTITIONS_PER_CLUSTER_MAX = 200_000;
/** Among several tenants, the last partitions of the cluster are for the small ones and those that have a quota. */
const RESERVED_PARTITIONS = 20_000;
const SMALL_TENANT_PARTITIONS = 1000;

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

  /** Counts the partitions, unless they are too many. `clusterCount` is that of all tenants, without these. */
  reserve(tenant: string, addedCount: number, clusterCount: number): Refusal | undefined {
    const { tenants } = this.view;
    const quota = tenants.get(tenant)?.quotas?.partitions;
    const isScarce =
      tenant !== SYSTEM_TENANT && clusterCount + addedCount > PARTITIONS_PER_CLUSTER_MAX - RESERVED_PARTITIONS;
    const limit = quota ?? (isScarce ? SMALL_TENANT_PARTITIONS : Infinity);
    if (quota === undefined && tenants.size === 1) return undefined;
    const count = this.counts.get(tenant) ?? partitionCountOf(this.view, tenant);
    const fits = count + addedCount <= limit;
    this.counts.set(tenant, fits ? count + addedCount : count);
    if (fits) return undefined;
    if (quota === undefined) {
      const rule = `The cluster's last ${RESERVED_PARTITIONS} partitions are kept for tenants with at most ${limit}`;
      return new Refusal(ErrorCode.PolicyViolation, `${rule}, or with a partitions quota. This one has ${count}.`);
    }
    const message = `${quotaMessage('partitions', limit)} It has ${count}, and asks for ${addedCount} more.`;
    return new PartitionQuotaRefusal(ErrorCode.PolicyViolation, message);
  }
}
