import type { Settings } from '../config/settings.js';
import type { Membership } from '../control/membership.js';
import type { ClusterView } from '../control/view.js';
import type { Follower } from '../replication/follower.js';
import { retainedBytes } from '../storage/retained-bytes.js';
import type { Metrics } from '../telemetry/metrics.js';
import { withinShares } from '../telemetry/shares.js';
import type { Partition } from './partition.js';

export interface PartitionMetricParts {
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly settings: Settings;
  readonly metrics: Metrics;
}

export function exportPartitionMetrics({
  partitions,
  view,
  membership,
  settings,
  metrics,
}: PartitionMetricParts): void {
  const led = (): Partition[] => [...partitions.values()].filter(({ leader }) => leader !== undefined);
  const count = (name: string, help: string, countOf: () => number): void =>
    metrics.gauge(name, help, [], (emit) => emit(countOf()));
  count('quorate_replicas', 'Partitions that this node holds a copy of.', () => partitions.size);
  count('quorate_leaders', 'Partitions that this node leads.', () => led().length);
  count(
    'quorate_under_replicated_partitions',
    'Partitions that this node leads and that have a voter which is not caught up.',
    () => led().filter(({ leader }) => leader!.laggingFollowers().length > 0).length,
  );
  count(
    'quorate_unwritable_partitions',
    'Partitions that this node leads and that refuse writes for lack of replicas.',
    () => led().filter(({ isWritable }) => !isWritable).length,
  );
  count(
    'quorate_leaderless_partitions',
    'Partitions of the whole cluster that have no live leader, as this node sees it.',
    () => {
      let leaderless = 0;
      for (const topic of view.allTopics())
        for (const info of topic.partitions) if (membership.leaderOf(info) === undefined) leaderless++;
      return leaderless;
    },
  );
  const followerHelp = 'Committed offsets that the node `follower` lacks, over the partitions that this node leads.';
  metrics.gauge('quorate_follower_lag_records', followerHelp, ['follower'], (emit) => {
    const sums = new Map<number, number>();
    for (const partition of led()) {
      for (const follower of partition.leader!.followers)
        sums.set(follower.nodeId, (sums.get(follower.nodeId) ?? 0) + lagOf(partition, follower));
    }
    for (const [nodeId, sum] of sums) emit(sum, String(nodeId));
  });

  const omitted = metrics.omissions('partitions');
  const shown = (): readonly Partition[] => {
    const all = led();
    const kept = withinShares(all, settings['metrics.partitions.max'], ({ info }) => info.topic.tenant);
    omitted.value = all.length - kept.length;
    return kept;
  };
  const table = metrics.table(['tenant', 'topic', 'partition'], shown, partitionLabels);
  table.counter(
    'quorate_partition_appended_bytes_total',
    'Bytes of the batches that this node has appended as leader.',
    ({ appendedBytes }) => appendedBytes,
  );
  table.gauge(
    'quorate_partition_commit_offset',
    'The commit watermark: the offset after the last record that a majority holds.',
    ({ log }) => log.commitOffset,
  );
  table.gauge(
    'quorate_partition_follower_lag_records',
    'Committed offsets that the slowest follower lacks. One that this leader has never heard from lacks all.',
    (partition) => Math.max(0, ...(partition.leader?.followers ?? []).map((follower) => lagOf(partition, follower))),
  );
  table.gauge('quorate_partition_size_bytes', "Size of the batches in the leader's copy.", ({ log }) =>
    retainedBytes(log),
  );
}

export function partitionLabels({ info }: Partition): string[] {
  return [info.topic.tenant, info.topic.name, String(info.index)];
}

function lagOf({ log }: Partition, { matchedOffset }: Follower): number {
  return Math.max(0, log.commitOffset - Math.max(matchedOffset, log.state.startOffset));
}
