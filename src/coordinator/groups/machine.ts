import { ErrorCode } from '../../../wire/errors.js';
import { resolveGroupConfig } from '../../config/group-config.js';
import type { Settings } from '../../config/settings.js';
import { keys } from '../../control/records.js';
import type { ClusterView } from '../../control/view.js';
import type { Clock } from '../../platform/clock.js';
import { type Random, randomUuid } from '../../platform/random.js';
import type { Timers } from '../deadline.js';
import { ERASURES_PER_STEP } from '../erasure.js';
import type { Decision, MachineTime, Parked, StateMachine } from '../state-machine.js';
import type { AnyGroup } from './any-group.js';
import { classicHeartbeat, classicJoin, classicLeave, classicSync } from './consumer/classic-members.js';
import { downgrade, upgrade } from './consumer/conversion.js';
import { type ConsumerGroupDescription, describeConsumerGroup } from './consumer/describe.js';
import { ConsumerGroup } from './consumer/group.js';
import { checkPattern, consumerHeartbeat } from './consumer/heartbeat.js';
import { type ConsumerHeartbeat, type ConsumerHeartbeatReply, refusal } from './consumer/messages.js';
import { admitConsumerFetch, type CommittedPartition } from './consumer/offset-access.js';
import { Pacer } from './consumer/pacer.js';
import { JOIN_EPOCH } from './consumer/records.js';
import { deleteOffsets, eraseGroup, type OffsetDeleteReply, type TopicDeletion, UNFINISHED } from './deletion.js';
import {
  describeGroup,
  type GroupDescription,
  type GroupStanding,
  type GroupSummary,
  summarizeGroup,
} from './describe.js';
import { GroupMap } from './group-map.js';
import { Group, type GroupContext, type GroupEvents } from './group.js';
import { checkJoin, join } from './join.js';
import { TENANT_GROUPS_MAX } from './limits.js';
import {
  type CommitClaim,
  type FetchClaim,
  type JoinReply,
  joinRefusal,
  type JoinRequest,
  type LeaveReply,
  type MemberClaim,
  type MemberIdentity,
  type SyncReply,
  type SyncRequest,
} from './messages.js';
import { admitCommit } from './offset-commit.js';
import { fetchOffsets, type FetchReply, type TopicQuery } from './offset-fetch.js';
import { holdingsOf } from './ownership.js';
import type { OffsetRecord } from './pending-offsets.js';
import type { GroupKey, GroupRecord } from './records.js';
import { admitsReset, fenceMembers, type ResetReply } from './reset.js';
import { heartbeat, leave, restoreGroup } from './session.js';
import { GroupStore } from './store.js';
import { startSweeping } from './sweep.js';
import { sync } from './sync.js';
import { deletionsOf, disband } from './tenant-erasure.js';

export interface GroupMachineOptions {
  readonly view: ClusterView;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly events: GroupEvents;
  /** Asked before each new group. Returns the message of a quota that refuses it. */
  readonly admitGroup?: (tenant: string) => string | undefined;
  readonly isWaiting: GroupContext['isWaiting'];
}

/** The groups of one partition of the offsets topic. */
export class GroupMachine implements StateMachine<GroupRecord> {
  private readonly store = new GroupStore();
  private readonly groups = new GroupMap<AnyGroup>();
  private readonly view: ClusterView;
  private readonly context: GroupContext;
  private readonly admitGroup: GroupMachineOptions['admitGroup'];
  /** Written by the running operation. */
  private readonly written: GroupRecord[] = [];

  constructor(
    time: MachineTime<GroupRecord>,
    { view, settings, clock, random, events, admitGroup, isWaiting }: GroupMachineOptions,
  ) {
    this.admitGroup = admitGroup;
    this.view = view;
    const timers: Timers = {
      nowMs: () => time.nowMs(),
      after: (delayMs, run) => time.after(delayMs, () => this.decide(run()).records),
    };
    this.context = {
      ...timers,
      view,
      pacer: new Pacer(timers),
      timingOf: ({ tenant, groupId }) =>
        resolveGroupConfig(view.config(keys.groupConfig(tenant, groupId)).value, settings),
      settings,
      events,
      isWaiting,
      newUuid: () => randomUuid(random),
      write: (record) => this.written.push(record),
      wallMs: () => clock.wallMs(),
    };
  }

  replay(record: GroupRecord): void {
    this.store.replay(record);
  }

  loaded(): void {
    const { context } = this;
    for (const stored of this.store.all()) {
      const header = stored.consumerHeader;
      this.groups.set(
        stored.key,
        header ? ConsumerGroup.restore(stored, header, context) : restoreGroup(stored, context),
      );
    }
    startSweeping(this.groups, this.store, this.view, this.context);
  }

