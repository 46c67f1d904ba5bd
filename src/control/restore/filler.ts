import { type Clock, sleep } from '../../platform/clock.js';
import { clusterIn, type ClusterRecord, keys, METADATA_FORMAT_VERSION } from '../records.js';
import {
  type MetadataStore,
  type StoreChange,
  type StoreEntry,
  type StoreOperation,
  StoreUnavailableError,
  TRANSACTION_OPERATIONS_MAX,
} from '../store/store.js';
import { REPORTS_PREFIX } from './reports.js';
import type { Entry, Snapshot } from './snapshot.js';

/** A record is under 1 MiB, so one more always fits. */
const BATCH_BYTES = 256 * 1024;
const RETRY_AFTER_MS = 200;
const ATTEMPTS_MAX = 4;

/**
 * Replaces a store's content, which takes many transactions. The cluster's record is marked meanwhile, so that no node
 * runs on a part of it, and an attempt that was cut short can simply be made again.
 */
export class StoreFiller {
  readonly entries = new Map<string, StoreEntry>();
  private markRevision = 0;

  constructor(
    private readonly store: MetadataStore,
    private readonly clock: Clock,
  ) {
    const apply = (changes: readonly StoreChange[]): void => {
      for (const { key, value, revision } of changes) {
        if (value === undefined) this.entries.delete(key);
        else this.entries.set(key, { key, value, revision });
      }
    };
    store.watch({
      reset: (entries) => {
        this.entries.clear();
        apply(entries);
      },
      change: apply,
    });
  }

  get cluster(): ClusterRecord | undefined {
    const entry = this.entries.get(keys.cluster);
    return clusterIn(entry === undefined ? [] : [entry]) ?? undefined;
  }

  async sync(): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.store.sync();
      } catch (error) {
        if (!(error instanceof StoreUnavailableError)) throw error;
        if (attempt === ATTEMPTS_MAX) throw new Error(`no answer from etcd: ${error.message}`, { cause: error });
        await sleep(this.clock, RETRY_AFTER_MS);
      }
    }
  }

  snapshot(): Snapshot {
    const { cluster } = this;
    if (cluster === undefined) throw new Error('etcd holds no cluster under this etcd.prefix');
    if (cluster.filling !== undefined) throw new Error(`"quorate cluster ${cluster.filling}" has not finished`);
    const stored = [...this.entries.values()];
    // Not etcd's own revision, which other users' keys move too.
    const revision = stored.reduce((newest, entry) => Math.max(newest, entry.revision), 0);
    return { clusterId: cluster.clusterId, revision, entries: stored.map(({ key, value }) => [key, value]) };
  }

  /**
   * Sets the mark, if the cluster's record is still the one that the caller has seen. An earlier filler then fails.
   * The reports to that one go, because their nodes may have run on another etcd since.
   */
  async begin(clusterId: string, filling: NonNullable<ClusterRecord['filling']>): Promise<void> {
    const record: ClusterRecord = { ...this.cluster, formatVersion: METADATA_FORMAT_VERSION, clusterId, filling };
    this.markRevision = this.entries.get(keys.cluster)?.revision ?? 0;
    this.markRevision = await this.mark(record);
    await this.sync();
  }

  /** `entries` leaves out the cluster's own record. */
  async fill(entries: readonly Entry[], onProgress: (done: number, total: number) => void): Promise<void> {
    await this.sync();
    const kept = new Set([keys.cluster, ...entries.map(([key]) => key)]);
    const surplus = [...this.entries.keys()].filter((key) => !kept.has(key) && !key.startsWith(REPORTS_PREFIX));
    const operations: StoreOperation[] = [
      ...surplus.map((key) => ({ delete: key })),
      ...entries.map(([put, value]) => ({ put, value })),
    ];
    let batch: StoreOperation[] = [];
    let sizeBytes = 0;
    for (const [at, operation] of operations.entries()) {
      batch.push(operation);
      sizeBytes += 'put' in operation ? Buffer.byteLength(operation.put + operation.value) : 0;
      if (batch.length < TRANSACTION_OPERATIONS_MAX && sizeBytes < BATCH_BYTES && at < operations.length - 1) continue;
      await this.write(batch);
      [batch, sizeBytes] = [[], 0];
      onProgress(at + 1, operations.length);
    }
  }

  async finish(clusterId: string, revisionBase: number): Promise<void> {
    await this.mark({ formatVersion: METADATA_FORMAT_VERSION, clusterId, revisionBase });
  }

  private mark(record: ClusterRecord): Promise<number> {
    return this.write([{ put: keys.cluster, value: JSON.stringify(record) }, { deletePrefix: REPORTS_PREFIX }]);
  }

  private async write(apply: readonly StoreOperation[]): Promise<number> {
    const expect = [{ key: keys.cluster, revision: this.markRevision }];
    const revision = await this.store.transact({ expect, apply }).catch((error: unknown) => {
      if (!(error instanceof StoreUnavailableError)) throw error;
      throw new Error(`etcd did not confirm a write (${error.message}); run the command again`, { cause: error });
    });
    if (revision === undefined) throw new Error("another command or a node has changed the cluster's record in etcd");
    return revision;
  }
}
