import type { Clock, Timer } from '../../platform/clock.js';
import type { Metrics } from '../../telemetry/metrics.js';
import type { Quotas } from '../quotas/definitions.js';
import { fairShare, HUNGRY } from '../quotas/shared-rate.js';
import { shareCells } from './counters.js';
import { FLIGHT_PERIOD_MS } from './flight.js';
import { Governor, type GovernorRules } from './governor.js';
import type { Contender, Lane } from './lanes.js';
import { Share, type ShareHost } from './share.js';

/** What one tenant, and all busy ones together, may start in a turn of the event loop. */
export const SLICE_MS = 0.5;
/** A tenant is company for this long after its last request. */
export const PRESENCE_MS = 10_000;
const REVIEW_MS = 100;
/** A quiet tenant uses at most this much of the node, and clearly less than it would get as one of the busy. */
const QUIET_RATE_MAX = 0.1;
const QUIET_MARGIN = 0.75;
/** A slower pace must not make the tenants busy for whose sake it is slow. */
const QUIET_PACE_MIN = 0.2;
/** The busy tenants' bytes in flight at full pace, and the least that any tenant gets. */
export const WINDOW_BYTES_MAX = 8 * 1024 * 1024;
export const WINDOW_BYTES_MIN = 256 * 1024;
/** A shorter rest is saved up, as no timer could end it. */
const REST_MS_MIN = 1;
/** However much one request has cost, the next heartbeat must not wait long. */
export const REST_MS_MAX = 250;
const LEAD_MS_MAX = 100;
/** A tenant that pauses between requests keeps this much of its claim. */
const LAG_MS_MAX = 5;

/** Whose write was late, and the pace that its node asks for. */
export interface Strain {
  readonly tenant: string;
  readonly pace: number;
}

export interface SchedulerParts extends GovernorRules {
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly quotasOf: (tenant: string) => Quotas | undefined;
  /** Charges the quota `request.time`. */
  readonly timed: (tenant: string, durationMs: number) => void;
  /** A quiet tenant's write was late, perhaps because of what other nodes replicate here. */
  readonly late: (strain: Strain, nowMs: number) => void;
}

/**
 * Decides whose work a node starts next. A tenant without company is never delayed, and needs no timer. With company,
 * quiet tenants go at once, and busy ones take short turns by weight, with few bytes in flight, at the governor's pace.
 */
export class Scheduler implements ShareHost {
  readonly clock: Clock;
  readonly governor: Governor;
  quietRate = QUIET_RATE_MAX;
  private readonly shares = new Map<string, Share>();
  private readonly present = new Set<Share>();
  private readonly waiting = new Set<Share>();
  /** Tenants of this priority or less have no bursts. */
  private pressure = 0;
  private rivalCount = 0;
  /** The tenant that a peer last spoke up for. */
  private remote = { tenant: '', untilMs: -Infinity };
  private busyWeight = 0;
  private reviewedMs = -Infinity;
  /** That of the busy tenant which was served last. */
  private virtualMs = 0;
  private turn = 1;
  private busyTurnMs = 0;
  private restUntilMs = -Infinity;
  /** Set while a busy tenant waits for its turn, which no newcomer may take. */
  private isBacklogged = false;
  private served: Share | undefined;
  private isStirred = false;
  private timer: Timer | undefined;

  constructor(private readonly parts: SchedulerParts) {
    this.clock = parts.clock;
    this.governor = new Governor(parts);
    const help = "The part of the node's time that busy tenants may take. It is below 1 while they delay quiet ones.";
    parts.metrics.gauge('quorate_scheduler_pace', help, [], (emit) => {
      this.review(this.clock.monotonicMs());
      emit(this.governor.pace);
    });
    parts.metrics.onTenantForgotten((tenant) => this.shares.delete(tenant));
  }

