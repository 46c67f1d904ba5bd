import type { Clock } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { ObjectStoreError } from './store.js';

/** An outage fails every call, and must not fill the log. */
const LOG_EVERY_MS = 10_000;

export type ObjectOperation = 'read' | 'write' | 'delete';

/** What every user of the store counts. */
export class ObjectMetrics {
  /** By tenant and kind of object. */
  readonly readBytes: CounterFamily;
  readonly writtenBytes: CounterFamily;
  /** By kind alone: a tenant's objects outlast the tenant. */
  readonly deleted: CounterFamily;
  private readonly failures: Record<ObjectOperation, CounterFamily>;
  private readonly loggedMs = new Map<string, number>();

  constructor(private readonly parts: { readonly metrics: Metrics; readonly logger: Logger; readonly clock: Clock }) {
    const { metrics } = parts;
    const byKind = ['tenant', 'kind'];
    const byReason = ['tenant', 'reason'];
    this.readBytes = metrics.counter('quorate_object_read_bytes_total', 'Bytes read from the object store.', byKind);
    this.writtenBytes = metrics.counter('quorate_object_written_bytes_total', 'Bytes put in the object store.', byKind);
    this.deleted = metrics.counter('quorate_objects_deleted_total', 'Objects that the collector deleted.', ['kind']);
    this.failures = {
      read: metrics.counter('quorate_object_read_failures_total', 'Reads of objects that failed.', byReason),
      write: metrics.counter('quorate_object_write_failures_total', 'Uploads of objects that failed.', byReason),
      delete: metrics.counter('quorate_object_delete_failures_total', 'Deletions of objects that failed.', byReason),
    };
  }

  failed(operation: ObjectOperation, tenant: string, key: string, { reason, message }: ObjectStoreError): void {
    const { clock, logger } = this.parts;
    this.failures[operation].cell(tenant, reason).value++;
    const kind = `${operation} ${reason}`;
    if (clock.monotonicMs() - (this.loggedMs.get(kind) ?? -Infinity) < LOG_EVERY_MS) return;
    this.loggedMs.set(kind, clock.monotonicMs());
    logger.warn({ operation, tenant, key, reason, cause: message }, 'a call to the object store failed');
  }
}
