import type { Settings } from '../../config/settings.js';
import type { ObjectMetrics } from '../../objects/object-metrics.js';
import { objectKey, type ObjectStore, ObjectStoreError } from '../../objects/store.js';
import { bufferPool } from '../../platform/buffer-pool.js';
import type { Clock } from '../../platform/clock.js';
import type { Random } from '../../platform/random.js';
import type { Leader } from '../../replication/leader.js';
import { InterruptedError } from '../../storage/compaction/pass.js';
import { UNCOMPACTED, withMilestone } from '../../storage/compaction/progress.js';
import type { PacedWorkshop } from '../../storage/compaction/workshop.js';
import type { StorageLimits } from '../../storage/limits.js';
import type { BlockCache } from '../../storage/remote/block-cache.js';
import { type Draft, RemotePass } from '../../storage/remote/remote-pass.js';
import { encodeIndex, type RemoteSegment, SegmentPlan } from '../../storage/remote/remote-segment.js';
import { type SegmentStore, storeSegment } from '../../storage/remote/transfers.js';
import { segmentMsFor } from '../../storage/retention.js';
import type { Logger } from '../../telemetry/logger.js';
import { abortedBetween } from '../aborted-reads.js';
import type { Partition } from '../partition.js';
import { trimDeleted } from '../retention-sweep.js';
import { cutAt, firstDisagreeing, horizonOf, type LocalFacts, type Manifest, nextStep, revised } from './decisions.js';
import { RemoteLog } from './remote-log.js';
import {
  type Lease,
  readSegmentList,
  type Revision,
  type SegmentCatalog,
  type SegmentOwner,
  SEGMENTS_AT_ONCE,
} from './segment-catalog.js';

const SLICE_BYTES = 1024 * 1024;
/** Fetches ask for the catalog again and again while it is away. */
const REOPEN_MS = 250;

export interface TierParts {
  readonly clusterId: string;
  readonly store: ObjectStore;
  readonly catalog: SegmentCatalog;
  /** Has an upload that failed deleted, however long the catalog takes to hear of it. */
  readonly abandon: (owner: SegmentOwner, key: string, sizeBytes: number) => void;
  readonly cache: BlockCache;
  readonly objectMetrics: ObjectMetrics;
  /** One paces uploads, and the other compaction. */
  readonly workshops: Readonly<Record<'copy' | 'compaction', PacedWorkshop>>;
  readonly storageLimits: Pick<StorageLimits, 'remoteBlockBytes'>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly fail: (error: unknown) => void;
}

/** The catalog gave no answer, or has been opened by someone else. */
export class CatalogError extends Error {}

/**
 * Moves one partition between its tiers for one epoch, a step at a time: expiry, local deletion, upload, compaction.
 * It acts only on a manifest that the catalog has committed, and reads that again after any doubt.
 */
export class Tier {
  readonly remote: RemoteLog;
  private readonly owner: SegmentOwner;
  private readonly source: SegmentStore;
  private lease: Lease | undefined;
  private opening: Promise<void> | undefined;
  private openedMs = -Infinity;
  private doubtsStore = false;

  constructor(
    private readonly partition: Partition,
    private readonly leader: Leader,
    private readonly parts: TierParts,
  ) {
    const { store, cache, objectMetrics } = parts;
    const { tenant, topicId } = partition.info.topic;
    this.owner = { tenant, topicId, partition: partition.info.index };
    this.source = {
      store,
      tenant,
      readBytes: objectMetrics.readBytes.cell(tenant, 'segment'),
      readFailed: (key, error) => objectMetrics.failed('read', tenant, key, error),
    };
    this.remote = new RemoteLog(partition, this.source, cache, () => this.open());
  }

  /**
   * Resolves to whether there was anything to do. `alone` runs a pass of compaction, unless the node has one under
   * way. Rejects with what held the step up.
   */
  async step(alone: (pass: () => Promise<void>) => Promise<boolean>): Promise<boolean> {
    const { partition, parts } = this;
    if (!partition.config.isTiered && !(partition.config.deletesOnDisable && parts.catalog.exists())) return false;
    if (this.lease === undefined) await this.open();
    this.check();
    if (this.lease === undefined) throw new CatalogError('the catalog of objects cannot be read');
    const { config } = partition;
    if (!config.isTiered) return config.deletesOnDisable && this.cut(0);
    const step = nextStep(this.manifest, this.local, config, parts.clock.wallMs());
    if (step === undefined) return false;
    // Planning an upload reads a whole segment from disk, which an outage should not cause again and again.
    if (this.doubtsStore) await this.reachStore();
    if (step.kind === 'expire') await this.expire(step.offset);
    else if (step.kind === 'trim') await this.trim(step.offset);
    else if (step.kind === 'upload') await this.upload(step.fromOffset, step.toOffset);
    else if (step.kind === 'compact') return alone(() => this.compact(step.fromOffset, step.toOffset));
    return true;
  }

