import type { GroupKey } from '../../coordinator/groups/records.js';
import type { RetryEvent, RetryEvents } from '../../coordinator/retries/context.js';
import type { Place } from '../../coordinator/retries/records.js';
import type { DeathCause } from '../../coordinator/retries/rules.js';
import type { Loss } from '../../coordinator/retries/store.js';
import type { Logger } from '../../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../../telemetry/metrics.js';

const ROWS_MAX = 5000;

/** What waits for one group in one topic. */
export interface Summary {
  readonly tenant: string;
  readonly group: string;
  readonly topic: string;
  deadLetters: number;
  retrying: number;
  waiting: number;
  waitingBytes: number;
  pausedKeys: number;
  pausedPartitions: number;
}

/** Gauges exist only while records wait, so they can name groups and topics. Counters name only the tenant. */
export class RetryTelemetry implements RetryEvents {
  private readonly events: CounterFamily;
  private readonly deaths: CounterFamily;
  private readonly drops: CounterFamily;

  constructor(
    private readonly parts: { readonly metrics: Metrics; readonly logger: Logger },
    summaries: () => Summary[],
  ) {
    const { metrics } = parts;
    this.events = metrics.counter(
      'quorate_retry_events_total',
      'Records that failed, or were held behind another, redelivered, settled, redriven, shadowed or skipped.',
      ['tenant', 'event'],
    );
    this.deaths = metrics.counter(
      'quorate_dead_lettered_total',
      'Records that became dead letters: not retriable, or out of attempts or age.',
      ['tenant', 'reason'],
    );
    this.drops = metrics.counter(
      'quorate_retry_dropped_total',
      'Records that could not wait because retention had taken them, or that went with their topic, group or offset.',
      ['tenant', 'reason'],
    );
    const omitted = metrics.omissions('retry');
    const rows = (): Summary[] => {
      const all = summaries().sort((a, b) => b.deadLetters - a.deadLetters);
      omitted.value = Math.max(0, all.length - ROWS_MAX);
      return all.slice(0, ROWS_MAX);
    };
    const table = metrics.table(['tenant', 'group', 'topic'], rows, (row) => [row.tenant, row.group, row.topic]);
    table.gauge(
      'quorate_dead_letters',
      'Dead letters that are neither redriven nor skipped.',
      (row) => row.deadLetters,
    );
    table.gauge('quorate_retry_pending_records', 'Failed records that will be tried again.', (row) => row.retrying);
    table.gauge('quorate_retry_waiting_records', 'Records that are set aside, failed or not.', (row) => row.waiting);
    table.gauge(
      'quorate_retry_waiting_bytes',
      'Size of the records that are set aside. It counts as storage.',
      (row) => row.waitingBytes,
    );
    table.gauge('quorate_retry_paused_keys', 'Keys whose later records wait.', (row) => row.pausedKeys);
    table.gauge(
      'quorate_retry_paused_partitions',
      'Partitions paused by their policy or a bound.',
      (row) => row.pausedPartitions,
    );
  }

  count({ tenant }: GroupKey, event: RetryEvent, recordCount: number): void {
    if (recordCount > 0) this.events.cell(tenant, event).value += recordCount;
  }

  died(key: GroupKey, { topicId, partitionIndex }: Place, offset: number, cause: DeathCause): void {
    this.deaths.cell(key.tenant, cause).value += 1;
    this.parts.logger.debug({ ...key, topicId, partitionIndex, offset, cause }, 'dead letter');
  }

  dropped({ tenant }: GroupKey, reason: 'gone' | Loss, recordCount: number): void {
    if (recordCount > 0) this.drops.cell(tenant, reason).value += recordCount;
  }
}
