import { assert } from '../../platform/assert.js';
import type { Deadline } from '../deadline.js';
import type { Parked } from '../state-machine.js';
import { MemberDirectory } from './identity.js';
import { recordBytes } from './limits.js';
import type { JoinReply, SyncReply } from './messages.js';
import type { GroupKey, MemberProfile, Protocol } from './records.js';

export interface Member {
  readonly memberId: string;
  readonly session: Deadline;
  /** Changed only through the roster. */
  profile: MemberProfile;
  /** What the log holds, once it holds this member. */
  storedProfile: MemberProfile | undefined;
  assignment: Buffer;
  /** It has not been part of a generation yet. */
  isNew: boolean;
}

/** A group's members, with running totals so that no request from one member has to visit the others. */
export class Roster extends MemberDirectory<Member> {
  /** Members whose JoinGroup is waiting for the rebalance. */
  readonly joining = new Map<Member, Parked<JoinReply>>();
  /** Members whose SyncGroup is waiting for the leader's. */
  readonly syncing = new Map<Member, Parked<SyncReply>>();
  /** Members of this generation that have not sent SyncGroup. */
  readonly unsynced = new Set<Member>();
  private readonly supporterCounts = new Map<string, number>();
  private totalBytes = 0;

  constructor(private readonly key: GroupKey) {
    super();
  }

  add(member: Member): void {
    this.list(member, member.profile.groupInstanceId);
    this.tally(member, 1);
  }

  update(member: Member, profile: MemberProfile): void {
    this.tally(member, -1);
    member.profile = profile;
    this.tally(member, 1);
  }

  remove(member: Member): void {
    this.unlist(member, member.profile.groupInstanceId);
    this.joining.delete(member);
    this.syncing.delete(member);
    this.unsynced.delete(member);
    this.tally(member, -1);
  }

  /** What all the members would take as records if this one were added, or took the place of `replaced`. */
  bytesWith(memberId: string, profile: MemberProfile, replaced: Member | undefined): number {
    const freedBytes = replaced === undefined ? 0 : this.memberBytes(replaced.memberId, replaced.profile);
    return this.totalBytes - freedBytes + this.memberBytes(memberId, profile);
  }

  allSupport({ name }: Protocol): boolean {
    return (this.supporterCounts.get(name) ?? 0) === this.size;
  }

  /** Each member votes for its favourite among the protocols that all support. A tie goes to the first voted for. */
  electProtocol(): string {
    const votes = new Map<string, number>();
    for (const member of this) {
      const favourite = member.profile.protocols.find((protocol) => this.allSupport(protocol));
      assert(favourite !== undefined, 'the members of a group share no protocol');
      votes.set(favourite.name, (votes.get(favourite.name) ?? 0) + 1);
    }
    return [...votes].reduce((best, next) => (next[1] > best[1] ? next : best))[0];
  }

  private tally({ memberId, profile }: Member, sign: 1 | -1): void {
    this.totalBytes += sign * this.memberBytes(memberId, profile);
    for (const { name } of profile.protocols) {
      const count = (this.supporterCounts.get(name) ?? 0) + sign;
      if (count === 0) this.supporterCounts.delete(name);
      else this.supporterCounts.set(name, count);
    }
  }

  /** The key counts twice, because removing a member deletes its assignment too. */
  private memberBytes(memberId: string, profile: MemberProfile): number {
    const keyBytes = recordBytes(this.key.tenant, this.key.groupId, memberId);
    const labelBytes = Buffer.byteLength(`${profile.groupInstanceId ?? ''}${profile.clientId}${profile.clientHost}`);
    const lengthPrefixesBytes = 5;
    return profile.protocols.reduce(
      (sum, { name, metadata }) => sum + lengthPrefixesBytes + Buffer.byteLength(name) + metadata.length,
      2 * keyBytes + labelBytes,
    );
  }
}