  private get manifest(): Manifest {
    return this.remote.manifest!;
  }

  private get local(): LocalFacts {
    const { log, decidedOffset } = this.partition;
    const { state, commitOffset, sealedOffset, roll } = log;
    return { state, commitOffset, decidedOffset, sealedOffset, segmentBytes: roll.segmentBytes };
  }

  private check(): void {
    if (this.partition.leader !== this.leader) throw new InterruptedError();
  }

  private open(): Promise<void> {
    const { clock, fail } = this.parts;
    if (this.opening !== undefined) return this.opening;
    if (clock.monotonicMs() - this.openedMs < REOPEN_MS) return Promise.resolve();
    return (this.opening = this.readCatalog()
      .catch((error: unknown) => {
        if (!(error instanceof CatalogError || error instanceof InterruptedError)) fail(error);
      })
      .finally(() => {
        this.opening = undefined;
        this.openedMs = clock.monotonicMs();
        this.partition.tellWatchers();
      }));
  }

  private async readCatalog(): Promise<void> {
    const { owner, remote } = this;
    const { catalog, logger } = this.parts;
    // This node has seen all the metadata that earlier leaders saw, so without a catalog they uploaded nothing.
    if (!catalog.exists()) remote.manifest = { segments: [], compaction: UNCOMPACTED };
    const list = await readSegmentList(catalog, owner, this.leader.epoch);
    this.check();
    if (list === undefined) return;
    const { lease, segments, compaction } = list;
    let manifest: Manifest = { segments, compaction };
    const stray = firstDisagreeing(manifest, this.local);
    if (stray !== undefined) {
      const offset = Math.max(stray.baseOffset, this.partition.log.state.startOffset);
      for (let cut; (cut = cutAt(manifest, offset)) !== undefined; manifest = revised(manifest, cut)) {
        const { doom: keys = [], ...rest } = cut;
        logger.warn(
          { ...owner, offset, keys },
          'the log has lost records that are in the object store, and sets them aside',
        );
        if (!(await catalog.revise(owner, { lease, revision: { ...rest, setAside: keys } }))) return;
      }
    }
    remote.manifest = manifest;
    this.lease = lease;
  }

  /** Without an answer the change may yet take effect, so the lease is given up. The next opening settles it. */
  private async ask(call: (lease: Lease) => Promise<boolean | undefined>): Promise<void> {
    if (this.lease !== undefined && (await call(this.lease))) return;
    this.lease = undefined;
    throw new CatalogError('the catalog of objects did not take a change');
  }

  private async revise(revision: Revision): Promise<void> {
    await this.ask((lease) => this.parts.catalog.revise(this.owner, { lease, revision }));
    this.remote.manifest = revised(this.manifest, revision);
  }

  private async cut(offset: number): Promise<boolean> {
    const revision = cutAt(this.manifest, offset);
    if (revision !== undefined) await this.revise(revision);
    return revision !== undefined;
  }

  /** A majority hides the records first, so that no later leader offers what has been doomed. */
  private async expire(offset: number): Promise<void> {
    const { partition } = this;
    if (offset > partition.log.state.firstOffset) await this.reachStore();
    this.check();
    if (!(await this.leader.deleteBefore(offset))) throw new InterruptedError();
    trimDeleted(partition);
    const expired = this.manifest.segments.slice(0, SEGMENTS_AT_ONCE).filter(({ endOffset }) => endOffset <= offset);
    if (expired.length > 0) await this.revise({ doom: expired.map(({ key }) => key) });
  }

  /** The upload may lie days back, so the store is asked again. What it has lost is uploaded once more. */
  private async trim(offset: number): Promise<void> {
    const { state } = this.partition.log;
    for (const { key, baseOffset, endOffset, sizeBytes } of this.manifest.segments) {
      if (endOffset <= state.startOffset || baseOffset >= offset) continue;
      if ((await this.lookUp(key)) === sizeBytes) continue;
      this.source.readFailed(key, new ObjectStoreError('missing', `the object ${key} is gone, or has changed`));
      const cutOffset = Math.max(baseOffset, state.startOffset);
      while (await this.cut(cutOffset));
      return;
    }
    this.check();
    this.leader.trim(offset);
  }

