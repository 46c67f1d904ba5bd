import { CONSUMER_PROTOCOL_TYPE } from '../../../../wire/consumer-protocol.js';
import type { TopicInfo } from '../../../control/view.js';
import { Deadline } from '../../deadline.js';
import type { GroupContext, RebalanceCause } from '../group.js';
import { GROUP_RECORDS_BYTES_MAX, GROUP_SUBSCRIPTIONS_LENGTH_MAX } from '../limits.js';
import { PHASE_MS_MIN } from '../rebalance.js';
import type { GroupKey } from '../records.js';
import type { StoredGroup } from '../store.js';
import { httpSessionMs } from './http-members.js';
import type { Interest } from './interests.js';
import { NO_PARTITIONS } from './partitions.js';
import { Planner } from './planner.js';
import { type ConsumerGroupHeader, type ConsumerProfile, type Holding, NO_HOLDING } from './records.js';
import { type Consumer, ConsumerRoster } from './roster.js';

export type ConsumerGroupState = 'Empty' | 'Assigning' | 'Reconciling' | 'Stable';

/** A member's epoch is never 0 once it has joined, even if it joins before the first assignment is ready. */
export const FIRST_EPOCH = 1;

/** A group whose partitions the coordinator assigns (KIP-848). All but its timers and targets is in the log. */
export class ConsumerGroup {
  readonly protocolType = CONSUMER_PROTOCOL_TYPE;
  epoch = FIRST_EPOCH;
  assignmentEpoch = FIRST_EPOCH;
  topicRevision = 0;
  /** When its header was last stored, in Unix time. For an empty group, that is when its last member went. */
  changedAtMs: number;
  readonly members: ConsumerRoster;
  /** Members that have yet to reach the assignment's epoch and their whole target. */
  readonly unsettled = new Set<Consumer>();
  readonly planner = new Planner(this);

  constructor(
    readonly key: GroupKey,
    readonly context: GroupContext,
  ) {
    this.members = new ConsumerRoster(key);
    this.changedAtMs = context.wallMs();
  }

  /** Resumes a group where the last coordinator left it, with every timeout starting afresh. */
  static restore(stored: StoredGroup, header: ConsumerGroupHeader, context: GroupContext): ConsumerGroup {
    const group = Object.assign(new ConsumerGroup(stored.key, context), header);
    for (const [memberId, profile] of stored.consumers) {
      const member = group.enrol(memberId, profile, group.members.interests.find(profile.subscription));
      const holding = stored.holdings.get(memberId) ?? NO_HOLDING;
      group.members.hold(member, holding);
      member.target = holding.assigned;
      member.isRestored = true;
      if (holding.revoking.size > 0) group.waitFor(member);
      else if (holding.epoch === group.assignmentEpoch) group.unsettled.delete(member);
    }
    return group;
  }

  get state(): ConsumerGroupState {
    if (this.members.size === 0) return 'Empty';
    if (this.epoch > this.assignmentEpoch) return 'Assigning';
    return this.unsettled.size > 0 ? 'Reconciling' : 'Stable';
  }

  /** Whether the group can take this member, or this change to `known`. */
  hasRoomFor(known: Consumer | undefined, memberId: string, interest: Interest): boolean {
    const { members, context } = this;
    const addedLength = interest.name.length - (known?.interest.name.length ?? 0);
    if (members.interests.length + addedLength > GROUP_SUBSCRIPTIONS_LENGTH_MAX) return false;
    if (known?.memberId === memberId) return true;
    if (known === undefined && members.size >= context.settings['group.consumer.max.size']) return false;
    return members.keyBytes + members.keyBytesOf(memberId) <= GROUP_RECORDS_BYTES_MAX;
  }

  /** Adds a member and starts its session. The caller stores it. */
  enrol(memberId: string, profile: ConsumerProfile, interest: Interest): Consumer {
    const expireBy = (timeout: 'session' | 'rebalance'): Deadline =>
      new Deadline(this.context, () => {
        this.context.events.memberExpired(this.key, member.memberId, timeout);
        this.remove(member);
        this.advance('member_expired');
      });
    const member: Consumer = {
      memberId,
      profile,
      interest,
      holding: NO_HOLDING,
      target: NO_PARTITIONS,
      session: expireBy('session'),
      patience: expireBy('rebalance'),
    };
    this.members.add(member);
    this.unsettled.add(member);
    this.renewSession(member);
    return member;
  }

  /**
   * Records what a member now says of itself. A static member that comes back under another id takes over all that it
   * had. Only a change that bears on the assignment starts a rebalance.
   */
  admit(known: Consumer | undefined, memberId: string, offered: ConsumerProfile, interest: Interest): Consumer {
    const profile = { ...offered, subscription: interest.subscription };
    const needsAssignment = known?.interest !== interest || known.profile.assignor !== profile.assignor;
    const member = known ?? this.enrol(memberId, profile, interest);
    const isRenamed = member.memberId !== memberId;
    if (isRenamed) this.erase(member);
    this.members.update(member, memberId, profile, interest);
    this.storeProfile(member);
    if (isRenamed)
      this.hold(member, { ...NO_HOLDING, assigned: member.holding.assigned, revoking: member.holding.revoking });
    if (needsAssignment) this.advance(known === undefined ? 'member_joined' : 'subscription_changed');
    return member;
  }

  /** The caller advances the group. */
  remove(member: Consumer): void {
    member.session.cancel();
    member.patience.cancel();
    this.members.hold(member, NO_HOLDING);
    this.members.remove(member);
    this.unsettled.delete(member);
    this.erase(member);
  }

  /** Opens the next epoch, which needs an assignment. */
  advance(cause: RebalanceCause): void {
    this.context.events.rebalanceBegan(this.key, cause);
    this.epoch += 1;
    this.storeHeader();
    this.planner.plan();
  }

  hold(member: Consumer, holding: Holding): void {
    this.members.hold(member, holding);
    this.unsettled.add(member);
    this.context.write({ kind: 'holding', key: this.key, memberId: member.memberId, value: holding });
  }

  /** Removes the member unless it takes its next step within its rebalance timeout. */
  waitFor(member: Consumer): void {
    member.patience.set(Math.max(member.profile.rebalanceTimeoutMs, PHASE_MS_MIN));
  }

  renewSession(member: Consumer): void {
    const { profile } = member;
    const ownMs = profile.classic?.sessionTimeoutMs ?? httpSessionMs(profile, this.context.settings);
    member.session.set(ownMs ?? this.context.timingOf(this.key).sessionTimeoutMs);
  }

  storeProfile({ memberId, profile }: Consumer): void {
    this.context.write({ kind: 'consumer', key: this.key, memberId, value: profile });
  }

  storeHeader(): void {
    const { key, epoch, assignmentEpoch, topicRevision } = this;
    const changedAtMs = (this.changedAtMs = this.context.wallMs());
    this.context.write({ kind: 'consumerHeader', key, value: { epoch, assignmentEpoch, topicRevision, changedAtMs } });
  }

  /** Ends an empty group. Its offsets are not its own to delete. */
  dissolve(): void {
    this.planner.stop();
    this.context.write({ kind: 'consumerHeader', key: this.key, value: null });
  }

  /** Whether a member may read a topic. It may read any that the interests have yet to `learn`. */
  subscriptionTest(): (topic: TopicInfo) => boolean {
    return (topic) => this.members.interests.cover(topic) !== false;
  }

  private erase({ memberId }: Consumer): void {
    this.context.write({ kind: 'consumer', key: this.key, memberId, value: null });
    this.context.write({ kind: 'holding', key: this.key, memberId, value: null });
  }
}
