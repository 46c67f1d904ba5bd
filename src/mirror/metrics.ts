import { STOP_REASONS } from '../control/mirror-records.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { CopyStatus, MirrorReport } from './status.js';

interface Reporter {
  readonly tenant: string;
  readonly name: string;
  report(): MirrorReport;
}

/** Each node reports the partitions that it leads. Returns the counter of copied bytes. */
export function exportMirrorMetrics(metrics: Metrics, mirrors: () => Iterable<Reporter>): CounterFamily {
  const each =
    (figure: (report: MirrorReport) => number) =>
    (emit: (value: number, ...labels: string[]) => void): void => {
      for (const mirror of mirrors()) emit(figure(mirror.report()), mirror.tenant, mirror.name);
    };
  const sum = (of: (status: CopyStatus) => number) =>
    each(({ partitions }) => partitions.reduce((total, status) => total + of(status), 0));
  metrics.gauge(
    'quorate_mirror_records_at_risk',
    'Offsets that the source is known to have and the copy lacks.',
    ['tenant', 'mirror'],
    sum(({ recordsAtRisk }) => recordsAtRisk),
  );
  metrics.gauge(
    'quorate_mirror_bytes_at_risk',
    'Bytes that the source has and the copy lacks, estimated from what was copied lately.',
    ['tenant', 'mirror'],
    sum(({ bytesAtRisk }) => bytesAtRisk),
  );
  metrics.gauge(
    'quorate_mirror_seconds_at_risk',
    'The longest time since a partition held all that its source had. It grows while the source is silent.',
    ['tenant', 'mirror'],
    each(({ partitions }) => partitions.reduce((most, { secondsAtRisk }) => Math.max(most, secondsAtRisk), 0)),
  );
  metrics.gauge(
    'quorate_mirror_topic_problems',
    'Topics that a mirror cannot create or keep in step, or 1 if it cannot list them. From the controller.',
    ['tenant', 'mirror'],
    each(({ problems }) => problems.length),
  );
  metrics.gauge(
    'quorate_mirror_stopped_partitions',
    'Partitions that copy no more, because the source `truncated`, `recreated` or `expired` them.',
    ['tenant', 'mirror', 'reason'],
    (emit) => {
      for (const mirror of mirrors()) {
        const { partitions } = mirror.report();
        for (const reason of STOP_REASONS)
          emit(partitions.filter(({ stopReason }) => stopReason === reason).length, mirror.tenant, mirror.name, reason);
      }
    },
  );
  return metrics.counter('quorate_mirror_copied_bytes_total', 'Bytes of the batches that were copied.', [
    'tenant',
    'mirror',
  ]);
}
