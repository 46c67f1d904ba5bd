import { ErrorCode, errorName } from '../../wire/errors.js';
import { PartitionQuotaRefusal } from '../control/partition-quota.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView } from '../control/view.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import { DEFAULT_TENANT, type Principal } from '../tenancy/principal.js';
import { quotaCounter } from '../tenancy/quotas/counters.js';

/** Each one earns a description of dozens of configs, so an unbounded list would make a small request costly. */
export const RESOURCES_PER_REQUEST_MAX = 20_000;

export const TOO_MANY_RESOURCES = new Refusal(
  ErrorCode.PolicyViolation,
  `One request can create, change or describe at most ${RESOURCES_PER_REQUEST_MAX} resources.`,
);

export class AdminRefusals {
  private readonly counter: CounterFamily;

  constructor(private readonly metrics: Metrics) {
    const help = 'Administrative and producer id operations that were refused.';
    this.counter = metrics.counter('quorate_admin_refusals_total', help, ['tenant', 'reason']);
  }

  /** Counts the outcome if it is a refusal, and passes it on. */
  count<Outcome>({ tenant }: Principal, outcome: Outcome): Outcome {
    if (outcome instanceof Refusal) this.counter.cell(tenant, errorName(outcome.errorCode)).value += 1;
    if (outcome instanceof PartitionQuotaRefusal) quotaCounter(this.metrics, 'refused', tenant, 'partitions').value++;
    return outcome;
  }

  /** For the admin token, which can act in a tenant of any name. One that does not exist gets no series. */
  countIfKnown<Outcome>(view: ClusterView, principal: Principal, outcome: Outcome): Outcome {
    const isKnown = view.tenants.get(principal.tenant) !== undefined;
    return this.count(isKnown ? principal : { ...principal, tenant: DEFAULT_TENANT }, outcome);
  }
}