  /** Those who have not logged in share the tenant ''. */
  shareOf(tenant: string): Share {
    const known = this.shares.get(tenant);
    if (known !== undefined) return known;
    const isRival = tenant !== '' && !tenant.startsWith('_');
    const share = new Share(tenant, isRival, shareCells(this.parts.metrics, tenant), this);
    share.configure(this.parts.quotasOf(tenant));
    this.shares.set(tenant, share);
    return share;
  }

  reconfigure(tenant: string): void {
    this.shares.get(tenant)?.configure(this.parts.quotasOf(tenant));
  }

  /** 0 is none. Each level takes the bursts of one more priority. */
  setPressure(pressure: number): void {
    this.pressure = pressure;
  }

  /** A tenant's write was late, here or on a node that this one replicates to. */
  strained({ tenant, pace }: Strain, isRemote: boolean): void {
    const nowMs = this.clock.monotonicMs();
    if (isRemote) this.remote = { tenant, untilMs: nowMs + PRESENCE_MS };
    for (const share of this.present)
      if (share.isRival && share.tenant !== tenant && share.isBusyAt(nowMs)) return this.governor.slowTo(pace);
  }

  close(): void {
    this.timer?.cancel();
    this.waiting.clear();
  }

  admit(share: Share, contender: Contender, lane: Lane): boolean {
    const nowMs = (share.seenMs = this.clock.monotonicMs());
    if (!share.isPresent) this.welcome(share);
    this.review(nowMs);
    const { lanes } = share;
    if (lanes.size > 0 && lanes.has(contender)) return false;
    const isServed = this.served === share;
    const isNext = isServed || lanes.size === 0 || lanes.isEmpty(lane);
    if (isNext && this.hasTime(share, nowMs, isServed) && (lane !== 'bulk' || this.hasRoom(share, nowMs))) return true;
    lanes.add(contender, lane, nowMs);
    this.waiting.add(share);
    this.stir();
    return false;
  }

  spent(share: Share, costMs: number, nowMs: number): void {
    share.recentMs += costMs;
    if (!this.hasCompany(share, nowMs)) return;
    const startMs = Math.max(share.virtualMs, this.virtualMs - LAG_MS_MAX);
    share.virtualMs = Math.min(startMs + costMs / share.weight, this.virtualMs + LEAD_MS_MAX);
    share.turnMs = (share.turn === this.turn ? share.turnMs : 0) + costMs;
    share.turn = this.turn;
    this.stir();
    if (!share.isBusyAt(nowMs)) return;
    this.busyTurnMs += costMs;
    const { pace } = this.governor;
    if (pace < 1 && share.isRival)
      this.restUntilMs = Math.min(Math.max(this.restUntilMs, nowMs) + costMs / pace, nowMs + REST_MS_MAX);
  }

  timed({ tenant }: Share, durationMs: number): void {
    this.parts.timed(tenant, durationMs);
  }

  probed({ tenant }: Share, latencyMs: number, nowMs: number): void {
    if (!this.governor.judge(latencyMs, nowMs)) return;
    const strain = { tenant, pace: this.governor.wantedPace };
    this.strained(strain, false);
    this.parts.late(strain, nowMs);
  }

  stepBytesMax(share: Share): number {
    const nowMs = this.clock.monotonicMs();
    return this.hasCompany(share, nowMs) && share.isBusyAt(nowMs) ? this.windowOf(share, nowMs) : Infinity;
  }

  stir(): void {
    if (this.isStirred) return;
    this.isStirred = true;
    this.clock.defer(this.startTurn);
  }

  private readonly startTurn = (): void => {
    this.isStirred = false;
    this.turn++;
    this.busyTurnMs = 0;
    for (let next = this.pick(); next !== undefined; next = this.pick()) {
      const { share, lane } = next;
      const contender = share.lanes.take(lane);
      share.withdraw(contender);
      this.served = share;
      contender.granted();
      this.served = undefined;
    }
  };

