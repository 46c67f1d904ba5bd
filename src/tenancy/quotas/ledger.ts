import type { Clock, Timer } from '../../platform/clock.js';
import type { Metrics } from '../../telemetry/metrics.js';
import type { Sighting } from './active-producers.js';
import type { Quotas } from './definitions.js';
import { EMPTY_REPORT, type MeterHost, type Neighbours, type Report, TenantMeter } from './meter.js';
import { TICK_MS } from './shared-rate.js';

/** What is stored and which groups exist is counted afresh this often, for the tenants with such a quota. */
const CENSUS_TICKS = 5;
/** By then, the node that led a partition before has taken its census and told the others. */
const HANDOVER_MS = 900;
const NOTHING_TOLD = JSON.stringify(EMPTY_REPORT);

/** From one node to another. */
export interface Bulletin {
  readonly nodeId: number;
  /** Whether a tenant that it leaves out uses nothing. Otherwise it has only what has changed. */
  readonly isComplete: boolean;
  readonly tenants: readonly { readonly tenant: string; readonly report: Report; readonly producers: Sighting[] }[];
}

export interface Peer {
  readonly nodeId: number;
  /** Undefined if this node cannot reach it. */
  readonly processId: number | undefined;
}

export interface LedgerParts {
  readonly nodeId: number;
  readonly clock: Clock;
  readonly metrics: Metrics;
  /** The other nodes that may be serving clients. */
  readonly peers: () => readonly Peer[];
  /** Resolves to whether the peer confirmed it. Bulletins to one peer arrive in order. */
  readonly send: (nodeId: number, bulletin: Bulletin) => Promise<boolean>;
  /** Of the tenant's partitions that this node leads. */
  readonly storedBytes: (tenant: string) => number;
  /** In the parts of the catalog of objects that this node leads. */
  readonly payloadBytes?: (tenant: string) => number;
  /** That this node coordinates. */
  readonly groupCount: (tenant: string) => number;
}

/** One node's meters, and the bulletins that keep them in step with the other nodes'. Without quotas it does nothing. */
export class QuotaLedger implements MeterHost {
  readonly clock: Clock;
  readonly metrics: Metrics;
  neighbours: Neighbours = { answering: [], silent: [] };
  pressure = 0;
  private readonly meters = new Map<string, TenantMeter>();
  private readonly limited = new Set<TenantMeter>();
  private readonly awake = new Set<TenantMeter>();
  /** The last report of each tenant that went out, as JSON. */
  private readonly told = new WeakMap<TenantMeter, string>();
  /** For each peer, the process that has been sent everything. The object is a new one each time. */
  private readonly informed = new Map<number, { readonly processId: number }>();
  /** Peers that did not confirm the last bulletin. This shows a broken link sooner than heartbeats do. */
  private readonly doubted = new Set<number>();
  private timer: Timer | undefined;
  private tickCount = 0;
  private isClosed = false;

  constructor(private readonly parts: LedgerParts) {
    this.clock = parts.clock;
    this.metrics = parts.metrics;
  }

  meterOf(tenant: string): TenantMeter {
    const meter = this.meters.get(tenant) ?? new TenantMeter(tenant, this);
    this.meters.set(tenant, meter);
    return meter;
  }

  limitedMeters(): Iterable<TenantMeter> {
    return this.limited;
  }

  configure(tenant: string, limits: Quotas | undefined): void {
    const meter = limits === undefined ? this.meters.get(tenant) : this.meterOf(tenant);
    if (meter === undefined || meter.limits === limits || (limits === undefined && !meter.isLimited)) return;
    if (this.timer === undefined) this.survey();
    meter.configure(limits ?? {});
    if (meter.isLimited) this.limited.add(meter);
    else this.limited.delete(meter);
    this.takeCensus(meter, 0);
  }

  setPressure(pressure: number): void {
    if (pressure === this.pressure) return;
    this.pressure = pressure;
    for (const meter of this.limited) meter.configure(meter.limits);
  }

  /** Counts the group that is about to be made, or else returns why it may not be. */
  admitGroup(tenant: string): string | undefined {
    const meter = this.meters.get(tenant);
    if (meter?.limits.groups === undefined) return undefined;
    meter.recount('groups', this.parts.groupCount(tenant), HANDOVER_MS);
    const refusal = meter.checkRoom('groups');
    if (refusal === undefined) meter.add('groups', 1);
    return refusal;
  }

