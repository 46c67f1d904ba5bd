import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { isCopy, type MirrorRecord, type StopReason } from '../control/mirror-records.js';
import type { TopicRecord } from '../control/records.js';
import type { Linkage } from '../control/topic-draft.js';
import type { TopicCatalog } from '../control/topics.js';
import type { ClusterView, TopicInfo } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import { sleep } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { TenantMeter } from '../tenancy/quotas/meter.js';
import type { Scheduler } from '../tenancy/scheduling/scheduler.js';
import type { Share } from '../tenancy/scheduling/share.js';
import type { Commons } from './commons.js';
import type { IntakeParts } from './intake.js';
import type { Pacer } from './pace.js';
import { type CopyHost, PartitionCopy } from './partition-copy.js';
import { Puller, type PullerHost } from './puller.js';
import type { Account } from './source/arrival.js';
import type { SourceClient, SourceTopic } from './source/client.js';
import type { CopyStatus } from './status.js';

/** For each broker of the source, and for all of them together. */
const FETCH_BYTES = { least: 64 * 1024, most: 4 * 1024 * 1024, together: 32 * 1024 * 1024 };
/** Under a rate limit, a fetch takes about this much of a second's worth. */
const FETCH_SECONDS = 0.1;
/** A leader that the source has replaced without its knowing gives no error. */
const REROUTE_MS = 10_000;
const PAUSE_MS_MAX = 200;
const STORE_TIMEOUT_MS = 3000;

export interface CopierParts extends IntakeParts, Pick<Commons, 'faults' | 'recordMemory'> {
  readonly view: ClusterView;
  readonly catalog: TopicCatalog;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly scheduler: Pick<Scheduler, 'shareOf'>;
  readonly logger: Logger;
  readonly meterOf: (tenant: string) => TenantMeter;
}

/** A mirror, as it is now. */
export interface MirrorSite {
  readonly tenant: string;
  readonly name: string;
  readonly record: MirrorRecord;
  readonly isHalted: boolean;
  readonly client: SourceClient;
  counted(sizeBytes: number): void;
}

export function copiesOf(view: ClusterView, tenant: string, mirrorId: string): TopicInfo[] {
  return [...view.topicsOf(tenant)].filter(({ record }) => isCopy(record) && record.mirror!.mirrorId === mirrorId);
}

/** Copies the partitions of one mirror that this node leads. */
export class Copier implements CopyHost, PullerHost {
  private copies = new Map<Partition, PartitionCopy>();
  private readonly pullers = new Map<number, Puller>();
  private reroutedMs = -Infinity;

  constructor(
    readonly parts: CopierParts,
    private readonly site: MirrorSite,
    private readonly pacer: Pacer,
  ) {}

  get isHalted(): boolean {
    return this.site.isHalted;
  }

  get client(): SourceClient {
    return this.site.client;
  }

  get share(): Share {
    return this.parts.scheduler.shareOf(this.site.tenant);
  }

  get meter(): TenantMeter {
    return this.parts.meterOf(this.site.tenant);
  }

  get account(): Account {
    return { budget: this.parts.recordMemory, tenant: this.site.tenant };
  }

  get fetchBytes(): number {
    const { bytesPerSecond = Infinity } = this.site.record;
    const bytes = Math.min(FETCH_BYTES.together / this.pullers.size, bytesPerSecond * FETCH_SECONDS, FETCH_BYTES.most);
    return Math.max(Math.floor(bytes), FETCH_BYTES.least);
  }

  statuses(): CopyStatus[] {
    this.findLed();
    return Array.from(this.copies.values(), (copy) => copy.status());
  }

  counted(sizeBytes: number): void {
    this.site.counted(sizeBytes);
  }

  explain(error: unknown): string {
    return this.parts.faults.explain(this.site, error);
  }

  async pay(sizeBytes: number): Promise<void> {
    const { site, parts } = this;
    const { id: mirrorId, bytesPerSecond } = site.record;
    if (bytesPerSecond === undefined) return;
    const waitMs = await this.pacer.spend({ mirrorId, bytesPerSecond, sizeBytes });
    const untilMs = parts.clock.monotonicMs() + waitMs;
    while (parts.clock.monotonicMs() < untilMs && !site.isHalted && site.record.bytesPerSecond === bytesPerSecond)
      await sleep(parts.clock, Math.min(untilMs - parts.clock.monotonicMs(), PAUSE_MS_MAX));
  }

  async review(): Promise<void> {
    this.findLed();
    await Promise.all([this.route(), this.recordStops()]);
  }

  /** For a new client, which knows no brokers yet. */
  startOver(): void {
    for (const copy of this.copies.values()) copy.setBack(undefined);
  }