  private async upload(fromOffset: number, toOffset: number): Promise<void> {
    const { log } = this.partition;
    const plan = new SegmentPlan(this.parts.storageLimits.remoteBlockBytes);
    const { writtenMs } = log.state.segmentHolding(toOffset - 1) ?? { writtenMs: this.parts.clock.wallMs() };
    for await (const batches of this.localBatches(fromOffset, toOffset, 'lent')) {
      plan.add(batches);
      if (plan.isFull) break;
    }
    const aborted = await abortedBetween(log, plan.baseOffset, plan.endOffset);
    const batches = (): AsyncIterable<Buffer> => this.localBatches(fromOffset, plan.endOffset, 'kept');
    await this.publish([], { plan, batches, aborted, writtenMs });
  }

  private async *localBatches(from: number, to: number, memory: 'lent' | 'kept'): AsyncGenerator<Buffer> {
    const { log } = this.partition;
    for (let offset = from; offset < to;) {
      this.check();
      if (offset < log.state.startOffset) throw new InterruptedError();
      const { chunks, sizeBytes, endOffset, pooled } = await log.read(offset, to, SLICE_BYTES);
      yield* chunks;
      if (memory === 'lent' && pooled !== undefined) bufferPool.give(pooled);
      offset = endOffset;
      await (memory === 'lent' ? this.parts.workshops.copy.pause() : this.parts.workshops.copy.transferred(sizeBytes));
    }
  }

  private async compact(fromOffset: number, toOffset: number): Promise<void> {
    const { partition, source } = this;
    const { settings, clock, random, workshops, storageLimits } = this.parts;
    const { config, log } = partition;
    const horizonOffset = horizonOf(this.manifest, log.commitOffset, config, clock.wallMs());
    const pass = new RemotePass({
      source,
      workshop: workshops.compaction,
      blockBytes: storageLimits.remoteBlockBytes,
      mapBytesMax: settings['log.cleaner.dedupe.buffer.size'],
      seed: random.bytes(4).readInt32BE(),
      mergeBytesMax: log.roll.segmentBytes,
      mergeMsMax: segmentMsFor(config),
      check: () => this.check(),
      replace: (old, draft) => this.publish(old, draft),
    });
    const reached = await pass.run(this.manifest.segments, fromOffset, toOffset, horizonOffset);
    const { compaction } = this.manifest;
    const progress = { ...compaction, ...reached, horizonOffset: Math.max(horizonOffset, 0) };
    const hasAdvanced = reached.cleanOffset > compaction.cleanOffset;
    await this.revise({
      compaction: hasAdvanced ? withMilestone(progress, clock.wallMs(), config.deleteRetentionMs) : progress,
    });
  }

  /** Records the intention, uploads, reads back, and only then lists the segment, in place of `old`. */
  private async publish(old: readonly RemoteSegment[], { plan, batches, aborted, ...times }: Draft): Promise<void> {
    const { owner } = this;
    const { catalog, clusterId, random, objectMetrics } = this.parts;
    const { baseOffset, endOffset, dataBytes, maxTimestamp, epochs, markerCount, blocks } = plan;
    const index = encodeIndex({ blocks, aborted });
    const key = objectKey(clusterId, owner.topicId, owner.partition, 'segment', random);
    const sizeBytes = dataBytes + index.length;
    const notes = {
      ...times,
      ...(aborted.some(({ markerOffset }) => markerOffset >= endOffset) && { endsInAbort: true }),
    };
    const segment = { key, baseOffset, endOffset, dataBytes, sizeBytes, maxTimestamp, epochs, markerCount, ...notes };
    await this.ask((lease) => catalog.intend(owner, { lease, key, sizeBytes }));
    try {
      await storeSegment(this.source, segment, plan, this.confirming(batches()), index);
      objectMetrics.writtenBytes.cell(owner.tenant, 'segment').value += sizeBytes;
      await this.revise({ put: segment, doom: old.map((each) => each.key) });
    } catch (error) {
      if (error instanceof ObjectStoreError) {
        this.doubtsStore = true;
        objectMetrics.failed('write', owner.tenant, key, error);
      }
      // The collector may have been and gone while this node was stalled. A segment that did get listed is left alone.
      this.parts.abandon(owner, key, sizeBytes);
      throw error;
    }
  }

  /** A leader that stalled until its upload had been doomed and collected must not complete it. */
  private async *confirming(batches: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    yield* batches;
    if (!(await this.leader.confirm())) throw new InterruptedError();
  }

  /** Asks for an object that never exists, which only the cluster's own store may call absent. */
  private async reachStore(): Promise<void> {
    await this.lookUp(`${this.parts.clusterId}/probe`);
    this.doubtsStore = false;
  }

  private async lookUp(key: string): Promise<number | undefined> {
    try {
      return (await this.parts.store.stat(key))?.sizeBytes;
    } catch (error) {
      if (error instanceof ObjectStoreError) this.source.readFailed(key, error);
      throw error;
    }
  }
}