  receive({ nodeId, isComplete, tenants }: Bulletin): void {
    if (isComplete) {
      const named = new Set(tenants.map(({ tenant }) => tenant));
      for (const meter of this.meters.values()) if (!named.has(meter.tenant)) meter.hear(nodeId, EMPTY_REPORT);
    }
    for (const { tenant, report, producers } of tenants) {
      const meter = this.meterOf(tenant);
      meter.producers.learn(producers, this.clock.monotonicMs());
      meter.hear(nodeId, report);
    }
  }

  wake(meter: TenantMeter): void {
    this.awake.add(meter);
    if (!this.isClosed) this.timer ??= this.clock.every(TICK_MS, () => this.tick());
  }

  close(): void {
    this.isClosed = true;
    this.timer?.cancel();
  }

  private tick(): void {
    const peers = this.survey();
    if (++this.tickCount % CENSUS_TICKS === 0) for (const meter of this.limited) this.takeCensus(meter, HANDOVER_MS);
    const news: Bulletin['tenants'][number][] = [];
    for (const meter of this.awake) {
      if (!meter.tick()) this.awake.delete(meter);
      if (meter.isBlank) this.meters.delete(meter.tenant);
      const [report, producers] = [meter.report(), meter.producers.takeNews()];
      const text = JSON.stringify(report);
      if (producers.length > 0 || text !== (this.told.get(meter) ?? NOTHING_TOLD))
        news.push({ tenant: meter.tenant, report, producers });
      this.told.set(meter, text);
    }
    for (const { nodeId, processId } of peers) {
      if (processId === undefined) continue;
      const isComplete = this.informed.get(nodeId)?.processId !== processId;
      if (isComplete) this.informed.set(nodeId, { processId });
      if (isComplete || news.length > 0) void this.inform(nodeId, isComplete, isComplete ? this.everything() : news);
    }
    if (this.limited.size > 0 || this.awake.size > 0) return;
    this.timer?.cancel();
    this.timer = undefined;
  }

  private async inform(peerId: number, isComplete: boolean, tenants: Bulletin['tenants']): Promise<void> {
    const informed = this.informed.get(peerId);
    const isConfirmed = await this.parts.send(peerId, { nodeId: this.parts.nodeId, isComplete, tenants });
    // Starting over once makes up for all that were lost. A slow peer must not be sent everything for each of them.
    if (this.informed.get(peerId) !== informed) return;
    if (isConfirmed) this.doubted.delete(peerId);
    else {
      this.doubted.add(peerId);
      this.informed.delete(peerId);
    }
  }

  private everything(): Bulletin['tenants'] {
    const nowMs = this.clock.monotonicMs();
    return [...this.limited]
      .filter((meter) => (this.told.get(meter) ?? NOTHING_TOLD) !== NOTHING_TOLD || meter.producers.size > 0)
      .map((meter) => ({ tenant: meter.tenant, report: meter.report(), producers: meter.producers.all(nowMs) }));
  }

  private survey(): readonly Peer[] {
    const peers = this.parts.peers();
    const isSilent = ({ nodeId, processId }: Peer): boolean => processId === undefined || this.doubted.has(nodeId);
    const neighbours = {
      answering: peers.filter((peer) => !isSilent(peer)).map(({ nodeId }) => nodeId),
      silent: peers.filter(isSilent).map(({ nodeId }) => nodeId),
    };
    // One that was out of reach has missed bulletins.
    for (const nodeId of this.informed.keys())
      if (peers.find((peer) => peer.nodeId === nodeId)?.processId === undefined) this.informed.delete(nodeId);
    if (JSON.stringify(neighbours) === JSON.stringify(this.neighbours)) return peers;
    this.neighbours = neighbours;
    for (const meter of this.limited) meter.revise();
    return peers;
  }

  private takeCensus(meter: TenantMeter, gainDelayMs: number): void {
    const { tenant, limits } = meter;
    const { storedBytes, groupCount } = this.parts;
    const payloadBytes = this.parts.payloadBytes?.(tenant) ?? 0;
    const isApart = limits['object.storage.bytes'] !== undefined;
    if (isApart) meter.recount('object.storage.bytes', payloadBytes, gainDelayMs);
    if (limits['storage.bytes'] !== undefined)
      meter.recount('storage.bytes', storedBytes(tenant) + (isApart ? 0 : payloadBytes), gainDelayMs);
    if (limits.groups !== undefined) meter.recount('groups', groupCount(tenant), gainDelayMs);
    meter.producers.expire(this.clock.monotonicMs());
  }
}