  /** The work that may start and whose tenant has had least. If there is none, it arranges to look again. */
  private pick(): { share: Share; lane: Lane } | undefined {
    const nowMs = this.clock.monotonicMs();
    this.review(nowMs);
    let best: { share: Share; lane: Lane } | undefined;
    let leastMs = Infinity;
    for (const share of this.waiting) {
      if (share.lanes.size === 0) this.waiting.delete(share);
      const lane = share.lanes.next(this.hasRoom(share, nowMs));
      if (lane === undefined) continue;
      if (share.isBusyAt(nowMs)) leastMs = Math.min(leastMs, share.virtualMs);
      if (this.hasTime(share, nowMs, true) && share.virtualMs < (best?.share.virtualMs ?? Infinity))
        best = { share, lane };
    }
    this.isBacklogged = leastMs < Infinity;
    if (this.isBacklogged) this.virtualMs = Math.max(this.virtualMs, leastMs);
    if (best === undefined) this.sleep(nowMs);
    return best;
  }

  /** Until a rest is over, or bytes in flight have grown too old to count. Whatever else frees work calls `stir`. */
  private sleep(nowMs: number): void {
    if (this.waiting.size === 0) return;
    const restMs = this.restUntilMs - REST_MS_MIN - nowMs;
    const delayMs = this.isBacklogged && restMs > 0 ? Math.min(Math.ceil(restMs), FLIGHT_PERIOD_MS) : FLIGHT_PERIOD_MS;
    this.timer?.cancel();
    this.timer = this.clock.after(delayMs, () => this.stir());
  }

  private hasCompany(share: Share, nowMs: number): boolean {
    if (this.rivalCount > (share.isRival && share.isPresent ? 1 : 0)) return true;
    return nowMs < this.remote.untilMs && this.remote.tenant !== share.tenant;
  }

  private hasTime(share: Share, nowMs: number, isInTurn: boolean): boolean {
    if (!this.hasCompany(share, nowMs)) return true;
    if (share.turn === this.turn && share.turnMs >= SLICE_MS) return false;
    if (!share.isBusyAt(nowMs)) return true;
    const isRested = !share.isRival || this.restUntilMs - REST_MS_MIN <= nowMs;
    return (isInTurn || !this.isBacklogged) && this.busyTurnMs < SLICE_MS && isRested;
  }

  /** A request of any size fits a window that is not full. */
  private hasRoom(share: Share, nowMs: number): boolean {
    if (share.priority > this.pressure && !this.hasCompany(share, nowMs)) return true;
    return share.asideCount === 0 && share.flight.bytesAt(nowMs) < this.windowOf(share, nowMs);
  }

  private windowOf(share: Share, nowMs: number): number {
    if (share.priority <= this.pressure) return WINDOW_BYTES_MIN;
    const part = share.isBusyAt(nowMs) ? share.weight / Math.max(this.busyWeight, share.weight) : 1;
    // It closes faster than the pace falls, since shortening a queue costs less capacity than resting does.
    return Math.max(Math.floor(WINDOW_BYTES_MAX * this.governor.pace ** 2 * part), WINDOW_BYTES_MIN);
  }

  private welcome(share: Share): void {
    share.isPresent = true;
    this.present.add(share);
    if (share.isRival) this.rivalCount++;
  }

  private review(nowMs: number): void {
    const elapsedMs = nowMs - this.reviewedMs;
    if (elapsedMs < REVIEW_MS) return;
    this.governor.recover(elapsedMs);
    this.reviewedMs = nowMs;
    this.busyWeight = 0;
    const rates: number[] = [];
    for (const share of this.present) {
      if (share.isBusyAt(nowMs)) this.busyWeight += share.weight;
      if (share.recentMs > 0) rates.push(share.recentMs / elapsedMs);
      share.recentMs = 0;
      if (nowMs - share.seenMs < PRESENCE_MS || share.lanes.size > 0) continue;
      share.isPresent = false;
      this.present.delete(share);
      if (share.isRival) this.rivalCount--;
    }
    this.quietRate = Math.min(
      fairShare(QUIET_MARGIN * Math.max(this.governor.pace, QUIET_PACE_MIN), HUNGRY, rates),
      QUIET_RATE_MAX,
    );
  }
}
