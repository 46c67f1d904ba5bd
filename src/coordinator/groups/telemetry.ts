import { ErrorCode, errorName } from '../../../wire/errors.js';
import type { Logger } from '../../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../../telemetry/metrics.js';
import type { GroupEvents, RebalanceCause } from './group.js';
import { GROUP_PARTITIONS_MAX } from './limits.js';
import type { GroupKey } from './records.js';

/** Counters name no group, since clients can invent any number of them. What is counted for a group goes with it. */
export class GroupTelemetry implements GroupEvents {
  private readonly causes = new WeakMap<GroupKey, Map<RebalanceCause, number>>();
  private readonly refusals: CounterFamily;
  private readonly rebalances: CounterFamily;
  private readonly expiredMembers: CounterFamily;
  private readonly droppedOffsets: CounterFamily;

  constructor(
    metrics: Metrics,
    private readonly logger: Logger,
  ) {
    this.refusals = metrics.counter(
      'quorate_group_refusals_total',
      'Errors given to group requests, except `MEMBER_ID_REQUIRED`.',
      ['tenant', 'reason'],
    );
    this.rebalances = metrics.counter('quorate_group_rebalances_total', 'Rebalances that reached the state Stable.', [
      'tenant',
    ]);
    this.expiredMembers = metrics.counter(
      'quorate_group_members_expired_total',
      'Members removed by a timeout: `session`, `rebalance` or `sync`.',
      ['tenant', 'reason'],
    );
    this.droppedOffsets = metrics.counter(
      'quorate_group_offsets_dropped_total',
      'Committed offsets dropped as `expired` or `topic_deleted`.',
      ['tenant', 'reason'],
    );
  }

  answered(tenant: string, errorCode: ErrorCode): void {
    // Every new member is given its id through an error code.
    if (errorCode === ErrorCode.None || errorCode === ErrorCode.MemberIdRequired) return;
    this.refusals.cell(tenant, errorName(errorCode)).value += 1;
  }

  rebalanceBegan(key: GroupKey, cause: RebalanceCause): void {
    const counts = this.causes.get(key) ?? new Map<RebalanceCause, number>();
    this.causes.set(key, counts.set(cause, (counts.get(cause) ?? 0) + 1));
  }

  /** Takes the group's own key object. */
  causesOf(key: GroupKey): Iterable<[RebalanceCause, number]> {
    return this.causes.get(key) ?? [];
  }

  rebalanced(key: GroupKey, generationId: number, memberCount: number): void {
    this.rebalances.cell(key.tenant).value += 1;
    this.logger.info({ ...key, generationId, memberCount }, 'group rebalanced');
  }

  memberExpired(key: GroupKey, memberId: string, timeout: string): void {
    this.expiredMembers.cell(key.tenant, timeout).value += 1;
    this.logger.info({ ...key, memberId, timeout }, 'group member expired');
  }

  topicsLeftOut(key: GroupKey, topicCount: number): void {
    this.answered(key.tenant, ErrorCode.PolicyViolation);
    this.logger.warn(
      { ...key, topicCount },
      `topics are not assigned: a group may read ${GROUP_PARTITIONS_MAX} partitions`,
    );
  }

  offsetDropped(key: GroupKey, reason: string): void {
    this.droppedOffsets.cell(key.tenant, reason).value += 1;
  }
}