  private findLed(): void {
    const { view, partitions } = this.parts;
    const led = new Map<Partition, PartitionCopy>();
    for (const topic of copiesOf(view, this.site.tenant, this.site.record.id)) {
      for (const { logId } of topic.partitions) {
        const partition = partitions.get(logId);
        if (partition?.leader === undefined) continue;
        const known = this.copies.get(partition);
        const copy = known?.leader === partition.leader ? known : new PartitionCopy(partition, partition.leader, this);
        if (copy.isCurrent) led.set(partition, copy);
      }
    }
    this.copies = led;
  }

  private async route(): Promise<void> {
    const nowMs = this.parts.clock.monotonicMs();
    const isRoutine = nowMs - this.reroutedMs >= REROUTE_MS;
    if (isRoutine) this.reroutedMs = nowMs;
    const due = [...this.copies.values()].filter(
      (copy) => (copy.route === undefined ? nowMs >= copy.retryAtMs : isRoutine) && copy.isActive,
    );
    if (due.length === 0) return;
    try {
      const { topics } = await this.client.metadata([...new Set(due.map(({ topic }) => topic))]);
      for (const { partitions } of topics) partitions.sort((a, b) => a.partitionIndex - b.partitionIndex);
      const byName = new Map(topics.map((topic) => [topic.name, topic]));
      for (const copy of due) if (copy.isActive) this.routeOne(copy, byName.get(copy.topic));
    } catch (error) {
      const problem = this.explain(error);
      for (const copy of due) if (copy.route === undefined) copy.setBack(problem);
    }
  }

  private routeOne(copy: PartitionCopy, topic: SourceTopic | undefined): void {
    if (topic?.errorCode !== ErrorCode.None)
      return copy.setBack(`The source answers ${errorName(topic?.errorCode ?? ErrorCode.UnknownTopicOrPartition)}.`);
    const ids = [topic.topicId, copy.link!.sourceTopicId];
    if (ids[0] !== ids[1] && !ids.includes(ZERO_UUID)) return copy.stop('recreated');
    const found = topic.partitions[copy.index];
    if (found?.partitionIndex !== copy.index || found.leaderId < 0)
      return copy.setBack('The partition has no leader at the source.');
    const { leaderId: nodeId, leaderEpoch: epoch } = found;
    if (copy.route !== undefined) {
      if (copy.route.nodeId !== nodeId || copy.route.epoch !== epoch) copy.setBack(undefined);
      return;
    }
    copy.route = { nodeId, epoch };
    const puller = this.pullers.get(nodeId) ?? new Puller(nodeId, this);
    puller.copies.add(copy);
    if (!this.pullers.has(nodeId)) void this.pull(nodeId, puller);
  }

  private async pull(nodeId: number, puller: Puller): Promise<void> {
    this.pullers.set(nodeId, puller);
    try {
      while (puller.copies.size > 0) await puller.run();
    } catch (error) {
      const problem = this.explain(error);
      for (const copy of puller.copies) copy.setBack(problem);
      puller.copies.clear();
    }
    this.pullers.delete(nodeId);
  }

  /** So that a stop outlasts this leader, and the evidence for it. */
  private async recordStops(): Promise<void> {
    const stopped = [...this.copies.values()].filter(({ unrecordedStop }) => unrecordedStop !== undefined);
    if (stopped.length === 0) return;
    const byTopic = new Map(stopped.map(({ partition }) => [partition.info.topic, [] as PartitionCopy[]]));
    for (const copy of stopped) byTopic.get(copy.partition.info.topic)!.push(copy);
    const { catalog } = this.parts;
    await Promise.all(
      Array.from(byTopic, ([topic, copies]) =>
        catalog.relink([topic], (record) => withStops(record, copies), STORE_TIMEOUT_MS),
      ),
    );
    for (const copy of stopped)
      if (copy.link?.stopped?.[copy.unrecordedStop!]?.includes(copy.index)) copy.unrecordedStop = undefined;
  }
}

function withStops(record: TopicRecord, copies: readonly PartitionCopy[]): Linkage {
  if (!isCopy(record)) return record;
  const stopped: Partial<Record<StopReason, readonly number[]>> = { ...record.mirror!.stopped };
  for (const reason of new Set(copies.map(({ unrecordedStop }) => unrecordedStop!))) {
    const indexes = copies.filter((copy) => copy.unrecordedStop === reason).map(({ index }) => index);
    stopped[reason] = [...new Set([...(stopped[reason] ?? []), ...indexes])];
  }
  return { ...record, mirror: { ...record.mirror!, stopped } };
}
