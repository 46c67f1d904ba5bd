import { ErrorCode } from '../../wire/errors.js';
import type { TopicConfig } from '../config/topic-config.js';
import type { PartitionInfo } from '../control/view.js';
import type { Leader } from '../replication/leader.js';
import type { Replica, ReplicaObserver } from '../replication/replica.js';
import type { ReplicaSet } from '../replication/replica-set.js';
import type { Authors } from '../storage/compaction/survey.js';
import type { Log } from '../storage/log.js';
import { rollPolicyFor } from '../storage/retention.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { abortedBetween } from './aborted-reads.js';
import type { ProducerState } from './producer-state.js';
import type { RemoteLog } from './tiers/remote-log.js';

/** New appends are refused while this many wait for a quorum that answers heartbeats but does not write. */
const WAITERS_MAX = 100_000;

/** How many a sweep looks at in one turn of the event loop. */
export const PARTITIONS_PER_TURN = 256;

export interface CommitWaiter {
  readonly endOffset: number;
  /** Set if this node's disk gets that far while the waiter waits: when it did. */
  durableMs?: number;
  /** Anything but success means that the outcome is unknown. */
  settle(errorCode: ErrorCode): void;
}

export interface PartitionWatcher {
  /** More has been committed, or the partition can no longer be read here. */
  changed(partition: Partition): void;
}

export interface PartitionHost {
  readonly isDiskFull: boolean;
  readonly lastWriteMs: number;
  leadershipChanged(partition: Partition): void;
  handoverEnded(): void;
  /** A partition may need a pass now, which the cleaner would otherwise find only after its back-off. */
  onCompactionDue: (() => void) | undefined;
  /** Unset on a node without an object store. */
  remoteOf: ((partition: Partition, leader: Leader) => RemoteLog) | undefined;
}

/** A replicated log as clients see it: written only through an established leader, and read only as far as it is committed. */
export class Partition implements ReplicaObserver {
  readonly replica: Replica;
  config!: TopicConfig;
  /** Set while this node may serve the partition. */
  leader: Leader | undefined;
  /** Appends wait while this is set, so that a planned change of leader leaves nothing uncommitted. */
  isHandingOver = false;
  /** An estimate that grows with every commit, so that a waiting fetch can tell how much is new. */
  committedBytes = 0;
  /** As leader. */
  appendedBytes = 0;
  readonly watchers = new Set<PartitionWatcher>();
  private waiters: CommitWaiter[] = [];
  /** How many of the first waiters have their `durableMs`. */
  private durableCount = 0;
  private announcedOffset = 0;
  private uncommittedBytes = 0;

  constructor(
    readonly info: PartitionInfo,
    readonly log: Log<ProducerState>,
    replicas: ReplicaSet,
    private readonly host: PartitionHost,
  ) {
    this.producers.source = log.state;
    this.replica = replicas.add(log, this);
  }

  get producers(): ProducerState {
    return this.log.state.derived;
  }

  /** Only the leader of a tiered partition has one. */
  get remote(): RemoteLog | undefined {
    return this.config.isTiered && this.leader !== undefined ? this.host.remoteOf?.(this, this.leader) : undefined;
  }

  /**
   * The first offset that clients may read, in either tier. Remote records expire by a deletion, of which every copy
   * learns, so one that has not read the catalog can only give too low an offset.
   */
  get firstOffset(): number {
    const { state } = this.log;
    if (!this.config.isTiered) return state.firstOffset;
    return Math.max(state.deletedOffset, Math.min(state.startOffset, this.remote?.startOffset ?? 0));
  }

  /** The last stable offset: below it everything is committed, and every transaction is decided. */
  get stableOffset(): number {
    // As in Kafka, it is never below the first offset, where a consumer that resets to it would be out of range.
    return Math.min(Math.max(this.decidedOffset, this.log.state.firstOffset), this.log.commitOffset);
  }

  /** The same, but an open transaction holds it back even if a client has deleted its first records. */
  get decidedOffset(): number {
    const { commitOffset, state } = this.log;
    const { transactions } = state.derived;
    if (transactions === undefined) return commitOffset;
    return Math.min(Math.max(transactions.stableOffset(commitOffset), state.startOffset), commitOffset);
  }

  get authors(): Authors {
    const { producers, log } = this;
    return {
      abortedBetween: (from, to) => abortedBetween(log, from, to),
      neededFrom: (producerId) => producers.recentFrom(producerId, log.commitOffset),
      lastSerialOf: (producerId) => producers.transactions?.lastMarkerOf(producerId).serial ?? -1,
    };
  }

