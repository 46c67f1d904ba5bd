// The series of the groups that this node coordinates.
import type { Settings } from '../config/settings.js';
import type { ClusterView } from '../control/view.js';
import type { GroupStanding } from '../coordinator/groups/describe.js';
import type { Clock } from '../platform/clock.js';
import type { Metrics } from '../telemetry/metrics.js';
import { SharedReading } from '../telemetry/shared-reading.js';
import { withinShares } from '../telemetry/shares.js';
import { isCanaryTenant } from '../tenancy/principal.js';
import type { GroupRouter } from './group-router.js';
import { type GroupLag, type Lag, type LagService, type PartitionLag } from './lag.js';

/** Pairs of a group and a partition that one scrape measures. */
const OFFSETS_MAX = 250_000;
const READ_MS_MAX = 200;

export interface LagMetricParts {
  readonly view: ClusterView;
  readonly router: GroupRouter;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly metrics: Metrics;
}

interface GroupRow extends GroupLag {
  readonly tenant: string;
  /** Undefined if no partition could be measured. */
  readonly lag: Lag | undefined;
}

interface PartitionRow {
  readonly group: GroupRow;
  readonly of: PartitionLag;
}

export function exportLagMetrics(
  service: LagService,
  { view, router, settings, clock, metrics }: LagMetricParts,
): void {
  const [omittedGroups, omittedPartitions] = [metrics.omissions('groups'), metrics.omissions('group_partitions')];
  const tenantOf = ({ key }: GroupStanding): string => key.tenant;
  const shown = (): readonly GroupStanding[] => {
    // A canary always stays one record behind, and has metrics of its own.
    const all = router.runtime
      .machines()
      .flatMap(({ groups }) => groups.standings())
      .filter(({ key }) => !isCanaryTenant(key.tenant));
    const few = withinShares(all, settings['metrics.groups.max'], tenantOf);
    const kept = withinShares(few, OFFSETS_MAX, tenantOf, offsetCountOf);
    omittedGroups.value = all.length - kept.length;
    return kept;
  };
  const reading = new SharedReading<GroupRow[]>(clock, [], async () => {
    const groups = shown();
    return (await service.measure(groups, READ_MS_MAX)).map((group, at) => ({
      ...group,
      tenant: tenantOf(groups[at]!),
      lag: group.partitions.some(({ lag }) => lag !== null) ? group.total : undefined,
    }));
  });
  const groupRows = async (): Promise<GroupRow[]> =>
    (await reading.take()).filter(({ tenant }) => view.tenants.get(tenant) !== undefined);
  const partitionRows = async (): Promise<readonly PartitionRow[]> => {
    const all = await groupRows();
    const sizeOf = ({ partitions }: GroupRow): number => partitions.length;
    const kept = withinShares(all, settings['metrics.group.partitions.max'], ({ tenant }) => tenant, sizeOf);
    const rows = kept.flatMap((group) => group.partitions.map((of) => ({ group, of })));
    omittedPartitions.value = all.reduce((sum, group) => sum + sizeOf(group), 0) - rows.length;
    return rows;
  };
  const catchUpOf = (lag: Lag | null | undefined) => (lag?.catchUpSeconds === 'never' ? Infinity : lag?.catchUpSeconds);

  const groups = metrics.table(['tenant', 'group'], groupRows, ({ tenant, groupId }) => [tenant, groupId]);
  groups.gauge('quorate_group_members', 'Members of the group.', ({ memberCount }) => memberCount);
  groups.gauge(
    'quorate_group_lag_records',
    "Unprocessed records, summed over the group's partitions.",
    ({ lag }) => lag?.records,
  );
  groups.gauge(
    'quorate_group_lag_bytes',
    "Unprocessed bytes, summed over the group's partitions.",
    ({ lag }) => lag?.bytes,
  );
  groups.gauge(
    'quorate_group_lag_age_seconds',
    "Age of the oldest unprocessed record in any of the group's partitions.",
    ({ lag }) => lag?.ageSeconds,
  );
  groups.gauge('quorate_group_catch_up_seconds', "The longest catch-up time among the group's partitions.", ({ lag }) =>
    catchUpOf(lag),
  );
  groups.gauge(
    'quorate_group_missed_records',
    'Offsets that retention or a deletion removed before the group had committed past them.',
    ({ lag }) => lag?.missedRecords,
  );
  groups.gauge(
    'quorate_group_unmeasured_partitions',
    "The group's partitions whose lag is an estimate, or is missing because the leader did not answer.",
    ({ partitions }) => partitions.filter(({ lag }) => lag?.isEstimate !== false).length,
  );

  const partitions = metrics.table(['tenant', 'group', 'topic', 'partition'], partitionRows, ({ group, of }) => [
    group.tenant,
    group.groupId,
    of.topic,
    String(of.partition),
  ]);
  partitions.gauge(
    'quorate_group_partition_committed_offset',
    'The offset that the group has committed.',
    ({ of }) => of.committedOffset ?? undefined,
  );
  partitions.gauge(
    'quorate_group_partition_lag_records',
    'Records from the oldest unprocessed one to the commit watermark.',
    ({ of }) => of.lag?.records,
  );
  partitions.gauge(
    'quorate_group_partition_lag_bytes',
    'Size of the batches that hold the unprocessed records, as stored.',
    ({ of }) => of.lag?.bytes,
  );
  partitions.gauge(
    'quorate_group_partition_lag_age_seconds',
    'Age of the oldest unprocessed record, by its timestamp. 0 if there is none.',
    ({ of }) => of.lag?.ageSeconds,
  );
  partitions.gauge(
    'quorate_group_partition_catch_up_seconds',
    'Time until the lag is gone at the present rates. +Inf while it does not shrink.',
    ({ of }) => catchUpOf(of.lag),
  );

  const rebalances = metrics.table(
    ['tenant', 'group', 'reason'],
    () =>
      shown().flatMap(({ key }) =>
        Array.from(router.telemetry.causesOf(key), ([reason, count]) => ({ key, reason, count })),
      ),
    ({ key, reason }) => [key.tenant, key.groupId, reason],
  );
  rebalances.counter(
    'quorate_group_rebalances_started_total',
    'Rebalances, by what began them: `member_joined`, `member_left`, `member_expired`, `member_rejoined` (classic: a new subscription, a cooperative step, or the leader asked), `assignment_refused`, `subscription_changed` or `topics_changed`.',
    ({ count }) => count,
  );
}

function offsetCountOf({ offsets, holdings }: GroupStanding): number {
  let [committedCount, heldCount] = [0, 0];
  for (const { size } of offsets.values()) committedCount += size;
  for (const [, { size }] of holdings()) heldCount += size;
  // They are mostly the same partitions.
  return Math.max(committedCount, heldCount);
}