  join(key: GroupKey, request: JoinRequest): Decision<GroupRecord, JoinReply> {
    const { memberId } = request;
    const errorCode = checkJoin(request, this.context.settings);
    if (errorCode !== ErrorCode.None) return this.decide(joinRefusal(errorCode, memberId));
    const found = this.groups.get(key);
    if (found instanceof Group) return this.decide(join(found, request));
    if (found !== undefined && found.state !== 'Empty') return this.decide(classicJoin(found, request));
    if (memberId !== '') return this.decide(joinRefusal(ErrorCode.UnknownMemberId, memberId));
    const group = found === undefined ? this.create(key) : this.groups.set(key, downgrade(found));
    return this.decide(typeof group === 'number' ? joinRefusal(group, memberId) : join(group, request));
  }

  sync(key: GroupKey, request: SyncRequest): Decision<GroupRecord, SyncReply> {
    const group = this.groups.get(key);
    return this.decide(group instanceof ConsumerGroup ? classicSync(group, request) : sync(group, request));
  }

  heartbeat(key: GroupKey, claim: MemberClaim): Decision<GroupRecord, ErrorCode> {
    const group = this.groups.get(key);
    return this.decide(group instanceof ConsumerGroup ? classicHeartbeat(group, claim) : heartbeat(group, claim));
  }

  leave(key: GroupKey, leavers: readonly MemberIdentity[]): Decision<GroupRecord, LeaveReply> {
    const group = this.groups.get(key);
    return this.decide(group instanceof ConsumerGroup ? classicLeave(group, leavers) : leave(group, leavers));
  }

  /** Whether the heartbeat would convert a classic group that has members. */
  wouldUpgrade(key: GroupKey, { memberEpoch }: ConsumerHeartbeat): boolean {
    const found = this.groups.get(key);
    return memberEpoch === JOIN_EPOCH && found instanceof Group && found.state !== 'Empty';
  }

  /** Takes a request that has passed `checkHeartbeat`. If it `wouldUpgrade`, the view must be current. */
  consumerHeartbeat(key: GroupKey, request: ConsumerHeartbeat): Decision<GroupRecord, ConsumerHeartbeatReply> {
    const found = this.groups.get(key);
    const pattern = checkPattern(request, found instanceof ConsumerGroup ? found : undefined);
    if (pattern !== undefined && 'errorCode' in pattern) return this.decide(pattern);
    if (found instanceof ConsumerGroup) return this.decide(consumerHeartbeat(found, request, pattern));
    if (request.memberEpoch !== JOIN_EPOCH) return this.decide(noConsumerGroup(key, found));
    const objection = found === undefined ? this.checkNew(key) : undefined;
    if (objection !== undefined) return this.decide(refusal(ErrorCode.PolicyViolation, objection));
    const group = found === undefined ? new ConsumerGroup(key, this.context) : upgrade(found);
    if (typeof group === 'string') {
      const message = `Classic group ${key.groupId} cannot change to the consumer protocol while it has members: ${group}.`;
      return this.decide(refusal(ErrorCode.GroupIdNotFound, message));
    }
    this.groups.set(key, group);
    return this.decide(consumerHeartbeat(group, request, pattern));
  }

  /** Takes the records of a `CommitPlan`, and writes all of them or none. */
  commit(key: GroupKey, claim: CommitClaim, records: readonly GroupRecord[]): Decision<GroupRecord, ErrorCode> {
    const group = this.groups.get(key) ?? (claim.generationId < 0 ? this.create(key) : ErrorCode.GroupIdNotFound);
    const reply = typeof group === 'number' ? group : admitCommit(group, claim, records);
    return { records: reply === ErrorCode.None ? records : [], reply };
  }

  /** What a reset to these offsets would do. A quota on groups is left for the reset itself to meet. */
  rehearseReset(key: GroupKey, records: readonly OffsetRecord[]): ResetReply | ErrorCode {
    const group = this.groups.get(key);
    if (group !== undefined && !admitsReset(group)) return ErrorCode.NonEmptyGroup;
    const stored = this.store.get(key)?.offsets;
    const previousOffsets = records.map(
      ({ topicId, partitionIndex }) => stored?.get(topicId)?.get(partitionIndex)?.offset ?? null,
    );
    return { fencedMembers: group?.members.size ?? 0, previousOffsets };
  }

  /** For a reset that `rehearseReset` has just allowed. Creates the group if need be. */
  prepareReset(key: GroupKey): readonly GroupRecord[] | ErrorCode {
    const group = this.groups.get(key) ?? this.create(key);
    if (typeof group === 'number') return group;
    fenceMembers(group);
    return this.written.splice(0);
  }

  /** Undefined while the view is too far behind to answer. */
  fetch(key: GroupKey, claim: FetchClaim, queries: readonly TopicQuery[] | null): FetchReply | undefined {
    const group = this.groups.get(key);
    const errorCode = group instanceof ConsumerGroup ? admitConsumerFetch(group, claim) : ErrorCode.None;
    if (errorCode !== ErrorCode.None) return { errorCode, topics: [] };
    return fetchOffsets(this.view, key.tenant, this.store.get(key), queries);
  }

