import type { Clock } from '../../platform/clock.js';
import type { CounterCell, Metrics } from '../../telemetry/metrics.js';
import { ActiveProducers } from './active-producers.js';
import { quotaCounter, type QuotaEvent } from './counters.js';
import {
  BURST_MS_MIN,
  DEFAULT_BURST_MS,
  Priority,
  QUOTA_NAMES,
  quotaMessage,
  type QuotaName,
  type Quotas,
  RATE_NAMES,
  type RateName,
  TRAIT_NAMES,
} from './definitions.js';
import { Line, type Obstacle } from './line.js';
import { fairShare, HUNGRY, type Rivals, SharedRate } from './shared-rate.js';

/** What one node says about one tenant. It holds until the next, so a tenant at rest needs no messages. */
export interface Report {
  /** For each quota that the node wants a share of. Null is `HUNGRY`, which JSON cannot hold. */
  readonly claims: Partial<Record<QuotaName, number | null>>;
  readonly usage: Quotas;
}

export const EMPTY_REPORT: Report = { claims: {}, usage: {} };

/** The other nodes that may be serving clients. */
export interface Neighbours {
  readonly answering: readonly number[];
  /** Nothing new is known of these, so each is taken to want all that it can get. */
  readonly silent: readonly number[];
}

export interface MeterHost {
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly neighbours: Neighbours;
  /** Tenants of this priority or less have no bursts. */
  readonly pressure: number;
  /** Has the meter ticked until it is at rest again. */
  wake(meter: TenantMeter): void;
}

/** The rates that hold back each kind of request. */
export const RATES_OF = {
  produce: ['produce.bytes', 'produce.records', 'request.time'],
  fetch: ['fetch.bytes'],
  other: ['request.time'],
  objects: ['object.bytes'],
} as const;

/**
 * Most requests go on after a short wait, so a debt of time grows for as long as a flood lasts. Unless it were forgiven,
 * produces would be refused for as long again afterwards.
 */
const TIME_DEBT_MS_MAX = 10_000;

/** What follows the leaders of partitions from node to node. */
type Held = 'storage.bytes' | 'object.storage.bytes' | 'groups';

const IN_FLIGHT: Obstacle = { quota: 'requests.in.flight', waitMs: Infinity };
const TRANSFERS: Obstacle = { quota: 'object.transfers', waitMs: Infinity };

/** What one tenant uses on this node, what the other nodes say that it uses there, and what that leaves. */
export class TenantMeter {
  limits: Quotas = {};
  /** The one thing that the data path reads for a tenant without quotas. */
  isLimited = false;
  /** Whether it has ever connected here. */
  hasConnected = false;
  /** This node's own. Connections are counted even without a limit, so that one can be set at any time. */
  readonly counts = {
    'storage.bytes': 0,
    groups: 0,
    connections: 0,
    'requests.in.flight': 0,
    'object.storage.bytes': 0,
    'object.transfers': 0,
  };
  readonly rates: Partial<Record<RateName, SharedRate>> = {};
  readonly lines: Readonly<Record<keyof typeof RATES_OF, Line>>;
  producers = new ActiveProducers();
  /** What a census has found here and is not counted yet. */
  private readonly gains: Partial<Record<Held, { readonly amount: number; readonly dueMs: number }>> = {};
  private readonly reports = new Map<number, Report>();
  /** The sums of the other nodes' usage. */
  private elsewhere: Quotas = {};
  private inFlightMax = Infinity;
  /** The most since the last tick, and in the tick before. */
  private inFlightPeak = 0;
  private inFlightClaim = 0;
  private cells: Partial<Record<QuotaEvent, Partial<Record<QuotaName, CounterCell>>>> = {};

  constructor(
    readonly tenant: string,
    private readonly host: MeterHost,
  ) {
    const line = (findObstacle: () => Obstacle | undefined): Line =>
      new Line(host.clock, findObstacle, (quota, durationMs) => this.count('held', quota, durationMs / 1000));
    this.lines = {
      produce: line(() => this.debt(RATES_OF.produce) ?? this.crowding()),
      fetch: line(() => this.debt(RATES_OF.fetch)),
      objects: line(() => this.debt(RATES_OF.objects) ?? this.transferring()),
      other: line(() => this.debt(RATES_OF.other) ?? this.crowding()),
    };
  }

