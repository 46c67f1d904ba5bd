import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import type { ClusterView } from '../../control/view.js';
import type { Clock } from '../../platform/clock.js';
import { type Random, randomUuid } from '../../platform/random.js';
import type { Decision, MachineTime, Parked, StateMachine } from '../state-machine.js';
import { deleteOffsets, eraseGroup, type OffsetDeleteReply, type TopicDeletion, UNFINISHED } from './deletion.js';
import { describeGroup, type GroupDescription, type GroupSummary, summarizeGroup } from './describe.js';
import { GroupMap } from './group-map.js';
import { Group, type GroupContext, type GroupEvents } from './group.js';
import { checkJoin, join } from './join.js';
import { TENANT_GROUPS_MAX } from './limits.js';
import {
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
import type { GroupKey, GroupRecord } from './records.js';
import { heartbeat, leave, restoreGroup } from './session.js';
import { GroupStore } from './store.js';
import { startSweeping } from './sweep.js';
import { sync } from './sync.js';

export interface GroupMachineOptions {
  readonly view: ClusterView;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly events: GroupEvents;
}

/** The groups of one partition of the offsets topic. */
export class GroupMachine implements StateMachine<GroupRecord> {
  private readonly store = new GroupStore();
  private readonly groups = new GroupMap<Group>();
  private readonly view: ClusterView;
  private readonly context: GroupContext;
  /** Written by the running operation. */
  private readonly written: GroupRecord[] = [];

  constructor(time: MachineTime<GroupRecord>, { view, settings, clock, random, events }: GroupMachineOptions) {
    this.view = view;
    this.context = {
      settings,
      events,
      newUuid: () => randomUuid(random),
      write: (record) => this.written.push(record),
      wallMs: () => clock.wallMs(),
      nowMs: () => time.nowMs(),
      after: (delayMs, run) => time.after(delayMs, () => this.decide(run()).records),
    };
  }

  replay(record: GroupRecord): void {
    this.store.replay(record);
  }

  loaded(): void {
    for (const stored of this.store.all()) this.groups.set(stored.key, restoreGroup(stored, this.context));
    startSweeping(this.groups, this.store, this.view, this.context);
  }

  liveRecords(): Generator<GroupRecord> {
    return this.store.records();
  }

  join(key: GroupKey, request: JoinRequest): Decision<GroupRecord, JoinReply> {
    const { memberId } = request;
    const errorCode = checkJoin(request, this.context.settings);
    if (errorCode !== ErrorCode.None) return this.decide(joinRefusal(errorCode, memberId));
    const group = this.groups.get(key) ?? (memberId === '' ? this.create(key) : ErrorCode.UnknownMemberId);
    return this.decide(typeof group === 'number' ? joinRefusal(group, memberId) : join(group, request));
  }

  sync(key: GroupKey, request: SyncRequest): Decision<GroupRecord, SyncReply> {
    return this.decide(sync(this.groups.get(key), request));
  }

  heartbeat(key: GroupKey, claim: MemberClaim): Decision<GroupRecord, ErrorCode> {
    return this.decide(heartbeat(this.groups.get(key), claim));
  }

  leave(key: GroupKey, leavers: readonly MemberIdentity[]): Decision<GroupRecord, LeaveReply> {
    return this.decide(leave(this.groups.get(key), leavers));
  }

  /** Takes the records of a `CommitPlan`, and writes all of them or none. */
  commit(key: GroupKey, claim: MemberClaim, records: readonly GroupRecord[]): Decision<GroupRecord, ErrorCode> {
    const group = this.groups.get(key) ?? (claim.generationId < 0 ? this.create(key) : ErrorCode.GroupIdNotFound);
    const reply = typeof group === 'number' ? group : admitCommit(group, claim);
    return { records: reply === ErrorCode.None ? records : [], reply };
  }

  /** Undefined while the view is too far behind to answer. */
  fetch(key: GroupKey, queries: readonly TopicQuery[] | null): FetchReply | undefined {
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

  describe(key: GroupKey): GroupDescription {
    return describeGroup(key.groupId, this.groups.get(key));
  }

  list(tenant: string): GroupSummary[] {
    return Array.from(this.groups.ofTenant(tenant).values(), summarizeGroup);
  }

  private create(key: GroupKey): Group | ErrorCode {
    if (this.groups.ofTenant(key.tenant).size >= TENANT_GROUPS_MAX) return ErrorCode.PolicyViolation;
    return this.groups.set(key, new Group(key, this.context));
  }

  private decide<Reply>(reply: NoInfer<Reply | Parked<Reply>>): Decision<GroupRecord, Reply> {
    return { records: this.written.splice(0), reply };
  }
}
