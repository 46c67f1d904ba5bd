import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { Membership } from '../control/membership.js';
import type { NodeRecord } from '../control/records.js';
import type { ClusterView, PartitionInfo, TopicInfo } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import type { PartitionSet } from '../partition/partition-set.js';
import type { Clock } from '../platform/clock.js';
import { ElectionHolds } from './election-holds.js';

/** A partition as a request names it: by topic id if that is not zero, else by topic name. */
export interface PartitionName {
  readonly topicName: string;
  readonly topicId: string;
  readonly index: number;
}

/** Where a client that came to the wrong node should go, which saves it a Metadata request. */
export interface LeaderHint {
  readonly leaderId: number;
  readonly leaderEpoch: number;
  readonly node: NodeRecord;
}

export interface LocatorParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly partitions: PartitionSet;
  readonly syncView: () => Promise<void>;
  readonly mayServe: () => boolean;
  readonly clock: Clock;
}

/** Finds the partitions that this node serves, within the caller's tenant. */
export class Locator {
  private readonly holds: ElectionHolds;

  constructor(private readonly parts: LocatorParts) {
    this.holds = new ElectionHolds(parts.clock);
  }

  /** The partition, which has a leader, or the reason why the client must look elsewhere. */
  find(tenant: string, name: PartitionName, clientEpoch = -1): Partition | ErrorCode {
    const topic = this.topicOf(tenant, name);
    if (topic === undefined && name.topicId !== ZERO_UUID) return ErrorCode.UnknownTopicId;
    const info = topic?.partitions[name.index];
    if (info === undefined) return ErrorCode.UnknownTopicOrPartition;
    const partition = this.parts.partitions.byLogId.get(info.logId);
    if (partition !== undefined && clientEpoch >= 0 && clientEpoch !== info.assignment.epoch) {
      return clientEpoch < info.assignment.epoch ? ErrorCode.FencedLeaderEpoch : ErrorCode.UnknownLeaderEpoch;
    }
    return partition?.leader !== undefined && this.parts.mayServe() ? partition : ErrorCode.NotLeaderOrFollower;
  }

  /** Like `find`, for a question that any replica can answer about its own copy. */
  findCopy(tenant: string, name: PartitionName): Partition | ErrorCode {
    const info = this.infoOf(tenant, name);
    return (info && this.parts.partitions.byLogId.get(info.logId)) ?? this.find(tenant, name);
  }

  /** For a partition that was refused with `errorCode`. */
  hint(tenant: string, name: PartitionName, errorCode: ErrorCode): LeaderHint | undefined {
    if (errorCode !== ErrorCode.NotLeaderOrFollower && errorCode !== ErrorCode.FencedLeaderEpoch) return undefined;
    const info = this.infoOf(tenant, name);
    const node = info && this.parts.membership.leaderOf(info);
    return node && { leaderId: node.nodeId, leaderEpoch: info.assignment.epoch, node };
  }

  /**
   * For a request that names partitions which are not served here: resolves once the view is current and any
   * election among them has had a moment to finish.
   */
  async settle(tenant: string, names: readonly PartitionName[]): Promise<void> {
    const { partitions, syncView } = this.parts;
    if (names.some((name) => this.infoOf(tenant, name) === undefined)) await syncView();
    const infos = names.flatMap((name) => this.infoOf(tenant, name) ?? []);
    await this.holds.hold(
      infos,
      (info) => this.isElecting(info),
      (isOver, timeoutMs) => partitions.changes.until(isOver, timeoutMs),
    );
  }

  infoOf(tenant: string, name: PartitionName): PartitionInfo | undefined {
    return this.topicOf(tenant, name)?.partitions[name.index];
  }

  private topicOf(tenant: string, { topicName, topicId }: PartitionName): TopicInfo | undefined {
    const { view } = this.parts;
    return topicId === ZERO_UUID ? view.topic(tenant, topicName) : view.topicById(tenant, topicId);
  }

  /** No leader is known, or it is this node and it is handing over or its marker has yet to commit. */
  private isElecting(info: PartitionInfo): boolean {
    const { nodeId, view, membership, partitions } = this.parts;
    const leaderId = membership.leaderOf(info)?.nodeId;
    const partition = partitions.byLogId.get(info.logId);
    const isServed = partition?.leader !== undefined && !partition.isHandingOver;
    return view.holds(info.topic) && !isServed && (leaderId === undefined || leaderId === nodeId);
  }
}
