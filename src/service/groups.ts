import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import type { Membership } from '../control/membership.js';
import type { NodeRecord } from '../control/records.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import type { ConsumerGroupDescription } from '../coordinator/groups/consumer/describe.js';
import {
  checkHeartbeat,
  type ConsumerHeartbeat,
  type ConsumerHeartbeatReply,
} from '../coordinator/groups/consumer/messages.js';
import { type OffsetDeleteReply, type TopicDeletion, UNFINISHED } from '../coordinator/groups/deletion.js';
import { describeRefusal, type GroupDescription, type GroupSummary } from '../coordinator/groups/describe.js';
import { fitsIdLimit, REQUEST_GROUPS_MAX } from '../coordinator/groups/limits.js';
import { GroupMachine } from '../coordinator/groups/machine.js';
import {
  type CommitClaim,
  type FetchClaim,
  type JoinReply,
  joinRefusal,
  type JoinRequest,
  type LeaveReply,
  type MemberClaim,
  type MemberIdentity,
  syncRefusal,
  type SyncReply,
  type SyncRequest,
} from '../coordinator/groups/messages.js';
import {
  planCommit,
  refuseAccepted,
  type TopicCommit,
  type TopicCommitReply,
} from '../coordinator/groups/offset-commit.js';
import type { FetchReply, TopicQuery } from '../coordinator/groups/offset-fetch.js';
import { offsetsTopicCodec } from '../coordinator/groups/offsets-codec.js';
import { OffsetsMachine, type OffsetsTopicRecord } from '../coordinator/groups/offsets-machine.js';
import { partitionOfGroup } from '../coordinator/groups/partitioner.js';
import type { GroupKey, GroupRecord } from '../coordinator/groups/records.js';
import { GroupTelemetry } from '../coordinator/groups/telemetry.js';
import { findTopic } from '../coordinator/groups/topics.js';
import { RUNTIME_LIMITS, type RuntimeLimits } from '../coordinator/runtime-limits.js';
import { CoordinatorRuntime } from '../coordinator/runtime.js';
import type { Decision } from '../coordinator/state-machine.js';
import type { LeadershipListener } from '../partition/leadership.js';
import type { Clock } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Principal, SYSTEM_TENANT } from '../tenancy/principal.js';

export const OFFSETS_TOPIC = '__consumer_offsets';

/** Covers an election, and spends less of a client's patience than the retries it saves. */
const LEADER_WAIT_MS = 3000;
/** Groups whose deletions share a commit. Each may write thousands of records in that turn of the event loop. */
const DELETIONS_AT_ONCE = 16;

export interface GroupServiceOptions {
  readonly view: ClusterView;
  readonly membership: Membership;
  /** Brings the view up to date if it can. Bounded, and never rejects. */
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly metrics: Metrics;
  readonly logger: Logger;
  /** Stops the node. */
  readonly fail: (error: Error) => void;
  readonly limits?: RuntimeLimits;
}

export interface CoordinatorLookup {
  readonly groupId: string;
  readonly errorCode: ErrorCode;
  readonly node: NodeRecord | undefined;
}

export interface GroupQuery extends FetchClaim {
  readonly groupId: string;
  /** Null asks for every committed offset. */
  readonly topics: readonly TopicQuery[] | null;
}

/** Consumer groups and their offsets. Refusals are error codes in the replies; nothing here rejects. */
export class GroupService {
  readonly leadershipListener: LeadershipListener;
  readonly runtime: CoordinatorRuntime<OffsetsMachine, OffsetsTopicRecord>;
  private readonly telemetry: GroupTelemetry;

  constructor(private readonly options: GroupServiceOptions) {
    const { view, settings, clock, random, metrics, logger, fail } = options;
    this.telemetry = new GroupTelemetry(metrics, logger);
    this.runtime = new CoordinatorRuntime({
      topicName: OFFSETS_TOPIC,
      codec: offsetsTopicCodec,
      createMachine: (time) =>
        new OffsetsMachine(new GroupMachine(time, { view, settings, clock, random, events: this.telemetry })),
      isElected: (index) => this.leaderOf(this.partitions()[index])?.nodeId === settings['node.id'],
      limits: options.limits ?? RUNTIME_LIMITS,
      clock,
      logger,
      fail,
    });
    this.leadershipListener = this.runtime;
  }

