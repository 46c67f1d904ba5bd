import { cleanOffsetAfterCopying, withCleanOffset } from '../storage/compaction/progress.js';
import { commonPosition, comparePositions, containsPosition, type Position } from '../storage/epochs.js';
import type { Log } from '../storage/log.js';
import type { Assignment } from './assignment.js';
import { Leader, type LeaderHost, type LeaderObserver } from './leader.js';
import type { Acknowledgement, AppendHeader, Report, Restart, Sync } from './messages.js';

export interface ReplicaHost extends LeaderHost {
  readonly processId: number;
  isDamaged(log: Log): boolean;
  report(nodeId: number, report: Report): void;
}

export interface ReplicaObserver extends LeaderObserver {
  /** Whether what was waiting will commit is now up to the next leader. */
  deposed(): void;
  /** Whether a fetch waits for the partition. */
  readonly isWatched: boolean;
  /** As a follower, the replica has learnt that more is committed. */
  learntCommit(): void;
  /** As a follower, the replica has learnt that its leader has compacted further. */
  learntCompaction(): void;
}

/** The connection over which a replica is being led. */
export interface Inlet {
  readonly isOpen: boolean;
  /** The replica has something to acknowledge in the next round. */
  wake(replica: Replica): void;
}

/** This node's part in one partition: it keeps its promises, follows, and leads when it is named. */
export class Replica {
  leader: Leader | undefined;
  /** Belongs to the inlet: whether the replica is in its queue. */
  queuedAt: Inlet | undefined;
  private inlet: Inlet | undefined;
  private confirmRound = -1;
  private leaderStartOffset = 0;
  private ownCompactionGoal = 0;
  /** The nodes that are waiting for a report on the promised epoch. */
  private askers: number[] = [];
  /** Since the last acknowledgement, and according to it. */
  private wasRead = false;
  private hasReaders = false;

  constructor(
    readonly log: Log,
    private readonly host: ReplicaHost,
    private readonly observer: ReplicaObserver,
  ) {
    log.onDurable = () => this.becameDurable();
  }

  get promisedEpoch(): number {
    return this.log.state.promisedEpoch;
  }

  /** Whether the leader of the promised epoch is connected. */
  get isLed(): boolean {
    return this.inlet?.isOpen === true;
  }

  /** All copies compact equally far, so that they can repair each other: as far as the leader, or as any copy has. */
  get compactionGoal(): number {
    let offset = this.ownCompactionGoal;
    for (const { cleanOffset } of this.leader?.followers ?? [])
      offset = Math.max(offset, Math.min(cleanOffset, this.log.commitOffset));
    return offset;
  }

  set compactionGoal(offset: number) {
    this.ownCompactionGoal = offset;
  }

  /** A consumer reads from this follower. */
  noteReader(): void {
    this.wasRead = true;
    if (!this.hasReaders) this.inlet?.wake(this);
  }

  assign(assignment: Assignment): void {
    if (!this.honours(assignment.epoch)) return;
    // The process id keeps a leader that restarted, and may have lost what it sent, from resuming its epoch.
    if (assignment.leader?.processId !== this.host.processId) return;
    if (this.leader === undefined) this.lead(assignment);
    else this.leader.reassign(assignment);
  }

  /** Whether a message of this epoch may be acted on. One from a later epoch is a fence. */
  honours(epoch: number): boolean {
    if (epoch <= this.promisedEpoch) return epoch === this.promisedEpoch;
    this.log.promise(epoch);
    this.inlet = undefined;
    this.confirmRound = -1;
    this.ownCompactionGoal = 0;
    this.askers = [];
    this.stepDown();
    return true;
  }

  fence(epoch: number, askerNodeId: number): void {
    if (!this.honours(epoch)) return;
    if (!this.askers.includes(askerNodeId)) this.askers.push(askerNodeId);
    this.reportIfDurable();
  }

  /** Cuts back to what the leader also has, and returns that position. */
  sync({ markers, startOffset }: Sync, inlet: Inlet): Position | undefined {
    const { state } = this.log;
    this.inlet = inlet;
    const common = commonPosition(state.markers, state.endOffset, markers);
    if (common === undefined) return undefined;
    if (comparePositions(common, state.end) < 0) this.log.truncate(common);
    this.followStart(startOffset);
    return common;
  }

