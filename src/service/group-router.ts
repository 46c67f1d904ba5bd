import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import type { Membership } from '../control/membership.js';
import type { NodeRecord } from '../control/records.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import { BulkReads } from '../coordinator/bulk-reads.js';
import { fitsIdLimit } from '../coordinator/groups/limits.js';
import { GroupMachine, type GroupMachineOptions } from '../coordinator/groups/machine.js';
import { offsetsTopicCodec } from '../coordinator/groups/offsets-codec.js';
import { OffsetsMachine, type OffsetsTopicRecord } from '../coordinator/groups/offsets-machine.js';
import { partitionOfGroup } from '../coordinator/groups/partitioner.js';
import type { CommitGuard } from '../coordinator/groups/offset-commit.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import { GroupTelemetry } from '../coordinator/groups/telemetry.js';
import { type RetryObserver, RetryStore, type Usage } from '../coordinator/retries/store.js';
import { RUNTIME_LIMITS, type RuntimeLimits } from '../coordinator/runtime-limits.js';
import { CoordinatorRuntime } from '../coordinator/runtime.js';
import type { Decision } from '../coordinator/state-machine.js';
import type { Clock } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Principal, SYSTEM_TENANT } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Audit } from './audit.js';

export const OFFSETS_TOPIC = '__consumer_offsets';

export interface GroupServiceOptions {
  readonly access: Access;
  readonly view: ClusterView;
  readonly membership: Membership;
  /** Brings the view up to date if it can. Bounded, and never rejects. */
  readonly syncView: () => Promise<void>;
  /** As `syncView`, and says whether it could. */
  readonly confirmView: () => Promise<boolean>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly audit: Audit;
  /** Stops the node. */
  readonly fail: (error: Error) => void;
  readonly admitGroup?: GroupMachineOptions['admitGroup'];
  readonly limits?: RuntimeLimits;
}

/** Takes an operation to the state machine of its group, and counts the refusals. */
export class GroupRouter {
  readonly runtime: CoordinatorRuntime<OffsetsMachine, OffsetsTopicRecord>;
  readonly telemetry: GroupTelemetry;
  readonly bulk = new BulkReads();
  /** The retry service fills it in. */
  readonly retryObserver: RetryObserver = { changed() {}, dropped() {} };

  constructor(private readonly options: GroupServiceOptions) {
    const { view, settings, clock, random, metrics, logger, fail, admitGroup } = options;
    this.telemetry = new GroupTelemetry(metrics, logger);
    this.runtime = new CoordinatorRuntime({
      topicName: OFFSETS_TOPIC,
      codec: offsetsTopicCodec,
      createMachine: (time) => {
        const retries = new RetryStore(this.retryObserver);
        const isWaiting = retries.isWaiting.bind(retries);
        const parts = { view, settings, clock, random, events: this.telemetry, admitGroup, isWaiting };
        return new OffsetsMachine(new GroupMachine(time, parts), retries, view);
      },
      isElected: (index) => this.leaderOf(this.partitions()[index])?.nodeId === settings['node.id'],
      limits: options.limits ?? RUNTIME_LIMITS,
      clock,
      logger,
      fail,
    });
  }

  write<Reply>(
    key: GroupKey,
    operation: (machine: GroupMachine, whole: OffsetsMachine) => Decision<OffsetsTopicRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const partition = this.locate(key);
    if (typeof partition === 'number') return Promise.resolve(refusal(partition));
    return this.runtime.write(partition.index, (whole) => operation(whole.groups, whole), refusal);
  }

  read<Reply>(
    key: GroupKey,
    query: (machine: GroupMachine, pending: OffsetsMachine['pending']) => Reply,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const partition = this.locate(key);
    if (typeof partition === 'number') return Promise.resolve(refusal(partition));
    return this.runtime.read(partition.index, ({ groups, pending }) => query(groups, pending), refusal);
  }

  /** A commit takes the right to read the group and each topic. */
  commitGuard(principal: Principal, groupId: string): CommitGuard {
    const { access } = this.options;
    const denial = access.denial(principal, 'Read', 'Group', groupId);
    return (name) => denial ?? (name === undefined ? undefined : access.denial(principal, 'Read', 'Topic', name));
  }

  /** Of the tenant's groups that this node coordinates. */
  groupCount(tenant: string): number {
    return this.runtime.machines().reduce((count, { groups }) => count + groups.countOf(tenant), 0);
  }

  /** Of the records that wait for a retry in those groups. */
  waitingUsage(tenant: string, measure: keyof Usage): number {
    return this.runtime.machines().reduce((sum, { retries }) => sum + retries.usageOf(tenant)[measure], 0);
  }

  locate(key: GroupKey): PartitionInfo | ErrorCode {
    if (!fitsIdLimit(key.groupId)) return ErrorCode.InvalidGroupId;
    const partitions = this.partitions();
    return partitions[partitionOfGroup(key, partitions.length)] ?? ErrorCode.CoordinatorNotAvailable;
  }

  partitions(): readonly PartitionInfo[] {
    return this.options.view.topic(SYSTEM_TENANT, OFFSETS_TOPIC)?.partitions ?? [];
  }

  leaderOf(partition: PartitionInfo | undefined): NodeRecord | undefined {
    return partition && this.options.membership.leaderOf(partition);
  }

  counted<Reply extends { readonly errorCode: ErrorCode }>(tenant: string, reply: Reply): Reply {
    this.telemetry.answered(tenant, reply.errorCode);
    return reply;
  }
}
