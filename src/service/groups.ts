import { ErrorCode } from '../../wire/errors.js';
import type { NodeRecord } from '../control/records.js';
import {
  checkHeartbeat,
  type ConsumerHeartbeat,
  type ConsumerHeartbeatReply,
} from '../coordinator/groups/consumer/messages.js';
import { REQUEST_GROUPS_MAX } from '../coordinator/groups/limits.js';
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
import { type FetchReply, noOffset, type TopicQuery } from '../coordinator/groups/offset-fetch.js';
import type { GroupKey, GroupRecord } from '../coordinator/groups/records.js';
import { findTopic, nameOfTopic, type TopicRef } from '../coordinator/groups/topics.js';
import type { Decision } from '../coordinator/state-machine.js';
import type { LeadershipListener } from '../partition/leadership.js';
import type { Principal } from '../tenancy/principal.js';
import { GroupAdmin } from './group-admin.js';
import { GroupRouter, type GroupServiceOptions } from './group-router.js';

/** Covers an election, and spends less of a client's patience than the retries it saves. */
const LEADER_WAIT_MS = 3000;

/** Classic assignments go by name, so their partitions of a topic that the view has yet to hear of would seem free. */
const UPGRADE_MUST_WAIT: ConsumerHeartbeatReply = {
  errorCode: ErrorCode.CoordinatorLoadInProgress,
  errorMessage: 'A classic group with members can change protocol only while the metadata store can be reached.',
};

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
  readonly router: GroupRouter;
  readonly admin: GroupAdmin;

  constructor(private readonly options: GroupServiceOptions) {
    this.router = new GroupRouter(options);
    this.admin = new GroupAdmin(this.router, options);
    this.leadershipListener = this.router.runtime;
  }

  close(): void {
    this.router.runtime.close();
  }

  async findCoordinators(principal: Principal, groupIds: readonly string[]): Promise<CoordinatorLookup[]> {
    const { tenant } = principal;
    const tooMany = groupIds.length > REQUEST_GROUPS_MAX;
    const lookUp = (groupId: string): CoordinatorLookup => {
      const partition = tooMany
        ? ErrorCode.InvalidRequest
        : (this.options.access.denial(principal, 'Describe', 'Group', groupId) ??
          this.router.locate({ tenant, groupId }));
      if (typeof partition === 'number') return { groupId, errorCode: partition, node: undefined };
      const node = this.router.leaderOf(partition);
      return { groupId, errorCode: node === undefined ? ErrorCode.CoordinatorNotAvailable : ErrorCode.None, node };
    };
    const isSettled = (groupId: string): boolean => lookUp(groupId).errorCode !== ErrorCode.CoordinatorNotAvailable;
    await this.options.view.until(() => groupIds.every(isSettled), LEADER_WAIT_MS);
    return groupIds.map((groupId) => this.router.counted(tenant, lookUp(groupId)));
  }

  /** For a request about a kind of coordinator that does not exist here. */
  countRefusal({ tenant }: Principal, errorCode: ErrorCode): void {
    this.router.telemetry.answered(tenant, errorCode);
  }

  async join(principal: Principal, groupId: string, request: JoinRequest): Promise<JoinReply> {
    const { tenant } = principal;
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): JoinReply =>
      joinRefusal(errorCode, errorCode === ErrorCode.GroupAuthorizationFailed ? '' : request.memberId);
    return this.router.counted(
      tenant,
      await this.asMember(principal, key, (machine) => machine.join(key, request), refusal),
    );
  }

  async sync(principal: Principal, groupId: string, request: SyncRequest): Promise<SyncReply> {
    const { tenant } = principal;
    const key = { tenant, groupId };
    return this.router.counted(
      tenant,
      await this.asMember(principal, key, (machine) => machine.sync(key, request), syncRefusal),
    );
  }

  async heartbeat(principal: Principal, groupId: string, claim: MemberClaim): Promise<ErrorCode> {
    const { tenant } = principal;
    const key = { tenant, groupId };
    const errorCode = await this.asMember(principal, key, (machine) => machine.heartbeat(key, claim), heartbeatRefusal);
    this.router.telemetry.answered(tenant, errorCode);
    return errorCode;
  }

  async leave(principal: Principal, groupId: string, leavers: readonly MemberIdentity[]): Promise<LeaveReply> {
    const { tenant } = principal;
    const key = { tenant, groupId };
    const refusal = (errorCode: ErrorCode): LeaveReply => ({ errorCode, members: [] });
    const reply = await this.asMember(principal, key, (machine) => machine.leave(key, leavers), refusal);
    for (const member of reply.members) this.router.counted(tenant, member);
    return this.router.counted(tenant, reply);
  }

  async consumerHeartbeat(
    principal: Principal,
    groupId: string,
    heartbeat: Omit<ConsumerHeartbeat, 'viewer'>,
  ): Promise<ConsumerHeartbeatReply> {
    const { access } = this.options;
    const { tenant } = principal;
    const key = { tenant, groupId };
    const request = { ...heartbeat, viewer: access.subjectOf(principal) };
    let denial = access.check(principal, 'Read', 'Group', groupId);
    if (request.viewer !== null)
      for (const name of request.subscribedTopicNames ?? [])
        denial ??= access.check(principal, 'Describe', 'Topic', name);
    if (denial !== undefined)
      return this.router.counted(tenant, { errorCode: denial.errorCode, errorMessage: denial.message });
    const refusal = (errorCode: ErrorCode): ConsumerHeartbeatReply => ({ errorCode });
    const beat = (machine: GroupMachine) => machine.consumerHeartbeat(key, request);
    const beatUnlessUpgrade = (machine: GroupMachine): Decision<GroupRecord, ConsumerHeartbeatReply> =>
      machine.wouldUpgrade(key, request) ? { records: [], reply: UPGRADE_MUST_WAIT } : beat(machine);
    let reply = checkHeartbeat(groupId, request) ?? (await this.router.write(key, beatUnlessUpgrade, refusal));
    if (reply === UPGRADE_MUST_WAIT && (await this.options.confirmView()))
      reply = await this.router.write(key, beat, refusal);
    return this.router.counted(tenant, reply);
  }

  async commitOffsets(
    principal: Principal,
    groupId: string,
    claim: CommitClaim,
    commits: readonly TopicCommit[],
  ): Promise<TopicCommitReply[]> {
    const { view, syncView, settings, clock } = this.options;
    const { tenant } = principal;
    const key = { tenant, groupId };
    if (commits.some(({ topic }) => findTopic(view, tenant, topic) === undefined)) await syncView();
    const guard = this.router.commitGuard(principal, groupId);
    const { records, topics } = planCommit(key, commits, guard, view, settings, clock.wallMs());
    if (records.length > 0) {
      const errorCode = await this.router.write(
        key,
        (machine) => machine.commit(key, claim, records),
        (refused) => refused,
      );
      refuseAccepted(topics, errorCode);
    }
    for (const { partitions } of topics) for (const partition of partitions) this.router.counted(tenant, partition);
    return topics;
  }

  /** A group that is named twice is answered once. */
  async fetchOffsets(
    principal: Principal,
    queries: readonly GroupQuery[],
    requireStable = false,
  ): Promise<(FetchReply & { groupId: string })[]> {
    const { access, view, syncView } = this.options;
    const { tenant } = principal;
    let syncing: Promise<void> | undefined;
    const syncOnce = (): Promise<void> => (syncing ??= syncView());
    const refusal = (errorCode: ErrorCode): FetchReply => ({ errorCode, topics: [] });
    const fetchGroup = async (key: GroupKey, { topics, ...claim }: GroupQuery): Promise<FetchReply> => {
      if (queries.length > REQUEST_GROUPS_MAX) return refusal(ErrorCode.InvalidRequest);
      const denial = access.denial(principal, 'Describe', 'Group', key.groupId);
      if (denial !== undefined) return refusal(denial);
      if (topics?.some(({ topic }) => findTopic(view, tenant, topic) === undefined)) await syncOnce();
      const attempt = (): Promise<FetchReply | undefined> =>
        this.router.read(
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
    return this.router.bulk.each(tenant, [...queriesByGroup], async ([groupId, query]) => {
      const reply = this.visibleOffsets(principal, query.topics, await fetchGroup({ tenant, groupId }, query));
      for (const { partitions } of reply.topics)
        for (const partition of partitions) this.router.counted(tenant, partition);
      return this.router.counted(tenant, { groupId, ...reply });
    });
  }

  /** The empty group id can hold offsets, as in Kafka, but not members. */
  private asMember<Reply>(
    principal: Principal,
    key: GroupKey,
    operation: (machine: GroupMachine) => Decision<GroupRecord, Reply>,
    refusal: (errorCode: ErrorCode) => Reply,
  ): Promise<Reply> {
    const denial = this.options.access.denial(principal, 'Read', 'Group', key.groupId);
    const errorCode = denial ?? (key.groupId === '' ? ErrorCode.InvalidGroupId : undefined);
    return errorCode === undefined ? this.router.write(key, operation, refusal) : Promise.resolve(refusal(errorCode));
  }

  /** Topics that the caller may not describe are refused if it named them, and otherwise left out. */
  private visibleOffsets(principal: Principal, queries: GroupQuery['topics'], reply: FetchReply): FetchReply {
    const { access, view } = this.options;
    const isHidden = (ref: TopicRef): boolean => {
      const name = nameOfTopic(view, principal.tenant, ref);
      return name !== undefined && !access.allows(principal, 'Describe', 'Topic', name);
    };
    const topics = reply.topics.flatMap((fetched, at) => {
      if (!isHidden(fetched.topic)) return fetched;
      const partitions = queries?.[at]!.partitionIndexes.map((index) =>
        noOffset(index, ErrorCode.TopicAuthorizationFailed),
      );
      return partitions === undefined ? [] : { topic: fetched.topic, partitions };
    });
    return { ...reply, topics };
  }
}

/** No session runs during a load, so the member is fine as far as anyone knows. Kafka says the same. */
function heartbeatRefusal(errorCode: ErrorCode): ErrorCode {
  return errorCode === ErrorCode.CoordinatorLoadInProgress ? ErrorCode.None : errorCode;
}