  /** Copies finish what their leader began, even if the policy has changed since. */
  get mayNeedCompaction(): boolean {
    return this.config.isCompacted || this.log.state.compaction.cleanOffset > 0 || this.replica.compactionGoal > 0;
  }

  get isInternal(): boolean {
    return this.info.topic.tenant === SYSTEM_TENANT;
  }

  /** A leader that cannot hear a majority may have been replaced, and must send consumers away. */
  get isReadable(): boolean {
    return this.leader?.hasQuorum === true;
  }

  /** Whether the leader can expect an append to be acknowledged. */
  get isWritable(): boolean {
    const { leader, config } = this;
    if (leader === undefined || !leader.hasQuorumWithRoom || this.waiters.length >= WAITERS_MAX) return false;
    return config.minInsyncReplicas <= 2 || leader.inSyncCount >= this.copiesMin;
  }

  /** Whether writes are refused for lack of space, here or on too many of the followers. */
  get isOutOfSpace(): boolean {
    return (
      this.host.isDiskFull || (this.leader !== undefined && !this.leader.hasQuorumWithRoom && this.leader.hasQuorum)
    );
  }

  get isWatched(): boolean {
    return this.watchers.size > 0;
  }

  configure(config: TopicConfig): void {
    if (config !== this.config && config.isCompacted) this.host.onCompactionDue?.();
    this.config = config;
    this.log.roll = rollPolicyFor({ ...config, ...config.localRetention });
  }

  /** Returns the batch's base offset. */
  append(batch: Buffer): number {
    this.uncommittedBytes += batch.length;
    this.appendedBytes += batch.length;
    return this.leader!.append(batch);
  }

  /** Settles the waiter once enough copies hold the log up to its offset, which may be at once. */
  awaitCommit(waiter: CommitWaiter): void {
    const isSettled = waiter.endOffset <= this.log.commitOffset && waiter.endOffset <= this.acknowledgedOffset;
    if (isSettled) waiter.settle(ErrorCode.None);
    else this.waiters.push(waiter);
  }

  /** Those who wait are told when the copies that they depend on are out of reach. */
  review(): void {
    if (this.waiters.length > 0 && this.waiters.length < WAITERS_MAX && !this.isWritable) this.failWaiters();
    if (this.isWatched && !this.isReadable) this.tellWatchers();
  }

  endHandover(): void {
    this.isHandingOver = false;
    this.host.handoverEnded();
  }

  established(leader: Leader): void {
    this.leader = leader;
    this.announcedOffset = this.log.commitOffset;
    this.host.leadershipChanged(this);
  }

  advanced(): void {
    const { waiters, log } = this;
    if (waiters.length > 0) {
      while (this.durableCount < waiters.length && waiters[this.durableCount]!.endOffset <= log.durable.offset)
        waiters[this.durableCount++]!.durableMs = this.host.lastWriteMs;
      const offset = this.acknowledgedOffset;
      let count = 0;
      while (count < waiters.length && waiters[count]!.endOffset <= offset) count++;
      if (count > 0) {
        this.waiters = count === waiters.length ? [] : waiters.slice(count);
        this.durableCount = Math.max(0, this.durableCount - count);
        for (let index = 0; index < count; index++) waiters[index]!.settle(ErrorCode.None);
      }
    }
    if (log.commitOffset === this.announcedOffset) return;
    const share = (log.commitOffset - this.announcedOffset) / (log.state.endOffset - this.announcedOffset);
    const bytes = Math.ceil(this.uncommittedBytes * share);
    this.uncommittedBytes -= bytes;
    this.committedBytes += bytes;
    this.announcedOffset = log.commitOffset;
    this.tellWatchers();
  }

  learntCommit(): void {
    if (this.isWatched) this.tellWatchers();
  }

  learntCompaction(): void {
    this.host.onCompactionDue?.();
  }

  deposed(): void {
    this.leader = undefined;
    this.failWaiters();
    this.tellWatchers();
    this.host.leadershipChanged(this);
  }

  tellWatchers(): void {
    for (const watcher of this.watchers) watcher.changed(this);
  }

  /** As in Kafka, `min.insync.replicas` asks for no more copies than there are. */
  private get copiesMin(): number {
    return Math.min(this.config.minInsyncReplicas, this.info.assignment.voters.length);
  }

  private get acknowledgedOffset(): number {
    const { copiesMin } = this;
    return copiesMin <= 2 ? this.log.commitOffset : this.leader!.offsetHeldBy(copiesMin);
  }

  private failWaiters(): void {
    this.durableCount = 0;
    for (const waiter of this.waiters.splice(0)) waiter.settle(ErrorCode.NotEnoughReplicasAfterAppend);
  }
}
