import type { Clock } from '../../platform/clock.js';
import type { CounterCell } from '../../telemetry/metrics.js';
import { DEFAULT_WEIGHT, Priority, type Quotas } from '../quotas/definitions.js';
import { Flight } from './flight.js';
import { type Contender, type Lane, Lanes } from './lanes.js';

/** What a node spends outside the work that is timed: on sockets, the disk, its peers and collecting garbage. */
export const COSTS_MS = {
  step: 0.01,
  connection: 0.8,
  producer: 0.1,
  producedByte: 1.5e-6,
  fetchedByte: 0.5e-6,
} as const;

/** A tenant is busy once it is this far ahead of what a quiet one may use. It can get twice as far. */
const BURST_MS = 20;
/** A write that shares its way with more of its own tenant's bytes says nothing about the neighbours. */
const PROBE_BYTES_MAX = 64 * 1024;
/** Nor does one during which its tenant was charged more than this. */
const PROBE_OWN_MS_MAX = 2;

/** With this much of its replies in memory, a tenant is given no more records until its clients have read some. */
export const REPLY_BYTES_HELD_MAX = 256 * 1024 * 1024;

export interface ShareHost {
  readonly clock: Clock;
  /** The part of the node's time that a tenant may use and still be quiet. */
  readonly quietRate: number;
  admit(share: Share, contender: Contender, lane: Lane): boolean;
  spent(share: Share, costMs: number, nowMs: number): void;
  /** For the quota `request.time`. */
  timed(share: Share, durationMs: number): void;
  probed(share: Share, latencyMs: number, nowMs: number): void;
  /** The share's work may be able to go on. */
  stir(): void;
  stepBytesMax(share: Share): number;
}

export interface ShareCells {
  readonly usedSeconds: CounterCell;
  readonly delaySeconds: CounterCell;
  readonly delays: CounterCell;
}

/**
 * One tenant's part of one node. A front door asks `admits` before it works on a request, and times that work with
 * `begin` and `end`; `run` does all three. The services account for the bytes, and for what they do later.
 */
export class Share {
  weight = DEFAULT_WEIGHT;
  priority: number = Priority.normal;
  readonly lanes = new Lanes();
  readonly flight = new Flight();
  /** Pieces of work on other threads. */
  asideCount = 0;
  /** Of replies that are being read from the disk, or that their clients have not taken. */
  replyBytes = 0;
  /** These belong to the scheduler. The first is all that it has cost, over its weight. */
  virtualMs = 0;
  seenMs = -Infinity;
  isPresent = false;
  turn = 0;
  turnMs = 0;
  recentMs = 0;
  private isTimed = false;
  private loadMs = 0;
  private loadAsOfMs = 0;
  private workDepth = 0;
  private workStartMs = 0;

  constructor(
    readonly tenant: string,
    /** Strangers and the broker's own clients only take turns. They are nobody's company, and never rest, as logins time out. */
    readonly isRival: boolean,
    readonly cells: ShareCells,
    private readonly host: ShareHost,
  ) {}

  /** The most to fetch or inflate in one go on the event loop. It is small for a busy tenant with company. */
  get stepBytesMax(): number {
    return this.host.stepBytesMax(this);
  }

  get isClogged(): boolean {
    return this.replyBytes >= REPLY_BYTES_HELD_MAX;
  }

  /** All that it has been charged. */
  get usedMs(): number {
    return this.cells.usedSeconds.value * 1000;
  }

  configure(quotas: Quotas | undefined): void {
    this.weight = quotas?.weight ?? DEFAULT_WEIGHT;
    this.priority = quotas?.priority ?? Priority.normal;
    this.isTimed = quotas?.['request.time'] !== undefined;
  }

  isBusyAt(nowMs: number): boolean {
    return this.loadAt(nowMs) > BURST_MS;
  }

  /** After false, `granted` is called when it is time to ask again, unless the contender is withdrawn first. */
  admits(contender: Contender, lane: Lane): boolean {
    return this.host.admit(this, contender, lane);
  }

  withdraw(contender: Contender): void {
    const sinceMs = this.lanes.delete(contender);
    if (sinceMs !== undefined) this.countDelay(this.host.clock.monotonicMs() - sinceMs);
  }

  countDelay(delayMs: number): void {
    this.cells.delays.value++;
    this.cells.delaySeconds.value += delayMs / 1000;
  }

  /** Does `work` in the tenant's turn, and times it until it returns. */
  run<Result>(lane: Lane, work: () => Result | Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const contender: Contender = {
        granted: () => {
          if (!this.admits(contender, lane)) return;
          this.begin();
          try {
            resolve(work());
          } catch (error) {
            reject(error);
          }
          this.end();
        },
      };
      contender.granted();
    });
  }

  /** The time until the matching `end` is the tenant's. Pairs may nest. */
  begin(): void {
    if (this.workDepth++ === 0) this.workStartMs = this.host.clock.monotonicMs();
  }

  end(): void {
    if (--this.workDepth > 0) return;
    const nowMs = this.host.clock.monotonicMs();
    this.chargeTime(nowMs - this.workStartMs, nowMs);
  }

  /** For a cost that cannot be timed. */
  charge(costMs: number, nowMs = this.host.clock.monotonicMs()): void {
    this.loadMs = Math.min(this.loadAt(nowMs) + costMs, 2 * BURST_MS);
    this.loadAsOfMs = nowMs;
    this.cells.usedSeconds.value += costMs / 1000;
    this.host.spent(this, costMs, nowMs);
  }

  /** The time until `work` settles is the tenant's, and its bulk work waits meanwhile if it has company. */
  async aside<Result>(work: Promise<Result>): Promise<Result> {
    const { clock } = this.host;
    const startMs = clock.monotonicMs();
    this.asideCount++;
    try {
      return await work;
    } finally {
      const nowMs = clock.monotonicMs();
      this.asideCount--;
      this.chargeTime(nowMs - startMs, nowMs);
      if (this.lanes.size > 0) this.host.stir();
    }
  }

  /** Returns whether how long these bytes take will show what a quiet tenant has to put up with. */
  depart(sizeBytes: number, nowMs: number): boolean {
    this.flight.add(sizeBytes, nowMs);
    return this.isRival && this.flight.bytesAt(nowMs) <= PROBE_BYTES_MAX && !this.isBusyAt(nowMs);
  }

  arrive(sizeBytes: number, departedMs: number): void {
    this.flight.remove(sizeBytes, departedMs);
    if (this.lanes.size > 0) this.host.stir();
  }

  /** For a write that `depart` picked, and that waited for nothing but its commit. `usedMs` is as it was when that began. */
  probed(latencyMs: number, nowMs: number, usedMs = this.usedMs): void {
    // The tenant's own work held the write up, perhaps on purpose.
    if (this.usedMs - usedMs <= PROBE_OWN_MS_MAX) this.host.probed(this, latencyMs, nowMs);
  }

  private chargeTime(durationMs: number, nowMs: number): void {
    if (this.isTimed) this.host.timed(this, durationMs);
    this.charge(durationMs + COSTS_MS.step, nowMs);
  }

  private loadAt(nowMs: number): number {
    return Math.max(this.loadMs - (nowMs - this.loadAsOfMs) * this.host.quietRate, 0);
  }
}
