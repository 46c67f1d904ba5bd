import { type ErrorCode, errorName } from '../../wire/errors.js';
import type { CounterCell, CounterFamily, Metrics } from '../telemetry/metrics.js';

/** One tenant's cells, looked up once for each request rather than for each batch. */
export interface TenantCounters {
  readonly producedBytes: CounterCell;
  readonly producedRecords: CounterCell;
  readonly duplicates: CounterCell;
  readonly alreadyExpired: CounterCell;
  readonly fetchedBytes: CounterCell;
}

export class TrafficCounters {
  private readonly tenants = new Map<string, TenantCounters>();
  private readonly refusals: CounterFamily;
  private readonly unknownOutcomes: CounterFamily;

  constructor(private readonly metrics: Metrics) {
    const refusalsHelp =
      'Partitions of a `produce`, `fetch`, `offsets` or `delete` request that were answered with an error and changed nothing.';
    this.refusals = metrics.counter('quorate_refusals_total', refusalsHelp, ['tenant', 'operation', 'reason']);
    const unknownHelp = 'Batches that were appended but not acknowledged. They may still commit.';
    this.unknownOutcomes = metrics.counter('quorate_unknown_outcomes_total', unknownHelp, ['tenant', 'reason']);
    metrics.onTenantForgotten((tenant) => this.tenants.delete(tenant));
  }

  of(tenant: string): TenantCounters {
    const known = this.tenants.get(tenant);
    if (known !== undefined) return known;
    const cell = (name: string, help: string): CounterCell => this.metrics.counter(name, help, ['tenant']).cell(tenant);
    const counters: TenantCounters = {
      producedBytes: cell('quorate_produced_bytes_total', 'Bytes of the batches that were appended, as compressed.'),
      producedRecords: cell('quorate_produced_records_total', 'Records that were appended.'),
      duplicates: cell('quorate_duplicate_batches_total', 'Retried batches that were recognised and not stored again.'),
      alreadyExpired: cell(
        'quorate_already_expired_batches_total',
        'Batches whose timestamps were past retention on arrival.',
      ),
      fetchedBytes: cell('quorate_fetched_bytes_total', 'Bytes of the batches that were sent to consumers.'),
    };
    this.tenants.set(tenant, counters);
    return counters;
  }

  refused(tenant: string, operation: 'produce' | 'fetch' | 'offsets' | 'delete', errorCode: ErrorCode): void {
    this.refusals.cell(tenant, operation, errorName(errorCode)).value++;
  }

  outcomeUnknown(tenant: string, errorCode: ErrorCode): void {
    this.unknownOutcomes.cell(tenant, errorName(errorCode)).value++;
  }
}