  restart({ start, horizonOffset }: Restart): void {
    const { markers, endOffset, compaction } = this.log.state;
    const isOutdated = compaction.cleanOffset < horizonOffset;
    if (isOutdated) this.log.commitOffset = Math.min(this.log.commitOffset, start.offset);
    // A copy that has reached the position has acknowledged what it holds, and must keep it.
    if (isOutdated || !containsPosition(markers, endOffset, { epoch: start.marker.epoch, offset: start.offset }))
      this.log.restartAt(start);
  }

  /** False if the append does not continue this log. Otherwise its batches may be added to the log. */
  beginAppend(header: AppendHeader): boolean {
    const { previous, batchEpoch } = header;
    const { state } = this.log;
    if (previous.epoch !== state.lastEpoch || previous.offset !== state.endOffset) return false;
    if (batchEpoch > previous.epoch) this.log.appendMarker(batchEpoch);
    if (header.cleanOffset > 0 || state.compaction.cleanOffset > 0) this.followCompaction(header);
    return true;
  }

  finishAppend({ commitOffset, startOffset, deletedOffset, confirmRound, batchBytes }: AppendHeader): void {
    const { log } = this;
    const knownOffset = Math.min(commitOffset, log.state.endOffset);
    if (knownOffset > log.commitOffset) {
      log.commitOffset = knownOffset;
      this.observer.learntCommit();
    }
    if (startOffset > this.leaderStartOffset) this.followStart(startOffset);
    log.deleteRecords(deletedOffset);
    // Batches are acknowledged when they become durable. A question is answered at once.
    const isQuestion = batchBytes === 0 || confirmRound > this.confirmRound;
    this.confirmRound = confirmRound;
    if (isQuestion) this.inlet?.wake(this);
  }

  acknowledgement(): Acknowledgement {
    const { logId, replicaId } = this.log.state.identity;
    const hasReaders = (this.hasReaders = this.wasRead || this.observer.isWatched);
    this.wasRead = false;
    const { promisedEpoch: epoch, confirmRound } = this;
    const { durable, durableDeletedOffset: deletedOffset, durableCleanOffset } = this.log;
    return { logId, epoch, replicaId, durable, deletedOffset, confirmRound, hasReaders, durableCleanOffset };
  }

  stepDown(): void {
    const { leader } = this;
    if (leader === undefined) return;
    this.leader = undefined;
    leader.end();
    this.observer.deposed();
  }

  private lead(assignment: Assignment): void {
    const { compaction, endOffset } = this.log.state;
    // An unclean election may pick a copy that was being filled. The offsets that it never got go to new records.
    if (compaction.cleanOffset > endOffset) this.log.noteCompaction(withCleanOffset(compaction, endOffset));
    this.leader = new Leader(this.log, assignment, this.host, this.observer);
  }

  private followCompaction(header: AppendHeader): void {
    const { state } = this.log;
    const before = state.compaction;
    if (header.cleanOffset > this.ownCompactionGoal) this.observer.learntCompaction();
    this.ownCompactionGoal = header.cleanOffset;
    const cleanOffset = cleanOffsetAfterCopying(before, state, header.cleanOffset);
    const horizonOffset = Math.min(Math.max(before.horizonOffset, header.horizonOffset), cleanOffset);
    if (cleanOffset !== before.cleanOffset || horizonOffset !== before.horizonOffset)
      this.log.noteCompaction({ ...withCleanOffset(before, cleanOffset), horizonOffset });
  }

  private followStart(startOffset: number): void {
    this.leaderStartOffset = Math.max(this.leaderStartOffset, startOffset);
    this.log.trim(this.leaderStartOffset);
  }

  private becameDurable(): void {
    this.leader?.becameDurable();
    this.inlet?.wake(this);
    if (this.askers.length > 0) this.reportIfDurable();
    this.log.trim(this.leaderStartOffset);
  }

  private reportIfDurable(): void {
    const { durable, durablePromisedEpoch, state } = this.log;
    if (durablePromisedEpoch < state.promisedEpoch || comparePositions(durable, state.end) < 0) return;
    const { logId, replicaId } = state.identity;
    for (const nodeId of this.askers.splice(0)) {
      this.host.report(nodeId, {
        kind: 'report',
        logId,
        epoch: state.promisedEpoch,
        replicaId,
        position: durable,
        isDamaged: this.host.isDamaged(this.log),
      });
    }
  }
}
