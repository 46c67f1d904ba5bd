import { markerAfter, type Position } from '../storage/epochs.js';
import type { Log } from '../storage/log.js';
import type { Slice } from '../storage/tail.js';
import type { Acknowledgement, Append, LeaderMessage, Synced } from './messages.js';
import type { Progress } from './progress.js';

/** What a follower needs of the leader that it belongs to. */
export interface Lead {
  readonly log: Log;
  readonly epoch: number;
  readonly confirmRound: number;
  /** Whether records are sent even to a full disk: coordinators need theirs, and a new leader must commit its marker. */
  readonly isUrgent: boolean;
  isVoter(progress: Progress): boolean;
  /** A follower's progress has changed. */
  progressed(): void;
  caughtUpChanged(): void;
  spreadDeletion(offset: number): void;
  /** There may be something to review. */
  stir(): void;
}

/** The way to one other node. */
export interface Outlet {
  readonly nodeId: number;
  readonly connected: boolean;
  /** The node is not reading what it has been sent. */
  readonly isCongested: boolean;
  /** The node's disk is full. */
  readonly isFull: boolean;
  attach(follower: Follower): void;
  detach(follower: Follower): void;
  post(message: LeaderMessage): void;
  /** The follower has something to send in the next round. */
  wake(follower: Follower): void;
}

/** The next stretch of the log that a follower lacks. It lies within one epoch, and may be only that epoch's marker. */
export interface Stretch {
  readonly previous: Position;
  readonly batchEpoch: number;
  readonly endOffset: number;
  readonly cleanOffset: number;
}

/** A leader's side of one follower. */
export class Follower implements Progress {
  readonly nodeId: number;
  replicaId: number | undefined;
  matchedOffset = -1;
  confirmedRound = -1;
  deletedOffset = 0;
  connected = false;
  caughtUp = false;
  /** How far the copy is durably compacted. */
  cleanOffset = 0;
  /** The end of what has been sent. Undefined until the follower has said what it has. */
  next: Position | undefined;
  /** Belongs to the outlet: whether the follower is in its queue, or has a read from disk under way. */
  queued = false;
  /** The end of the log when this copy was first heard from. */
  private joinOffset = 0;
  /** The leader's clean offset at that time. A horizon that was set without this copy lies no further. */
  private joinCleanOffset = 0;
  /** The copy has been away for so long that tombstones which it needs may be gone. */
  private isOutdated = false;
  private goalOffset = 0;
  private behindMs = 0;
  private hasReaders = false;
  private sentCommitOffset = -1;

  constructor(
    readonly lead: Lead,
    readonly outlet: Outlet,
  ) {
    this.nodeId = outlet.nodeId;
    // Until it shows otherwise, so that a new leader does not report every follower as lagging.
    this.caughtUp = outlet.connected;
    outlet.attach(this);
  }

  get hasRoom(): boolean {
    return !this.outlet.isFull || this.lead.isUrgent;
  }

  /** Whether time alone can change nothing about it. */
  get isAtRest(): boolean {
    return (
      !this.connected ||
      (this.next !== undefined && this.caughtUp && this.matchedOffset === this.lead.log.state.endOffset)
    );
  }

  /** Only a new copy's history is paced. What arrives meanwhile is not, so it catches up at any produce rate. */
  get isPaced(): boolean {
    return this.next !== undefined && this.next.offset < this.joinOffset && !this.lead.isVoter(this);
  }

  /** Forgets what was sent. With a connection, asks where the follower stands. */
  resync(): void {
    const { log, epoch } = this.lead;
    const { identity, markers, startOffset } = log.state;
    this.next = undefined;
    this.connected = this.outlet.connected;
    this.lead.stir();
    if (this.connected)
      this.outlet.post({ kind: 'sync', logId: identity.logId, epoch, markers: [...markers], startOffset });
    else this.setCaughtUp(false);
  }

  synced({ replicaId, position, cleanOffset }: Synced): void {
    if (this.next !== undefined) return;
    const { compaction } = this.lead.log.state;
    if (replicaId !== this.replicaId) {
      this.matchedOffset = this.confirmedRound = -1;
      this.deletedOffset = 0;
      this.joinOffset = this.lead.log.state.endOffset;
      this.joinCleanOffset = compaction.cleanOffset;
      this.cleanOffset = 0;
      this.lead.caughtUpChanged();
    }
    this.replicaId = replicaId;
    this.isOutdated = cleanOffset < compaction.horizonOffset && !this.lead.isVoter(this);
    this.next = position === null || this.isOutdated ? { epoch: -1, offset: -1 } : position;
    if (this.next.offset < this.lead.log.commitOffset || !this.isCleanEnough) this.setCaughtUp(false);
    this.wake();
  }

