import { MalformedMessageError } from '../../../wire/reader.js';
import { batchBytesCeiling } from '../../config/cross-checks.js';
import { ObjectStoreError } from '../../objects/store.js';
import { nextTurn } from '../../platform/clock.js';
import type { Leader } from '../../replication/leader.js';
import { InterruptedError } from '../../storage/compaction/pass.js';
import { PacedWorkshop, UncompactableError } from '../../storage/compaction/workshop.js';
import { DamageError } from '../../storage/errors.js';
import { BlockCache } from '../../storage/remote/block-cache.js';
import type { Metrics } from '../../telemetry/metrics.js';
import { type Partition, PARTITIONS_PER_TURN } from '../partition.js';
import { notUploaded } from './decisions.js';
import type { RemoteLog } from './remote-log.js';
import type { SegmentOwner } from './segment-catalog.js';
import { CatalogError, Tier, type TierParts } from './tier.js';

const STEPS_AT_ONCE = 4;
/** After a failure a partition sits out a review, then two, and so on up to this many. */
const REVIEWS_SKIPPED_MAX = 8;
const UNCOMPACTABLE_REST_MS = 600_000;

export interface TiersParts extends Omit<TierParts, 'abandon' | 'cache' | 'workshops'> {
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly metrics: Metrics;
  readonly isStopped: () => boolean;
}

interface Tended {
  readonly partition: Partition;
  readonly tier: Tier;
  isQueued: boolean;
  failureCount: number;
  reviewsToSkip: number;
  compactFromMs: number;
}

interface Abandoned {
  readonly owner: SegmentOwner;
  readonly key: string;
  readonly sizeBytes: number;
}

/** Gives the tiered partitions that this node leads their turns, one step each, so that no backlog starves another. */
export class Tiers {
  private readonly tierParts: TierParts;
  private readonly byLeader = new WeakMap<Leader, Tended>();
  private readonly queue = new Set<Tended>();
  private readonly unheard: Abandoned[] = [];
  private workerCount = 0;
  private isCompacting = false;

  constructor(private readonly parts: TiersParts) {
    const { settings, clock, metrics, isStopped } = parts;
    const workshop = (bytesPerSecond: number): PacedWorkshop =>
      new PacedWorkshop(clock, bytesPerSecond, batchBytesCeiling(settings), isStopped);
    const cache = new BlockCache(settings['remote.log.cache.bytes'], clock);
    const workshops = {
      copy: workshop(settings['remote.log.manager.copy.max.bytes.per.second']),
      compaction: workshop(settings['log.cleaner.io.max.bytes.per.second']),
    };
    const abandon: TierParts['abandon'] = (owner, key, sizeBytes) => this.abandon({ owner, key, sizeBytes });
    this.tierParts = { ...parts, abandon, cache, workshops };
    const cacheHelp = 'Memory that blocks and indexes of remote segments take, or will once they arrive.';
    metrics.gauge('quorate_tier_cache_bytes', cacheHelp, [], (emit) => emit(cache.heldBytes));
    const lagHelp = 'Bytes in sealed segments of tiered partitions led here that are not yet in the object store.';
    metrics.gauge('quorate_tier_lag_bytes', lagHelp, ['tenant'], (emit) => {
      for (const [tenant, bytes] of this.lagByTenant()) emit(bytes, tenant);
    });
  }

  remoteOf(partition: Partition, leader: Leader): RemoteLog {
    return this.tendedOf(partition, leader).tier.remote;
  }

  review(): void {
    for (const upload of this.unheard.splice(0)) this.abandon(upload);
    for (const partition of this.parts.partitions.values()) {
      const { leader, config } = partition;
      if (leader === undefined || !(config.isTiered || config.deletesOnDisable)) continue;
      const tended = this.tendedOf(partition, leader);
      if (tended.isQueued || tended.reviewsToSkip-- > 0) continue;
      tended.isQueued = true;
      this.queue.add(tended);
    }
    for (let count = this.queue.size; count > 0 && this.workerCount < STEPS_AT_ONCE; count--)
      this.work().catch((error: unknown) => this.parts.isStopped() || this.parts.fail(error));
  }

  private abandon(upload: Abandoned): void {
    const { owner, ...object } = upload;
    void this.parts.catalog.abandon(owner, object).then((answer) => answer ?? this.unheard.push(upload));
  }

  private tendedOf(partition: Partition, leader: Leader): Tended {
    let tended = this.byLeader.get(leader);
    if (tended === undefined) {
      const tier = new Tier(partition, leader, this.tierParts);
      tended = { partition, tier, isQueued: false, failureCount: 0, reviewsToSkip: 0, compactFromMs: 0 };
      this.byLeader.set(leader, tended);
    }
    return tended;
  }

  private async work(): Promise<void> {
    const { clock, isStopped } = this.parts;
    this.workerCount++;
    for (let count = 1; this.queue.size > 0 && !isStopped(); count++) {
      const tended = this.queue.values().next().value!;
      this.queue.delete(tended);
      tended.isQueued = await this.step(tended);
      if (tended.isQueued) this.queue.add(tended);
      if (tended.isQueued || count % (PARTITIONS_PER_TURN / STEPS_AT_ONCE) === 0) await nextTurn(clock);
    }
    this.workerCount--;
  }

  /** Resolves to whether the partition may have more to do at once. */
  private async step(tended: Tended): Promise<boolean> {
    try {
      const hasWorked = await tended.tier.step((pass) => this.compactAlone(tended, pass));
      tended.failureCount = 0;
      return hasWorked;
    } catch (error) {
      // Each of these has been counted or logged where it arose.
      const isFailure =
        error instanceof ObjectStoreError || error instanceof CatalogError || error instanceof DamageError;
      if (isFailure) tended.reviewsToSkip = Math.min(2 ** tended.failureCount++ - 1, REVIEWS_SKIPPED_MAX);
      else if (!(error instanceof InterruptedError) && !tended.partition.log.deleted) throw error;
      return false;
    }
  }

  /** A pass holds a map of keys, so a node runs one at a time. */
  private async compactAlone(tended: Tended, pass: () => Promise<void>): Promise<boolean> {
    const { clock, logger } = this.parts;
    if (this.isCompacting || clock.monotonicMs() < tended.compactFromMs) return false;
    this.isCompacting = true;
    try {
      await pass();
      return true;
    } catch (error) {
      if (!(error instanceof UncompactableError || error instanceof MalformedMessageError)) throw error;
      const { topic, index } = tended.partition.info;
      logger.error(
        { err: error, tenant: topic.tenant, topic: topic.name, partition: index },
        'cannot compact a partition',
      );
      tended.compactFromMs = clock.monotonicMs() + UNCOMPACTABLE_REST_MS;
      return false;
    } finally {
      this.isCompacting = false;
    }
  }

  private lagByTenant(): Map<string, number> {
    const lags = new Map<string, number>();
    for (const { remote, log, info, config } of this.parts.partitions.values()) {
      if (remote?.manifest === undefined || config.isCopyDisabled) continue;
      const { sealedOffset } = log;
      const waiting = notUploaded(remote.manifest, log).filter(({ endOffset }) => endOffset <= sealedOffset);
      const { tenant } = info.topic;
      lags.set(
        tenant,
        waiting.reduce((sum, { dataBytes }) => sum + dataBytes, lags.get(tenant) ?? 0),
      );
    }
    return lags;
  }
}