  deleteGroup(key: GroupKey): Decision<GroupRecord, ErrorCode | typeof UNFINISHED> {
    const group = this.groups.get(key);
    if (group === undefined) return this.decide(ErrorCode.GroupIdNotFound);
    if (group.state !== 'Empty') return this.decide(ErrorCode.NonEmptyGroup);
    if (!eraseGroup(group, this.store.get(key))) return this.decide(UNFINISHED);
    this.groups.delete(key);
    return this.decide(ErrorCode.None);
  }

  deleteOffsets(
    key: GroupKey,
    deletions: readonly TopicDeletion[],
  ): Decision<GroupRecord, OffsetDeleteReply | typeof UNFINISHED> {
    const group = this.groups.get(key);
    if (group === undefined) return this.decide({ errorCode: ErrorCode.GroupIdNotFound, topics: [] });
    return this.decide(deleteOffsets(group, this.store.get(key), this.view, deletions));
  }

  /** Forgets some of the tenant's groups, and returns whether none is left. The log keeps them until `deletionsOf`. */
  disbandGroupsOf(tenant: string): boolean {
    const groups = this.groups.ofTenant(tenant);
    let cost = 0;
    for (const group of groups.values()) {
      cost += 1 + group.members.size;
      disband(group);
      this.groups.delete(group.key);
      if (cost >= ERASURES_PER_STEP) break;
    }
    this.written.length = 0;
    return groups.size === 0;
  }

  *deletionsOf(tenant: string): Generator<GroupRecord> {
    for (const stored of this.store.ofTenant(tenant)) yield* deletionsOf(stored);
  }

  find(key: GroupKey): AnyGroup | undefined {
    return this.groups.get(key);
  }

  committedOffset(key: GroupKey, { topicId, partitionIndex }: CommittedPartition): number | undefined {
    return this.store.get(key)?.offsets.get(topicId)?.get(partitionIndex)?.offset;
  }

  /** Removes a member of a consumer group, as if its session had run out. */
  expel(key: GroupKey, memberId: string): readonly GroupRecord[] {
    const group = this.groups.get(key);
    if (!(group instanceof ConsumerGroup)) return [];
    const member = group.members.get(memberId);
    if (member === undefined) return [];
    group.remove(member);
    group.advance('member_expired');
    return this.written.splice(0);
  }

  describe(key: GroupKey): GroupDescription {
    return describeGroup(key.groupId, this.groups.get(key));
  }

  describeConsumerGroup(key: GroupKey): ConsumerGroupDescription {
    const group = this.groups.get(key);
    if (group instanceof ConsumerGroup) return describeConsumerGroup(group);
    return { ...noConsumerGroup(key, group), groupId: key.groupId };
  }

  list(tenant: string): GroupSummary[] {
    return Array.from(this.groups.ofTenant(tenant).values(), summarizeGroup);
  }

  standing(key: GroupKey): GroupStanding | undefined {
    const group = this.groups.get(key);
    if (group === undefined) return undefined;
    const offsets = this.store.get(key)?.offsets ?? new Map();
    return {
      key: group.key,
      state: group.state,
      memberCount: group.members.size,
      offsets,
      holdings: () => holdingsOf(group),
    };
  }

  /** Of every tenant. There are none while the log is being loaded. */
  standings(): GroupStanding[] {
    return Array.from(this.groups.values(), ({ key }) => this.standing(key)!);
  }

  countOf(tenant: string): number {
    return this.groups.ofTenant(tenant).size;
  }

  /** Brings back a group that was let in before, which no quota may refuse. */
  revive(key: GroupKey): void {
    if (this.groups.get(key) === undefined && !this.isFull(key)) this.groups.set(key, new Group(key, this.context));
  }

  private create(key: GroupKey): Group | ErrorCode {
    if (this.checkNew(key) !== undefined) return ErrorCode.PolicyViolation;
    return this.groups.set(key, new Group(key, this.context));
  }

  private checkNew(key: GroupKey): string | undefined {
    return this.isFull(key) ? 'The tenant has as many groups as it may.' : this.admitGroup?.(key.tenant);
  }

  private isFull({ tenant }: GroupKey): boolean {
    // A request that was let in just before its tenant's deletion must not leave a group behind.
    return this.groups.ofTenant(tenant).size >= TENANT_GROUPS_MAX || this.view.tenants.isDeleting(tenant);
  }

  private decide<Reply>(reply: NoInfer<Reply | Parked<Reply>>): Decision<GroupRecord, Reply> {
    return { records: this.written.splice(0), reply };
  }
}

function noConsumerGroup({ groupId }: GroupKey, found: Group | undefined): ConsumerHeartbeatReply {
  const message = found === undefined ? `Group ${groupId} not found.` : `Group ${groupId} is not a consumer group.`;
  return refusal(ErrorCode.GroupIdNotFound, message);
}
