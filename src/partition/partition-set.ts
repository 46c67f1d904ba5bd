import type { Settings } from '../config/settings.js';
import { resolveTopicConfig, type TopicConfig } from '../config/topic-config.js';
import { settingsInForce } from '../control/dynamic-configs.js';
import { isCopy } from '../control/mirror-records.js';
import type { TopicRecord } from '../control/records.js';
import { Signal } from '../control/signal.js';
import type { ClusterView, PartitionInfo, ViewChange } from '../control/view.js';
import type { Clock } from '../platform/clock.js';
import { holdersOf } from '../replication/assignment.js';
import type { ReplicaSet } from '../replication/replica-set.js';
import { type DiskSpace, Watermark } from '../storage/disk-space.js';
import type { Storage } from '../storage/storage.js';
import { InternalLeadership } from './internal-leadership.js';
import type { LeadershipListener } from './leadership.js';
import { Partition, type PartitionHost } from './partition.js';
import type { ProducerState } from './producer-state.js';
import type { Succession } from './tiers/succession.js';

export interface PartitionSetParts {
  readonly view: ClusterView;
  readonly storage: Storage<ProducerState>;
  readonly replicas: ReplicaSet;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly space: Pick<DiskSpace, 'watermark'>;
  readonly mayServe: () => boolean;
  /** By the name of the internal topic. */
  readonly coordinators: ReadonlyMap<string, LeadershipListener>;
}

/** Keeps this node's partitions in step with the cluster's metadata. */
export class PartitionSet implements PartitionHost {
  readonly byLogId = new Map<number, Partition>();
  /** Notified when a partition's record or leadership changes. */
  readonly changes: Signal;
  onCompactionDue: (() => void) | undefined;
  remoteOf: PartitionHost['remoteOf'];
  succession: Succession | undefined;
  private inForce: Settings;
  private configs = new WeakMap<TopicRecord, TopicConfig>();
  /** The internal partitions whose coordinator has been told that it leads. */
  private readonly lent = new Set<Partition>();
  private unsubscribe: (() => void) | undefined;
  private notifying = false;

  constructor(private readonly parts: PartitionSetParts) {
    this.changes = new Signal(parts.clock);
    this.inForce = settingsInForce(parts.view, parts.settings);
  }

  get isDiskFull(): boolean {
    return this.parts.space.watermark === Watermark.NoWrites;
  }

  get lastWriteMs(): number {
    return this.parts.storage.lastWriteMs;
  }

  /** The view must be up to date. */
  start(): void {
    const { view, storage } = this.parts;
    const partitions = [...view.allTopics()].flatMap((topic) => topic.partitions);
    for (const { logId, topic, index, assignment } of partitions) {
      const state = storage.logs.get(logId)?.state;
      if (state === undefined || (state.identity.topicId === topic.topicId && state.promisedEpoch <= assignment.epoch))
        continue;
      throw new Error(
        `the metadata store is behind this node's copy of ${topic.name}-${index}; it has lost data or was restored from a backup`,
      );
    }
    this.unsubscribe = view.subscribe((change) => this.apply(change));
    for (const info of partitions) this.reconcile(info);
  }

  /** Gives up every leadership. */
  close(): void {
    this.unsubscribe?.();
    for (const logId of this.byLogId.keys()) this.drop(logId);
  }

  leadershipChanged(partition: Partition): void {
    const { coordinators } = this.parts;
    const { leader, info } = partition;
    const coordinator = partition.isInternal ? coordinators.get(info.topic.name) : undefined;
    if (coordinator !== undefined && leader !== undefined) {
      this.lent.add(partition);
      coordinator.began(info.index, new InternalLeadership(partition, leader, this.parts));
    } else if (this.lent.delete(partition)) coordinator?.ended(info.index);
    this.notifySoon();
  }

  handoverEnded(): void {
    this.notifySoon();
  }

  private apply({ partitions, removedTopics, configsChanged }: ViewChange): void {
    if (configsChanged) this.reconfigureAll();
    for (const topic of removedTopics) for (const { logId } of topic.partitions) this.drop(logId);
    for (const info of partitions) this.reconcile(info);
    this.notifySoon();
  }

  private reconcile(info: PartitionInfo): void {
    const { storage, replicas } = this.parts;
    const { logId, topic, index, assignment } = info;
    if (!holdersOf(assignment).includes(replicas.nodeId)) {
      // The record says that the partition has moved, which it does only once the new voters have everything.
      const moved = storage.logs.get(logId);
      this.drop(logId);
      if (moved !== undefined) storage.deleteLog(moved);
      return;
    }
    let partition = this.byLogId.get(logId);
    if (partition === undefined) {
      const log = storage.logs.get(logId) ?? storage.createLog({ logId, topicId: topic.topicId, partition: index });
      partition = new Partition(info, log, replicas, this);
      this.byLogId.set(logId, partition);
    }
    partition.configure(this.configOf(topic.record));
    if (this.succession?.holdsBack(partition) !== true) partition.replica.assign(assignment);
  }

  /** Stops serving. The data stays. */
  private drop(logId: number): void {
    this.parts.replicas.remove(logId);
    this.byLogId.delete(logId);
  }

  private reconfigureAll(): void {
    this.inForce = settingsInForce(this.parts.view, this.parts.settings);
    this.configs = new WeakMap();
    for (const partition of this.byLogId.values()) partition.configure(this.configOf(partition.info.topic.record));
  }

  private configOf(record: TopicRecord): TopicConfig {
    let config = this.configs.get(record);
    if (config !== undefined) return config;
    config = resolveTopicConfig(record.config, this.inForce);
    // A copy deletes what its source has deleted, and nothing else.
    if (isCopy(record)) config = { ...config, retentionMs: -1, retentionBytes: -1 };
    this.configs.set(record, config);
    return config;
  }

  /** Thousands of partitions change together, and waiters need to look only once. */
  private notifySoon(): void {
    if (this.notifying) return;
    this.notifying = true;
    this.parts.clock.defer(() => {
      this.notifying = false;
      this.changes.notify();
    });
  }
}
