import type { Metrics } from '../../telemetry/metrics.js';
import type { ShareCells } from './share.js';

export function shareCells(metrics: Metrics, tenant: string): ShareCells {
  const cell = (name: string, help: string) => metrics.counter(name, help, ['tenant']).cell(tenant);
  return {
    usedSeconds: cell(
      'quorate_scheduler_used_seconds_total',
      "The node's time that a tenant is charged with: what was measured, and an estimate for its bytes.",
    ),
    delaySeconds: cell('quorate_scheduler_delay_seconds_total', "Time that work waited for its tenant's turn."),
    delays: cell('quorate_scheduler_delays_total', "Times that work had to wait for its tenant's turn."),
  };
}
