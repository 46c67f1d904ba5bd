import { ErrorCode, errorName } from '../../../wire/errors.js';
import type { Logger } from '../../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../../telemetry/metrics.js';
import type { GroupEvents } from './group.js';
import { GROUP_PARTITIONS_MAX } from './limits.js';
import type { GroupKey } from './records.js';

/** Counts by tenant. Group ids go to the log only, since clients can invent any number of them. */
export class GroupTelemetry implements GroupEvents {
  private readonly refusals: CounterFamily;
  private readonly rebalances: CounterFamily;
  private readonly expiredMembers: CounterFamily;
  private readonly droppedOffsets: CounterFamily;

  constructor(
    metrics: Metrics,
    private readonly logger: Logger,
  ) {
    this.refusals = metrics.counter('quorate_group_refusals_total', 'Errors given to group requests.', [
      'tenant',
      'reason',
    ]);
    this.rebalances = metrics.counter('quorate_group_rebalances_total', 'Completed rebalances.', ['tenant']);
    this.expiredMembers = metrics.counter('quorate_group_members_expired_total', 'Members removed by a timeout.', [
      'tenant',
      'reason',
    ]);
    this.droppedOffsets = metrics.counter(
      'quorate_group_offsets_dropped_total',
      'Committed offsets dropped because they expired or their topic was deleted.',
      ['tenant', 'reason'],
    );
  }

  answered(tenant: string, errorCode: ErrorCode): void {
    // Every new member is given its id through an error code.
    if (errorCode === ErrorCode.None || errorCode === ErrorCode.MemberIdRequired) return;
    this.refusals.cell(tenant, errorName(errorCode)).value += 1;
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
