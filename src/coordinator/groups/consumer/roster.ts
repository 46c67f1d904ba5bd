import { assert } from '../../../platform/assert.js';
import type { Deadline } from '../../deadline.js';
import { MemberDirectory } from '../identity.js';
import { recordBytes } from '../limits.js';
import type { GroupKey } from '../records.js';
import { type Interest, Interests } from './interests.js';
import { addPartition, includes, type PartitionSet } from './partitions.js';
import type { ConsumerProfile, Holding } from './records.js';

export interface Consumer {
  /** These four are changed only through the roster. */
  memberId: string;
  profile: ConsumerProfile;
  interest: Interest;
  holding: Holding;
  /** What it is to end up with. */
  target: PartitionSet;
  readonly session: Deadline;
  /** Runs while we wait for it to give up partitions or, if it is a classic member, to join or sync. */
  readonly patience: Deadline;
  /** It joined under an earlier coordinator. */
  isRestored?: true;
}

/** A consumer group's members, with the totals that spare one member's request a visit to the others. */
export class ConsumerRoster extends MemberDirectory<Consumer> {
  readonly interests = new Interests();
  /** What removing every member would write. */
  keyBytes = 0;
  private readonly held = new Map<string, Set<number>>();

  constructor(private readonly key: GroupKey) {
    super();
  }

  /** Whether some member may be reading the partition. */
  isHeld(topicId: string, index: number): boolean {
    return includes(this.held, topicId, index);
  }

  /** Takes a member that holds nothing yet. */
  add(member: Consumer): void {
    this.list(member, member.profile.instanceId);
    this.interests.add(member.interest);
    this.keyBytes += this.keyBytesOf(member.memberId);
  }

  /** Its holding stays. */
  remove(member: Consumer): void {
    this.unlist(member, member.profile.instanceId);
    this.interests.remove(member.interest);
    this.keyBytes -= this.keyBytesOf(member.memberId);
  }

  update(member: Consumer, memberId: string, profile: ConsumerProfile, interest: Interest): void {
    this.remove(member);
    this.add(Object.assign(member, { memberId, profile, interest }));
  }

  hold(member: Consumer, holding: Holding): void {
    for (const [topicId, epochs] of [...member.holding.assigned, ...member.holding.revoking]) {
      const indexes = this.held.get(topicId);
      for (const index of epochs.keys()) indexes?.delete(index);
      if (indexes?.size === 0) this.held.delete(topicId);
    }
    member.holding = holding;
    for (const [topicId, epochs] of [...holding.assigned, ...holding.revoking]) {
      for (const index of epochs.keys()) {
        assert(!this.isHeld(topicId, index), 'two members of a group hold one partition');
        addPartition(this.held, topicId, index);
      }
    }
  }

  keyBytesOf(memberId: string): number {
    return 2 * recordBytes(this.key.tenant, this.key.groupId, memberId);
  }
}