  /** It is asked again at the next review, which keeps a follower that cannot take anything from being flooded. */
  rejected(): void {
    this.lead.stir();
    this.next = undefined;
  }

  acknowledged({
    replicaId,
    durable,
    deletedOffset,
    confirmRound,
    hasReaders,
    durableCleanOffset,
  }: Acknowledgement): void {
    if (replicaId !== this.replicaId) return;
    this.confirmedRound = Math.max(this.confirmedRound, confirmRound);
    // Only a position in this epoch is known to match the leader's log.
    if (durable.epoch === this.lead.epoch) this.matchedOffset = Math.max(this.matchedOffset, durable.offset);
    this.cleanOffset = durableCleanOffset;
    if (!this.caughtUp && this.matchedOffset >= this.lead.log.commitOffset && this.isCleanEnough)
      this.setCaughtUp(true);
    this.hasReaders = hasReaders;
    this.deletedOffset = deletedOffset;
    // An earlier leader may have acknowledged a deletion that never reached this one.
    if (deletedOffset > this.lead.log.state.deletedOffset) this.lead.spreadDeletion(deletedOffset);
    this.lead.progressed();
    this.tellCommit();
  }

  tellCommit(): void {
    const { commitOffset, state } = this.lead.log;
    // Any other follower learns of it with the next append. A copy compacts only what it knows to be committed.
    const isWaiting = this.hasReaders || this.cleanOffset < state.compaction.cleanOffset;
    if (isWaiting && this.sentCommitOffset < commitOffset) this.wake();
  }

  wake(): void {
    if (!this.queued && this.next !== undefined) this.outlet.wake(this);
  }

  /** A follower keeps up for as long as it reaches what was the end of the log at most `lagMsMax` ago. */
  review(elapsedMs: number, lagMsMax: number): void {
    if (this.next === undefined && this.connected && !this.outlet.isCongested) this.resync();
    if (this.matchedOffset >= this.goalOffset) {
      this.goalOffset = this.lead.log.state.endOffset;
      this.behindMs = 0;
    } else if ((this.behindMs += elapsedMs) > lagMsMax) this.setCaughtUp(false);
  }

  nextStretch(): Stretch | undefined {
    if (this.next === undefined) return undefined;
    const { log, epoch } = this.lead;
    const { markers, startOffset, endOffset, identity, compaction } = log.state;
    if (this.next.offset < startOffset) {
      const start = log.describeStart();
      const horizonOffset = this.isOutdated ? compaction.horizonOffset : 0;
      this.outlet.post({ kind: 'restart', logId: identity.logId, epoch, start, horizonOffset });
      this.next = { epoch: start.marker.epoch, offset: start.offset };
    }
    const previous = this.next;
    const marker = markerAfter(markers, previous.epoch);
    const batchEpoch = marker?.offset === previous.offset ? marker.epoch : previous.epoch;
    const epochEnd = markerAfter(markers, batchEpoch)?.offset ?? endOffset;
    return {
      previous,
      batchEpoch,
      endOffset: this.hasRoom ? epochEnd : previous.offset,
      cleanOffset: compaction.cleanOffset,
    };
  }

  /** Counts the start of a stretch as sent, and queues up again if there is more. */
  take({ previous, batchEpoch, cleanOffset }: Stretch, batches: Slice | undefined): Append {
    const { log, epoch, confirmRound } = this.lead;
    const { identity, startOffset, endOffset, compaction } = log.state;
    this.next = { epoch: batchEpoch, offset: batches?.endOffset ?? previous.offset };
    this.sentCommitOffset = log.commitOffset;
    const hasMore = batchEpoch < epoch || this.next.offset < endOffset;
    if ((hasMore && (this.hasRoom || batchEpoch > previous.epoch)) || cleanOffset < compaction.cleanOffset) this.wake();
    return {
      logId: identity.logId,
      epoch,
      previous,
      batchEpoch,
      commitOffset: log.commitOffset,
      startOffset,
      deletedOffset: log.state.deletedOffset,
      confirmRound,
      batchBytes: batches?.sizeBytes ?? 0,
      cleanOffset,
      horizonOffset: compaction.horizonOffset,
      batches,
    };
  }

  /** A copy must not become a voter while a later leader could still find it outdated. */
  private get isCleanEnough(): boolean {
    return this.cleanOffset >= this.joinCleanOffset || this.lead.isVoter(this);
  }

  private setCaughtUp(caughtUp: boolean): void {
    if (caughtUp === this.caughtUp) return;
    this.caughtUp = caughtUp;
    this.behindMs = 0;
    this.lead.caughtUpChanged();
  }
}
