import type { Clock, Timer } from '../../platform/clock.js';
import type { QuotaName } from './definitions.js';

export interface Obstacle {
  readonly quota: QuotaName;
  /** Infinity if time alone does not remove it. */
  readonly waitMs: number;
}

export interface Waiter {
  /** Either its turn has come, and it takes what it needs before returning, or its time has run out. */
  released(hasTurn: boolean, quota: QuotaName): void;
}

interface Place {
  readonly waiter: Waiter;
  readonly sinceMs: number;
  readonly joinedMs: number;
  readonly timer: Timer | undefined;
}

/** The requests of one tenant that wait for its quotas. They go one at a time, so many connections gain nothing. */
export class Line {
  /** Longest wait first. */
  private readonly places: Place[] = [];
  private timer: Timer | undefined;
  private isStirred = false;
  /** The last one in the way. Nobody waits before there has been one. */
  private quota!: QuotaName;

  constructor(
    private readonly clock: Clock,
    private readonly findObstacle: () => Obstacle | undefined,
    private readonly held: (quota: QuotaName, durationMs: number) => void,
  ) {}

  get isEmpty(): boolean {
    return this.places.length === 0;
  }

  /** Why a request that arrives now has to join, if it does. */
  blockedBy(): QuotaName | undefined {
    return this.places.length > 0 ? this.quota : this.obstacle()?.quota;
  }

  /** A waiter that gave up earlier gets its place back by naming when it first came. */
  join(waiter: Waiter, patienceMs: number, sinceMs = this.clock.monotonicMs()): void {
    const giveUp = (): void => {
      this.leave(waiter);
      waiter.released(false, this.quota);
    };
    const timer = patienceMs < Infinity ? this.clock.after(patienceMs, giveUp) : undefined;
    const at = this.places.findLastIndex((place) => place.sinceMs <= sinceMs) + 1;
    this.places.splice(at, 0, { waiter, sinceMs, joinedMs: this.clock.monotonicMs(), timer });
    if (this.places.length === 1) this.stir();
  }

  leave(waiter: Waiter): void {
    const at = this.places.findIndex((place) => place.waiter === waiter);
    if (at < 0) return;
    const { timer, joinedMs } = this.places.splice(at, 1)[0]!;
    timer?.cancel();
    if (this.places.length === 0) this.timer?.cancel();
    this.held(this.quota, this.clock.monotonicMs() - joinedMs);
  }

  /** Looks again after this turn, because an obstacle may have gone sooner than it was going to. */
  stir(): void {
    if (this.isStirred || this.places.length === 0) return;
    this.isStirred = true;
    this.clock.defer(() => {
      this.isStirred = false;
      this.advance();
    });
  }

  private advance(): void {
    this.timer?.cancel();
    while (this.places.length > 0) {
      const waitMs = this.obstacle()?.waitMs;
      if (waitMs !== undefined) {
        if (waitMs < Infinity) this.timer = this.clock.after(Math.ceil(Math.min(waitMs, 1000)), () => this.advance());
        return;
      }
      const { waiter } = this.places[0]!;
      this.leave(waiter);
      waiter.released(true, this.quota);
    }
  }

  private obstacle(): Obstacle | undefined {
    const obstacle = this.findObstacle();
    if (obstacle !== undefined) this.quota = obstacle.quota;
    return obstacle;
  }
}