  /** Whether nothing would be lost with it. */
  get isBlank(): boolean {
    return (
      !this.isLimited && this.counts.connections + this.counts['object.transfers'] === 0 && this.reports.size === 0
    );
  }

  configure(limits: Quotas): void {
    const nowMs = this.host.clock.monotonicMs();
    // They must not count against a later tenant of the same name.
    if (limits['producer.ids'] === undefined && this.limits['producer.ids'] !== undefined)
      this.producers = new ActiveProducers();
    this.limits = limits;
    // The series of a deleted tenant are dropped, and its name may come back.
    this.cells = {};
    this.isLimited = Object.keys(limits).some((name) => !TRAIT_NAMES.includes(name));
    const mayBurst = (limits.priority ?? Priority.normal) > this.host.pressure;
    const burstMs = mayBurst ? (limits.burst ?? DEFAULT_BURST_MS) : BURST_MS_MIN;
    for (const name of RATE_NAMES) {
      const limit = limits[name];
      const debtMsMax = name === 'request.time' ? TIME_DEBT_MS_MAX : Infinity;
      const rate = limit === undefined ? undefined : (this.rates[name] ?? new SharedRate(nowMs, debtMsMax));
      rate?.configure(limit!, burstMs, this.rivals(name), nowMs);
      this.rates[name] = rate;
    }
    this.revise();
  }

  /** In the whole cluster, as far as this node knows. */
  usage(name: QuotaName): number {
    return name === 'producer.ids' ? this.producers.size : this.usageHere(name) + (this.elsewhere[name] ?? 0);
  }

  take(name: RateName, amount: number): void {
    const rate = this.rates[name];
    if (rate === undefined) return;
    rate.take(amount, this.host.clock.monotonicMs());
    this.host.wake(this);
  }

  /** How much one request may ask for, so that it does not leave the tenant's others waiting long. */
  portionOf(name: RateName): number {
    return Math.max(1, Math.floor(this.rates[name]?.portion(this.host.clock.monotonicMs()) ?? Infinity));
  }

  /** The rate that will take longest to allow a request, if any does not now. */
  debt(names: readonly RateName[]): Obstacle | undefined {
    let worst: Obstacle | undefined;
    for (const quota of names) {
      const waitMs = this.rates[quota]?.waitMs(this.host.clock.monotonicMs()) ?? 0;
      if (waitMs > (worst?.waitMs ?? 0)) worst = { quota, waitMs };
    }
    return worst;
  }

  add(name: keyof TenantMeter['counts'], amount: number): void {
    this.counts[name] += amount;
    if (this.limits[name] === undefined || amount === 0) return;
    this.host.wake(this);
    if (name === 'object.transfers' && amount < 0) this.lines.objects.stir();
    if (name !== 'requests.in.flight') return;
    this.inFlightPeak = Math.max(this.inFlightPeak, this.counts[name]);
    if (amount < 0) this.stirLines();
  }

  /**
   * A loss counts at once. A gain may have come from a node that still reports it, and waits: counted twice, it would
   * get a tenant that is within its quota an error that clients do not retry.
   */
  recount(name: Held, found: number, gainDelayMs: number): void {
    const nowMs = this.host.clock.monotonicMs();
    const change = found - this.counts[name];
    const mustWait = change > 0 && gainDelayMs > 0 && this.elsewhere[name] !== undefined;
    const gain = mustWait ? (this.gains[name] ??= { amount: change, dueMs: nowMs + gainDelayMs }) : undefined;
    if (gain !== undefined && nowMs < gain.dueMs) return;
    this.gains[name] = undefined;
    this.add(name, Math.min(change, gain?.amount ?? change));
  }

  /** Counts a refusal and returns its message, if there is no room for more. */
  checkRoom(name: Held | 'connections'): string | undefined {
    const limit = this.limits[name];
    return limit === undefined || this.usage(name) < limit ? undefined : this.refuse(name);
  }

  /** Like `checkRoom`, for a batch. -1 is no producer id. */
  checkBatch(producerId: number): string | undefined {
    const refusal = this.checkRoom('storage.bytes');
    const limit = this.limits['producer.ids'];
    if (refusal !== undefined || limit === undefined || producerId < 0) return refusal;
    if (!this.producers.admit(producerId, limit, this.host.clock.monotonicMs())) return this.refuse('producer.ids');
    if (this.producers.hasNews) this.host.wake(this);
    return undefined;
  }

  appended(sizeBytes: number, recordCount: number): void {
    this.add('storage.bytes', sizeBytes);
    this.take('produce.records', recordCount);
  }

