import { CONSUMER_PROTOCOL_TYPE, readSubscription } from '../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import type { ClusterView, TopicInfo } from '../../control/view.js';
import { assert } from '../../platform/assert.js';
import { Deadline, type Timers } from '../deadline.js';
import type { CommittedPartition } from './consumer/offset-access.js';
import type { Pacer } from './consumer/pacer.js';
import { type JoinReply, joinRefusal, type MemberClaim, syncRefusal } from './messages.js';
import type { GroupKey, GroupRecord, GroupState } from './records.js';
import { type Member, Roster } from './roster.js';

export type RebalanceCause =
  | 'member_joined'
  | 'member_left'
  | 'member_expired'
  | 'member_rejoined'
  | 'assignment_refused'
  | 'subscription_changed'
  | 'topics_changed';

export interface GroupEvents {
  /** Takes the group's own key object. */
  rebalanceBegan(key: GroupKey, cause: RebalanceCause): void;
  rebalanced(key: GroupKey, generationId: number, memberCount: number): void;
  memberExpired(key: GroupKey, memberId: string, timeout: 'session' | 'rebalance' | 'sync'): void;
  offsetDropped(key: GroupKey, reason: 'topic_deleted' | 'expired'): void;
  topicsLeftOut(key: GroupKey, topicCount: number): void;
}

/** All that a group can reach beyond itself. */
export interface GroupContext extends Timers {
  readonly settings: Settings;
  readonly view: ClusterView;
  readonly events: GroupEvents;
  readonly pacer: Pacer;
  /** For members that use the consumer protocol. */
  timingOf(key: GroupKey): { readonly sessionTimeoutMs: number; readonly heartbeatIntervalMs: number };
  /** Whether records wait to be retried for the group, in that partition or in any. Then nothing of it expires. */
  isWaiting(key: GroupKey, place?: CommittedPartition): boolean;
  newUuid(): string;
  /** Unix time, for what must keep counting across coordinators. */
  wallMs(): number;
  /** Adds a record to those that the running operation returns. */
  write(record: GroupRecord): void;
}

/**
 * A classic group's membership as it is right now, with waiting requests and timeouts. The log holds the part that clients
 * have been told of, and the next coordinator starts from there.
 */
export class Group {
  state: GroupState = 'Empty';
  generationId = 0;
  protocolType = '';
  protocolName: string | null = null;
  leaderId: string | null = null;
  readonly members: Roster;
  /** Member ids that have been handed out and not yet used to join. */
  readonly pending = new Map<string, Deadline>();
  /** Set while the first rebalance of an empty group waits for more members. */
  gathering: { sawNewMember: boolean } | undefined;
  /** When its header was last stored, in Unix time. For an empty group, that is when its last member went. */
  changedAtMs: number;
  private phaseDeadline: Deadline | undefined;

  constructor(
    readonly key: GroupKey,
    readonly context: GroupContext,
  ) {
    this.members = new Roster(key);
    this.changedAtMs = context.wallMs();
  }

  /** The member behind a request that is valid in this generation, or why it is not. */
  validate(claim: MemberClaim): Member | ErrorCode {
    const member = this.members.identify(claim);
    if (typeof member === 'number') return member;
    return claim.generationId === this.generationId ? member : ErrorCode.IllegalGeneration;
  }

  /** A new member has a longer deadline, since it cannot heartbeat until its first join is answered. */
  renewSession(member: Member): void {
    if (!member.isNew) member.session.set(member.profile.sessionTimeoutMs);
  }

  /** Replaces the timeout of the join or sync phase. */
  endPhaseAfter(delayMs: number, expire: () => void): void {
    this.cancelPhaseTimeout();
    this.phaseDeadline = new Deadline(this.context, expire);
    this.phaseDeadline.set(delayMs);
  }

  cancelPhaseTimeout(): void {
    this.phaseDeadline?.cancel();
  }

  rebalanceTimeoutMs(): number {
    let longestMs = 0;
    for (const member of this.members) longestMs = Math.max(longestMs, member.profile.rebalanceTimeoutMs);
    return longestMs;
  }

  /** Returns whether the id was pending. */
  forgetPending(memberId: string): boolean {
    this.pending.get(memberId)?.cancel();
    return this.pending.delete(memberId);
  }

  /** Takes a member out of the group and the log, and answers whatever it is waiting for. */
  remove(member: Member, errorCode: ErrorCode = ErrorCode.UnknownMemberId): void {
    const { key, members, context } = this;
    const { memberId } = member;
    members.joining
      .get(member)
      ?.answer(joinRefusal(errorCode, errorCode === ErrorCode.UnknownMemberId ? '' : memberId));
    members.syncing.get(member)?.answer(syncRefusal(errorCode));
    members.remove(member);
    member.session.cancel();
    if (member.storedProfile === undefined) return;
    context.write({ kind: 'member', key, memberId, value: null });
    context.write({ kind: 'assignment', key, memberId, value: null });
  }

  storeHeader(): void {
    const { key, state, generationId, protocolType, protocolName, leaderId } = this;
    const changedAtMs = (this.changedAtMs = this.context.wallMs());
    const value = { state, generationId, protocolType, protocolName, leaderId, changedAtMs };
    this.context.write({ kind: 'header', key, value });
  }

  /** Ends a group that has no members left. Its offsets are not its own to delete. */
  dissolve(): void {
    this.cancelPhaseTimeout();
    for (const memberId of this.pending.keys()) this.forgetPending(memberId);
    this.context.write({ kind: 'header', key: this.key, value: null });
  }

  /** Whether a member reads a topic. Members whose subscriptions we cannot read may read any. */
  subscriptionTest(): (topic: TopicInfo) => boolean {
    const names = new Set<string>();
    for (const { profile } of this.members) {
      const metadata = this.protocolType === CONSUMER_PROTOCOL_TYPE ? profile.protocols[0]?.metadata : undefined;
      const subscription = metadata && readSubscription(metadata);
      if (subscription === undefined) return () => true;
      for (const name of subscription.topics) names.add(name);
    }
    return ({ name }) => names.has(name);
  }

  storeMember(member: Member): void {
    if (member.storedProfile === member.profile) return;
    member.storedProfile = member.profile;
    this.context.write({ kind: 'member', key: this.key, memberId: member.memberId, value: member.profile });
  }

  assign(member: Member, assignment: Buffer): void {
    member.assignment = assignment;
    this.context.write({ kind: 'assignment', key: this.key, memberId: member.memberId, value: assignment });
  }

  /** A member's metadata for the protocol of this generation. */
  metadataOf(member: Member): Buffer {
    const protocol = member.profile.protocols.find(({ name }) => name === this.protocolName);
    assert(protocol !== undefined, "a member does not support its generation's protocol");
    return protocol.metadata;
  }

  /** Tells a member of the current generation. */
  joinReply(memberId: string, leader = this.leaderId ?? ''): JoinReply {
    const { generationId, protocolType, protocolName } = this;
    const members = Array.from(memberId === leader ? this.members : [], (member) => ({
      memberId: member.memberId,
      groupInstanceId: member.profile.groupInstanceId,
      metadata: this.metadataOf(member),
    }));
    const errorCode = ErrorCode.None;
    return { errorCode, memberId, generationId, protocolType, protocolName, leader, skipAssignment: false, members };
  }
}
