// How far into a partition a member has been given records. After a failure, those of its key must be set aside.
import { ConsumerGroup } from '../../coordinator/groups/consumer/group.js';
import type { Consumer } from '../../coordinator/groups/consumer/roster.js';
import { placeOf } from '../../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { isHttpMember } from '../../coordinator/groups/consumer/http-members.js';
import type { Site } from '../../coordinator/retries/context.js';
import type { Place } from '../../coordinator/retries/records.js';
import type { Bench } from './desk.js';

/** More than this is not searched for what a member only may have been given. */
const GUESSED_RECORDS_MAX = 50_000;

interface Reach {
  /** By this coordinator. */
  given: number;
  /** The end of the log at some time since this coordinator took over. Its predecessors gave nothing beyond. */
  bound: number | undefined;
}

export class Reaches {
  /** By `placeOf`. They go with the member. */
  private readonly byMember = new WeakMap<Consumer, Map<string, Reach>>();

  note(bench: Bench, key: GroupKey, memberId: string, place: Place, nextOffset: number): void {
    const reach = this.reachOf(memberOf(bench, key, memberId), place);
    // A reply that is given again may have arrived after all.
    reach.given = Math.max(reach.given, nextOffset);
  }

  /** Whether the member may hold records from an earlier coordinator, and `bound` has yet to be called. */
  isUnknown(bench: Bench, site: Site, memberId: string): boolean {
    const member = memberOf(bench, site.key, memberId);
    return member?.isRestored === true && this.reachOf(member, site).bound === undefined;
  }

  bound(bench: Bench, site: Site, memberId: string, endOffset: number): void {
    this.reachOf(memberOf(bench, site.key, memberId), site).bound = endOffset;
  }

  /** The uncommitted offsets that the member may hold. If it `isTooFar` they are not all, and it must not commit again. */
  handedOut(bench: Bench, site: Site, memberId: string, failedOffset: number) {
    const { given, bound = 0 } = this.reachOf(memberOf(bench, site.key, memberId), site);
    const isTooFar = bound - Math.max(given, failedOffset) > GUESSED_RECORDS_MAX;
    const fromOffset = bench.machine.groups.committedOffset(site.key, site) ?? 0;
    return { fromOffset, toOffset: isTooFar ? given : Math.max(given, bound), isTooFar };
  }

  private reachOf(member: Consumer | undefined, place: Place): Reach {
    if (member === undefined) return { given: 0, bound: undefined };
    const reaches = this.byMember.get(member) ?? new Map<string, Reach>();
    const reach = reaches.get(placeOf(place)) ?? { given: 0, bound: undefined };
    this.byMember.set(member, reaches.set(placeOf(place), reach));
    return reach;
  }
}

/** A member that fetches over HTTP has no heartbeat but its calls. */
export function keepAlive(bench: Bench, key: GroupKey, memberId: string): void {
  const member = memberOf(bench, key, memberId);
  if (member !== undefined) (bench.machine.groups.find(key) as ConsumerGroup).renewSession(member);
}

/** Only if it fetches over HTTP. A Kafka consumer asks about each record of a paused key as it comes to it. */
function memberOf({ machine }: Bench, key: GroupKey, memberId: string): Consumer | undefined {
  const group = machine.groups.find(key);
  const member = group instanceof ConsumerGroup ? group.members.get(memberId) : undefined;
  return member !== undefined && isHttpMember(member.profile) ? member : undefined;
}