  /** Counts refusals, and returns their message. */
  refuse(name: QuotaName, count = 1): string {
    this.count('refused', name, count);
    return quotaMessage(name, this.limits[name] ?? 0);
  }

  count(event: QuotaEvent, name: QuotaName, amount: number): void {
    const cells = (this.cells[event] ??= {});
    (cells[name] ??= quotaCounter(this.host.metrics, event, this.tenant, name)).value += amount;
  }

  hear(nodeId: number, report: Report): void {
    const isEmpty = Object.keys({ ...report.claims, ...report.usage }).length === 0;
    if (!isEmpty) this.reports.set(nodeId, report);
    else if (!this.reports.delete(nodeId)) return;
    this.revise();
  }

  /** Takes in a change of the limits, the reports or the neighbours. */
  revise(): void {
    const { answering, silent } = this.host.neighbours;
    const nowMs = this.host.clock.monotonicMs();
    const elsewhere: Partial<Record<QuotaName, number>> = {};
    for (const nodeId of [...answering, ...silent]) {
      const { usage } = this.reports.get(nodeId) ?? EMPTY_REPORT;
      for (const name of Object.keys(usage) as QuotaName[]) elsewhere[name] = (elsewhere[name] ?? 0) + usage[name]!;
    }
    this.elsewhere = elsewhere;
    for (const name of RATE_NAMES) this.rates[name]?.revise(this.rivals(name), nowMs);
    const limit = this.limits['requests.in.flight'] ?? Infinity;
    this.inFlightMax = Math.max(1, Math.floor(fairShare(limit, HUNGRY, this.rivals('requests.in.flight').claims)));
    this.stirLines();
    this.host.wake(this);
  }

  /** Returns whether it needs another. */
  tick(): boolean {
    const nowMs = this.host.clock.monotonicMs();
    for (const name of RATE_NAMES) this.rates[name]?.tick(this.rivals(name), nowMs);
    const isCounted = this.limits['requests.in.flight'] !== undefined;
    this.inFlightClaim = !isCounted ? 0 : this.inFlightPeak >= this.inFlightMax ? HUNGRY : this.inFlightPeak;
    this.inFlightPeak = this.counts['requests.in.flight'];
    this.stirLines();
    return this.inFlightClaim > 0 || RATE_NAMES.some((name) => this.rates[name]?.claim !== undefined);
  }

  report(): Report {
    const claims: Report['claims'] = {};
    const usage: Partial<Record<QuotaName, number>> = {};
    const claim = (name: QuotaName, amount: number | undefined): void => {
      if (amount !== undefined) claims[name] = amount === HUNGRY ? null : brief(amount);
    };
    for (const name of RATE_NAMES) claim(name, this.rates[name]?.claim);
    if (this.inFlightClaim > 0) claim('requests.in.flight', this.inFlightClaim);
    for (const name of QUOTA_NAMES) {
      const amount = this.limits[name] === undefined ? 0 : brief(this.usageHere(name));
      if (amount > 0) usage[name] = amount;
    }
    return { claims, usage };
  }

  private usageHere(name: QuotaName): number {
    const { counts, rates } = this;
    if (name in counts) return counts[name as keyof typeof counts];
    return Math.max(rates[name as RateName]?.usage ?? 0, 0);
  }

  private crowding(): Obstacle | undefined {
    return this.counts['requests.in.flight'] >= this.inFlightMax ? IN_FLIGHT : undefined;
  }

  private transferring(): Obstacle | undefined {
    return this.usage('object.transfers') >= (this.limits['object.transfers'] ?? Infinity) ? TRANSFERS : undefined;
  }

  private rivals(name: QuotaName): Rivals {
    const { answering, silent } = this.host.neighbours;
    const claims = silent.map(() => HUNGRY);
    for (const nodeId of answering) {
      const claim = this.reports.get(nodeId)?.claims[name];
      if (claim !== undefined) claims.push(claim ?? HUNGRY);
    }
    return { claims, nodeCount: 1 + answering.length + silent.length };
  }

  /** Other requests go first: there are few of them, and a flood of produces would leave them nothing. */
  private stirLines(): void {
    this.lines.other.stir();
    this.lines.produce.stir();
    this.lines.fetch.stir();
    this.lines.objects.stir();
  }
}

function brief(amount: number): number {
  return Math.round(amount * 100) / 100;
}