  close(): void {
    this.runtime.close();
  }

  async findCoordinators({ tenant }: Principal, groupIds: readonly string[]): Promise<CoordinatorLookup[]> {
    const tooMany = groupIds.length > REQUEST_GROUPS_MAX;
    const lookUp = (groupId: string): CoordinatorLookup => {
      const partition = tooMany ? ErrorCode.InvalidRequest : this.locate({ tenant, groupId });
      if (typeof partition === 'number') return { groupId, errorCode: partition, node: undefined };
      const node = this.leaderOf(partition);
      return { groupId, errorCode: node === undefined ? ErrorCode.CoordinatorNotAvailable : ErrorCode.None, node };
    };
    const isSettled = (groupId: string): boolean => lookUp(groupId).errorCode !== ErrorCode.CoordinatorNotAvailable;
    await this.options.view.until(() => groupIds.every(isSettled), LEADER_WAIT_MS);
    return groupIds.map((groupId) => this.counted(tenant, lookUp(groupId)));
  }

  /** For a request about a kind of coordinator that does not exist here. */
  countRefusal({ tenant }: Principal, errorCode: ErrorCode): void {
    this.telemetry.answered(tenant, errorCode);
  }

  async join({ tenant }: Principal, groupId: string, request: JoinRequest): Promise<JoinReply> {
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): JoinReply => joinRefusal(errorCode, request.memberId);
    return this.counted(tenant, await this.asMember(key, (machine) => machine.join(key, request), refusal));
  }

  async sync({ tenant }: Principal, groupId: string, request: SyncRequest): Promise<SyncReply> {
    const key = { tenant, groupId };
    return this.counted(tenant, await this.asMember(key, (machine) => machine.sync(key, request), syncRefusal));
  }

  async heartbeat({ tenant }: Principal, groupId: string, claim: MemberClaim): Promise<ErrorCode> {
    const key = { tenant, groupId };
    const errorCode = await this.asMember(key, (machine) => machine.heartbeat(key, claim), heartbeatRefusal);
    this.telemetry.answered(tenant, errorCode);
    return errorCode;
  }

  async leave({ tenant }: Principal, groupId: string, leavers: readonly MemberIdentity[]): Promise<LeaveReply> {
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): LeaveReply => ({ errorCode, members: [] });
    const reply = await this.asMember(key, (machine) => machine.leave(key, leavers), refusal);
    for (const member of reply.members) this.counted(tenant, member);
    return this.counted(tenant, reply);
  }

  async consumerHeartbeat(
    { tenant }: Principal,
    groupId: string,
    request: ConsumerHeartbeat,
  ): Promise<ConsumerHeartbeatReply> {
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): ConsumerHeartbeatReply => ({ errorCode });
    const reply =
      checkHeartbeat(groupId, request) ??
      (await this.write(key, (machine) => machine.consumerHeartbeat(key, request), refusal));
    return this.counted(tenant, reply);
  }

  async commitOffsets(
    { tenant }: Principal,
    groupId: string,
    claim: CommitClaim,
    commits: readonly TopicCommit[],
  ): Promise<TopicCommitReply[]> {
    const { view, syncView, settings, clock } = this.options;
    const key = { tenant, groupId };
    if (commits.some(({ topic }) => findTopic(view, tenant, topic) === undefined)) await syncView();
    const { records, topics } = planCommit(key, commits, view, settings, clock.wallMs());
    if (records.length > 0) {
      const errorCode = await this.write(
        key,
        (machine) => machine.commit(key, claim, records),
        (refused) => refused,
      );
      refuseAccepted(topics, errorCode);
    }
    for (const { partitions } of topics) for (const partition of partitions) this.counted(tenant, partition);
    return topics;
  }

  /** A group that is named twice is answered once. */
  async fetchOffsets(
    { tenant }: Principal,
    queries: readonly GroupQuery[],
    requireStable = false,
  ): Promise<(FetchReply & { groupId: string })[]> {
    const { view, syncView } = this.options;
    let syncing: Promise<void> | undefined;
    const syncOnce = (): Promise<void> => (syncing ??= syncView());
    const refusal = (errorCode: ErrorCode): FetchReply => ({ errorCode, topics: [] });
    const fetchGroup = async (key: GroupKey, { topics, ...claim }: GroupQuery): Promise<FetchReply> => {
      if (queries.length > REQUEST_GROUPS_MAX) return refusal(ErrorCode.InvalidRequest);
      if (topics?.some(({ topic }) => findTopic(view, tenant, topic) === undefined)) await syncOnce();
      const attempt = (): Promise<FetchReply | undefined> =>
        this.read(
          key,
          (machine, pending) => {
            const reply = machine.fetch(key, claim, topics);
            if (requireStable && reply !== undefined) pending.requireStable(view, key, reply);
            return reply;
          },
          refusal,
        );
      return (await attempt()) ?? (await syncOnce().then(attempt)) ?? refusal(ErrorCode.CoordinatorLoadInProgress);
    };
    const queriesByGroup = new Map(queries.map((query) => [query.groupId, query]));
    return Promise.all(
      Array.from(queriesByGroup, async ([groupId, query]) => {
        const reply = await fetchGroup({ tenant, groupId }, query);
        for (const { partitions } of reply.topics) for (const partition of partitions) this.counted(tenant, partition);
        return this.counted(tenant, { groupId, ...reply });
      }),
    );
  }

  describe({ tenant }: Principal, groupIds: readonly string[]): Promise<GroupDescription[]> {
    return this.readEach(tenant, groupIds, (machine, key) => machine.describe(key), describeRefusal);
  }

  describeConsumerGroups({ tenant }: Principal, groupIds: readonly string[]): Promise<ConsumerGroupDescription[]> {
    const refusal = (errorCode: ErrorCode, groupId: string): ConsumerGroupDescription => ({ errorCode, groupId });
    const describe = (machine: GroupMachine, key: GroupKey): ConsumerGroupDescription =>
      key.groupId === '' ? refusal(ErrorCode.InvalidGroupId, '') : machine.describeConsumerGroup(key);
    return this.readEach(tenant, groupIds, describe, refusal);
  }

  /** The tenant's groups that this node coordinates. Clients ask every node. */
  async list({ tenant }: Principal): Promise<{ errorCode: ErrorCode; groups: GroupSummary[] }> {
    const listings = await Promise.all(
      this.partitions().map(({ index }) =>
        this.runtime.read<GroupSummary[] | ErrorCode>(
          index,
          ({ groups }) => groups.list(tenant),
          (errorCode) => (errorCode === ErrorCode.NotCoordinator ? [] : errorCode),
        ),
      ),
    );
    const errorCode = listings.find((listing) => typeof listing === 'number');
    if (errorCode !== undefined) return this.counted(tenant, { errorCode, groups: [] });
    return { errorCode: ErrorCode.None, groups: listings.filter((listing) => typeof listing !== 'number').flat() };
  }

  /** A group that is named twice is answered once. */
  async deleteGroups(
    { tenant }: Principal,
    groupIds: readonly string[],
  ): Promise<{ groupId: string; errorCode: ErrorCode }[]> {
    const results = [];
    const unique = [...new Set(groupIds)];
    for (let start = 0; start < unique.length; start += DELETIONS_AT_ONCE) {
      const deletions = unique.slice(start, start + DELETIONS_AT_ONCE).map(async (groupId) => {
        const key = { tenant, groupId };
        const errorCode =
          groupIds.length > REQUEST_GROUPS_MAX
            ? ErrorCode.InvalidRequest
            : await this.writeInSteps(
                key,
                (machine) => machine.deleteGroup(key),
                (refused) => refused,
              );
        return this.counted(tenant, { groupId, errorCode });
      });
      results.push(...(await Promise.all(deletions)));
    }
    return results;
  }

  async deleteOffsets(
    { tenant }: Principal,
    groupId: string,
    deletions: readonly TopicDeletion[],
  ): Promise<OffsetDeleteReply> {
    const { view, syncView } = this.options;
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): OffsetDeleteReply => ({ errorCode, topics: [] });
    if (groupId === '') return this.counted(tenant, refusal(ErrorCode.InvalidGroupId));
    if (deletions.some(({ name }) => view.topic(tenant, name) === undefined)) await syncView();
    const reply = await this.writeInSteps(key, (machine) => machine.deleteOffsets(key, deletions), refusal);
    for (const { partitions } of reply.topics) for (const partition of partitions) this.counted(tenant, partition);
    return this.counted(tenant, reply);
  }

  /** A group that is named twice is answered once. */
  private readEach<Reply extends { readonly errorCode: ErrorCode }>(
    tenant: string,
    groupIds: readonly string[],
    query: (machine: GroupMachine, key: GroupKey) => Reply,
    refusalOf: (errorCode: ErrorCode, groupId: string) => Reply,
  ): Promise<Reply[]> {
    return Promise.all(
      Array.from(new Set(groupIds), async (groupId) => {
        const key = { tenant, groupId };
        const refusal = (errorCode: ErrorCode): Reply => refusalOf(errorCode, groupId);
        if (groupIds.length > REQUEST_GROUPS_MAX) return this.counted(tenant, refusal(ErrorCode.InvalidRequest));
        return this.counted(tenant, await this.read(key, (machine) => query(machine, key), refusal));
      }),
    );
  }

  private async writeInSteps<Reply>(
    key: GroupKey,
    operation: (machine: GroupMachine) => Decision<GroupRecord, Reply | typeof UNFINISHED>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    for (;;) {
      const reply = await this.write(key, operation, refusal);
      if (reply !== UNFINISHED) return reply;
    }
  }

  /** The empty group id can hold offsets, as in Kafka, but not members. */
  private asMember<Reply>(
    key: GroupKey,
    operation: (machine: GroupMachine) => Decision<GroupRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    return key.groupId === ''
      ? Promise.resolve(refusal(ErrorCode.InvalidGroupId))
      : this.write(key, operation, refusal);
  }

  private write<Reply>(
    key: GroupKey,
    operation: (machine: GroupMachine) => Decision<GroupRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const partition = this.locate(key);
    if (typeof partition === 'number') return Promise.resolve(refusal(partition));
    return this.runtime.write(partition.index, ({ groups }) => operation(groups), refusal);
  }

  private read<Reply>(
    key: GroupKey,
    query: (machine: GroupMachine, pending: OffsetsMachine['pending']) => Reply,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const partition = this.locate(key);
    if (typeof partition === 'number') return Promise.resolve(refusal(partition));
    return this.runtime.read(partition.index, ({ groups, pending }) => query(groups, pending), refusal);
  }

  locate(key: GroupKey): PartitionInfo | ErrorCode {
    if (!fitsIdLimit(key.groupId)) return ErrorCode.InvalidGroupId;
    const partitions = this.partitions();
    return partitions[partitionOfGroup(key, partitions.length)] ?? ErrorCode.CoordinatorNotAvailable;
  }

  private partitions(): readonly PartitionInfo[] {
    return this.options.view.topic(SYSTEM_TENANT, OFFSETS_TOPIC)?.partitions ?? [];
  }

  private leaderOf(partition: PartitionInfo | undefined): NodeRecord | undefined {
    return partition && this.options.membership.leaderOf(partition);
  }

  private counted<Reply extends { readonly errorCode: ErrorCode }>(tenant: string, reply: Reply): Reply {
    this.telemetry.answered(tenant, reply.errorCode);
    return reply;
  }
}

/** No session runs during a load, so the member is fine as far as anyone knows. Kafka says the same. */
function heartbeatRefusal(errorCode: ErrorCode): ErrorCode {
  return errorCode === ErrorCode.CoordinatorLoadInProgress ? ErrorCode.None : errorCode;
}
