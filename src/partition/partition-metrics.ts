import type { Metrics } from '../telemetry/metrics.js';
import type { Partition } from './partition.js';

export function exportPartitionMetrics(partitions: ReadonlyMap<number, Partition>, metrics: Metrics): void {
  const count = (name: string, help: string, test: (partition: Partition) => boolean): void =>
    metrics.gauge(name, help, [], (emit) => emit([...partitions.values()].filter(test).length));
  count('quorate_replicas', 'Partitions that this node holds a copy of.', () => true);
  count('quorate_leaders', 'Partitions that this node leads.', ({ leader }) => leader !== undefined);
  count(
    'quorate_under_replicated_partitions',
    'Partitions that this node leads and that have a voter which is not caught up.',
    ({ leader }) => leader !== undefined && leader.laggingFollowers().length > 0,
  );
  count(
    'quorate_unwritable_partitions',
    'Partitions that this node leads and that refuse writes for lack of replicas.',
    (partition) => partition.leader !== undefined && !partition.isWritable,
  );
}
