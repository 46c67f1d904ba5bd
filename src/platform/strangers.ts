import { ChurnMap, ChurnSet } from './churn.js';

/** The connections that have not logged in yet, by the host that they come from. */
export class Strangers<Member> {
  /** Both hold the oldest first. */
  private readonly arrivals = new ChurnMap<Member, { readonly host: string; readonly atMs: number }>();
  private readonly byHost = new Map<string, ChurnSet<Member>>();

  get size(): number {
    return this.arrivals.size;
  }

  add(member: Member, host: string, nowMs: number): void {
    this.arrivals.set(member, { host, atMs: nowMs });
    this.byHost.set(host, (this.byHost.get(host) ?? new ChurnSet<Member>()).add(member));
  }

  /** Says whether it was a stranger. */
  delete(member: Member): boolean {
    const host = this.arrivals.get(member)?.host;
    if (host === undefined) return false;
    const ofHost = this.byHost.get(host)!;
    ofHost.delete(member);
    if (ofHost.size === 0) this.byHost.delete(host);
    return this.arrivals.delete(member);
  }

  /** The oldest of the host that has most, so that a flood displaces its own connections and nobody else's. */
  mostExpendable(): Member | undefined {
    let largest: ChurnSet<Member> | undefined;
    for (const members of this.byHost.values()) if (members.size > (largest?.size ?? 0)) largest = members;
    return largest?.keys().next().value;
  }

  *arrivedBefore(limitMs: number): Iterable<Member> {
    for (const [member, { atMs }] of this.arrivals.entries()) {
      if (atMs >= limitMs) return;
      yield member;
    }
  }
}
