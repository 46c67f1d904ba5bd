import type { CounterCell, Metrics } from '../../telemetry/metrics.js';
import type { QuotaName } from './definitions.js';

const FAMILIES = {
  throttled: ['quorate_quota_throttle_seconds_total', 'The throttle times that replies carried.'],
  held: ['quorate_quota_held_seconds_total', 'Time that requests waited at this node for a quota.'],
  refused: ['quorate_quota_refusals_total', 'Batches, topics, groups and connections that a quota refused.'],
} as const;

export type QuotaEvent = keyof typeof FAMILIES;

export function quotaCounter(metrics: Metrics, event: QuotaEvent, tenant: string, quota: QuotaName): CounterCell {
  const [name, help] = FAMILIES[event];
  return metrics.counter(name, help, ['tenant', 'quota']).cell(tenant, quota);
}
