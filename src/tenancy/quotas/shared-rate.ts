/** How often nodes revise their shares and tell each other of their demand. */
export const TICK_MS = 100;
/** The claim of a node that would use whatever it is given. */
export const HUNGRY = Infinity;

/** A debt that is paid this soon delays nothing, since timers are too coarse to pace small requests one by one. */
const GRACE_MS = 10;
/** After this long without use, a node gives up its part of what nobody claims. */
const IDLE_MS = 5000;
/** A node that spends more of its time in debt is hungry. */
const HUNGRY_SHARE = 0.6;
/** The weight of the last tick in a claim, and in the usage that is shown. */
const CLAIM_WEIGHT = 0.25;
const USAGE_WEIGHT = 0.1;

/** What a node knows of the others. */
export interface Rivals {
  /** Of each other node that uses the quota, or that might and cannot be asked. */
  readonly claims: readonly number[];
  /** Of all nodes that could use it, this one included. */
  readonly nodeCount: number;
}

/** Max-min fairness: claims below an equal part are met, and the larger ones divide the rest equally. */
export function fairShare(limit: number, own: number, others: readonly number[]): number {
  let left = limit;
  let count = others.length + 1;
  for (const claim of others.toSorted((a, b) => (a === b ? 0 : a - b))) {
    if (claim >= Math.min(own, left / count)) break;
    left -= claim;
    count--;
  }
  return Math.min(own, left / count);
}

/**
 * One node's part of a rate that holds for the whole cluster: a token bucket that may go into debt, so that a request
 * of any size passes and those after it wait. Every node works out its share from the same claims, so the shares add
 * up to the limit without anyone handing them out. Amounts are per second.
 */
export class SharedRate {
  /** This node's recent use. */
  usage = 0;
  private limit = 0;
  private burstMs = 0;
  private balance = Infinity;
  /** Fills the bucket. */
  private share = 0;
  private shareMax = Infinity;
  /** What the share would be if this node were hungry. */
  private entitlement = 0;
  /** Pays debts. It is above the share of a quiet node, which then need not wait for a tick to be served. */
  private repayment = 0;
  private capacity = 0;
  private demand = 0;
  private isHungry = false;
  /** Of its recent time. */
  private indebtedShare = 0;
  private idleMs = Infinity;
  private tickedMs: number;
  /** Since the last tick. */
  private taken = 0;
  private indebtedMs = 0;

  /** `configure` comes next. What would take longer than `debtMsMax` to pay is forgiven. */
  constructor(
    private asOfMs: number,
    private readonly debtMsMax: number,
  ) {
    this.tickedMs = asOfMs;
  }

  /** What to tell the others. Undefined while this node is idle, and then it needs no ticks. */
  get claim(): number | undefined {
    if (this.idleMs >= IDLE_MS) return undefined;
    return this.isHungry ? HUNGRY : Math.max(this.demand, 0);
  }

  /** A debt is kept, and paid at the new rate. */
  configure(limit: number, burstMs: number, rivals: Rivals, nowMs: number): void {
    this.advance(nowMs);
    this.limit = limit;
    this.burstMs = burstMs;
    this.revise(rivals, nowMs);
  }

  /** A negative amount gives back what was taken ahead. */
  take(amount: number, nowMs: number): void {
    this.advance(nowMs);
    this.balance = Math.max(this.balance - amount, (-this.repayment * this.debtMsMax) / 1000);
    this.taken += amount;
  }

  /** Zero if a request may start. Otherwise the least time that it can take until then. */
  waitMs(nowMs: number): number {
    this.advance(nowMs);
    return Math.max(0, this.debtMs - GRACE_MS);
  }

  /** For work whose size can be chosen: what is saved up, or else what one tick brings. */
  portion(nowMs: number): number {
    this.advance(nowMs);
    return Math.max(this.balance, (this.entitlement * TICK_MS) / 1000);
  }

  tick(rivals: Rivals, nowMs: number): void {
    this.advance(nowMs);
    const claimBefore = this.claim;
    // There are no ticks at rest.
    const spanMs = claimBefore === undefined ? TICK_MS : Math.max(nowMs - this.tickedMs, 1);
    const rate = (this.taken * 1000) / spanMs;
    // What a hungry node leaves unused is lost to all, so a small debt has to last for more than one tick.
    this.indebtedShare = (this.indebtedShare + this.indebtedMs / spanMs) / 2;
    this.isHungry = this.debtMs >= TICK_MS || (this.balance < 0 && this.indebtedShare > HUNGRY_SHARE);
    // The others make room for a large request while its debt lasts, and must not do so again afterwards.
    this.demand += CLAIM_WEIGHT * (Math.min(rate, this.entitlement) - this.demand);
    this.usage += USAGE_WEIGHT * (rate - this.usage);
    this.idleMs = this.taken > 0 || this.isHungry ? 0 : this.idleMs + spanMs;
    if (this.idleMs >= IDLE_MS) this.demand = this.usage = 0;
    this.taken = this.indebtedMs = 0;
    this.tickedMs = nowMs;

    // Nodes that get busy together must not each take everything, so they wait one tick for each other's claims.
    const isRising = claimBefore === undefined ? this.claim !== undefined : claimBefore < HUNGRY && this.isHungry;
    const mustWait = isRising && !rivals.claims.includes(HUNGRY);
    this.shareMax = mustWait ? Math.max(this.share, this.limit / rivals.nodeCount) : Infinity;
    this.revise(rivals, nowMs);
  }

  /** Takes in the other nodes' claims. */
  revise({ claims, nodeCount }: Rivals, nowMs: number): void {
    const { limit, claim } = this;
    this.advance(nowMs);
    const unclaimed = claims.reduce((left, other) => Math.max(left - other, 0), Math.max(limit - (claim ?? 0), 0));
    if (claim === undefined) this.share = claims.length === 0 ? limit / nodeCount : 0;
    else this.share = Math.min(fairShare(limit, claim, claims) + unclaimed / (claims.length + 1), this.shareMax);
    this.entitlement = fairShare(limit, HUNGRY, claims);
    this.repayment = Math.max(this.share, limit / nodeCount);
    // While others go short, what was set aside for this node is kept for its next request, or it would be lost to all.
    const isScarce = claim !== undefined && unclaimed === 0;
    this.capacity = ((isScarce ? this.repayment : this.share) * this.burstMs) / 1000;
    this.balance = Math.min(this.balance, this.capacity);
  }

  private get debtMs(): number {
    return this.balance >= 0 ? 0 : (-this.balance * 1000) / this.entitlement;
  }

  private advance(nowMs: number): void {
    let spanMs = nowMs - this.asOfMs;
    if (spanMs <= 0) return;
    this.asOfMs = nowMs;
    if (this.balance < 0) {
      const payingMs = Math.min(spanMs, (-this.balance * 1000) / this.repayment);
      this.balance = payingMs < spanMs ? 0 : this.balance + (this.repayment * spanMs) / 1000;
      this.indebtedMs += payingMs;
      spanMs -= payingMs;
    }
    this.balance = Math.min(this.balance + (this.share * spanMs) / 1000, this.capacity);
  }
}
