import { stampBatch } from '../../wire/batch.js';
import type { Log } from '../storage/log.js';
import { type Assignment, holdersOf, voterSets } from './assignment.js';
import { Follower, type Lead, type Outlet } from './follower.js';
import {
  confirmedRoundOf,
  deletedOffsetOf,
  isInSync,
  matchedOffsetOf,
  type Progress,
  quorumValue,
  reachabilityOf,
  type Seat,
  writabilityOf,
} from './progress.js';

export interface LeaderHost {
  readonly nodeId: number;
  /** The leaders that the next review looks at. */
  readonly restless: Set<Leader>;
  outletTo(nodeId: number): Outlet;
  caughtUpChanged(): void;
}

export interface LeaderObserver {
  /** Coordinators keep their state in it, so it is written even when disks are full. */
  readonly isInternal: boolean;
  /** The epoch's marker has committed, and with it everything before. */
  established(leader: Leader): void;
  /** More copies hold more of the log. */
  advanced(): void;
}

/** Leads one partition for one epoch. */
export class Leader implements Lead {
  readonly epoch: number;
  followers: Follower[] = [];
  /** Until the marker commits, the commit offset may be behind what an earlier leader acknowledged. */
  isEstablished = false;
  confirmRound = 0;
  readonly self: Progress;
  private seats: Seat[][] = [];
  private confirmations: { readonly round: number; readonly resolve: (confirmed: boolean) => void }[] = [];
  private deletions: { readonly offset: number; readonly resolve: (isDurable: boolean) => void }[] = [];
  private isRestless = false;
  private hasEnded = false;

  constructor(
    readonly log: Log,
    assignment: Assignment,
    private readonly host: LeaderHost,
    private readonly observer: LeaderObserver,
  ) {
    this.epoch = assignment.epoch;
    const { replicaId } = log.state.identity;
    this.self = {
      nodeId: host.nodeId,
      replicaId,
      matchedOffset: -1,
      confirmedRound: 0,
      deletedOffset: 0,
      connected: true,
      hasRoom: true,
      caughtUp: true,
    };
    log.appendMarker(this.epoch);
    this.reassign(assignment);
  }

  get hasQuorum(): boolean {
    return quorumValue(this.seats, reachabilityOf) === 1;
  }

  get hasQuorumOfOldVoters(): boolean {
    return quorumValue(this.seats.slice(0, 1), reachabilityOf) === 1;
  }

  /** Whether a majority can be reached and has room on its disks. */
  get hasQuorumWithRoom(): boolean {
    return quorumValue(this.seats, writabilityOf) === 1;
  }

  /** Whether a voter's node has turned up with a copy that is not the voter. */
  get hasStranger(): boolean {
    return this.seats[0]!.some(({ replicaId, progress }) => (progress.replicaId ?? replicaId) !== replicaId);
  }

  get isUrgent(): boolean {
    return !this.isEstablished || this.observer.isInternal;
  }

  /** How many voters keep up, the leader included. */
  get inSyncCount(): number {
    return this.seats[0]!.filter(isInSync).length;
  }

  /** The voters that do not keep up, or whose place is taken by a stranger. */
  laggingFollowers(): Progress[] {
    return this.seats[0]!.filter((seat) => !isInSync(seat)).map((seat) => seat.progress);
  }

  /** How far a majority holds the log durably, and at least `copiesMin` voters; -1 if not even the marker. */
  offsetHeldBy(copiesMin: number): number {
    return quorumValue(this.seats, matchedOffsetOf, copiesMin);
  }

  /** Within an epoch, learners may come and go, and a change of voters may finish. */
  reassign(assignment: Assignment): void {
    const nodeIds = holdersOf(assignment).filter((nodeId) => nodeId !== this.self.nodeId);
    for (const follower of this.followers) if (!nodeIds.includes(follower.nodeId)) follower.outlet.detach(follower);
    this.followers = nodeIds.map((nodeId) => this.followerOn(nodeId) ?? new Follower(this, this.host.outletTo(nodeId)));
    this.seats = voterSets(assignment).map((voters) =>
      voters.map(({ nodeId, replicaId }) => ({ replicaId, progress: this.followerOn(nodeId) ?? this.self })),
    );
    this.caughtUpChanged();
    this.progressed();
  }

  isVoter(progress: Progress): boolean {
    return this.seats.some((seats) =>
      seats.some((seat) => seat.progress === progress && seat.replicaId === progress.replicaId),
    );
  }

  followerOn(nodeId: number): Follower | undefined {
    return this.followers.find((follower) => follower.nodeId === nodeId);
  }

  /** Stamps the batch in place and returns its base offset. The caller has asked the storage for room. */
  append(batch: Buffer): number {
    const baseOffset = this.log.state.endOffset;
    stampBatch(batch, 0, baseOffset, this.epoch);
    this.log.append(batch, 0);
    this.stir();
    this.wakeFollowers();
    return baseOffset;
  }

  wakeFollowers(): void {
    for (const follower of this.followers) follower.wake();
  }

  /** Lets tombstones and markers below `offset` go, as far as every copy has compacted past them, learners included. */
  raiseHorizon(offset: number): void {
    const { state, durableCleanOffset } = this.log;
    const horizonOffset = Math.min(offset, durableCleanOffset, ...this.followers.map(({ cleanOffset }) => cleanOffset));
    if (horizonOffset <= state.compaction.horizonOffset) return;
    this.log.noteCompaction({ ...state.compaction, horizonOffset });
    this.wakeFollowers();
  }

  trim(startOffset: number): void {
    const before = this.log.state.startOffset;
    this.log.trim(Math.min(startOffset, this.log.commitOffset));
    if (this.log.state.startOffset > before) this.wakeFollowers();
  }

  /** Deletes committed records. Resolves to true once a majority holds that durably, so every later leader learns of it. */
  deleteBefore(offset: number): Promise<boolean> {
    if (this.hasEnded) return Promise.resolve(false);
    return new Promise((resolve) => {
      this.stir();
      this.deletions.push({ offset, resolve });
      this.spreadDeletion(offset);
      this.progressed();
    });
  }

  spreadDeletion(offset: number): void {
    const before = this.log.state.deletedOffset;
    this.log.deleteRecords(offset);
    if (this.log.state.deletedOffset > before) this.wakeFollowers();
  }

  /** Resolves to true once a majority has honoured this epoch since the call, so no later leader had committed by then. */
  confirm(): Promise<boolean> {
    if (this.hasEnded || !this.hasQuorum) return Promise.resolve(false);
    return new Promise((resolve) => {
      this.stir();
      this.self.confirmedRound = ++this.confirmRound;
      this.confirmations.push({ round: this.confirmRound, resolve });
      this.wakeFollowers();
      this.progressed();
    });
  }

  becameDurable(): void {
    const { durable } = this.log;
    if (durable.epoch !== this.epoch) return;
    this.self.matchedOffset = durable.offset;
    this.self.deletedOffset = this.log.durableDeletedOffset;
    this.progressed();
  }

  progressed(): void {
    if (this.confirmations.length > 0) this.settleConfirmations(quorumValue(this.seats, confirmedRoundOf), true);
    if (this.deletions.length > 0) this.settleDeletions(quorumValue(this.seats, deletedOffsetOf), true);
    // A change of voters finishes once the epoch is established, so by then the new ones must hold every deletion too.
    if (!this.isEstablished && quorumValue(this.seats, deletedOffsetOf) < this.log.state.deletedOffset) return;
    // Copies count only from this epoch's marker on, so an older entry commits only together with the marker.
    const offset = this.offsetHeldBy(0);
    if (offset < 0) return;
    if (offset > this.log.commitOffset) {
      this.log.commitOffset = offset;
      for (const follower of this.followers) follower.tellCommit();
    }
    if (this.isEstablished) {
      this.observer.advanced();
    } else {
      this.isEstablished = true;
      this.observer.established(this);
    }
  }

  caughtUpChanged(): void {
    this.host.caughtUpChanged();
    this.stir();
  }

  stir(): void {
    if (this.isRestless || this.hasEnded) return;
    this.isRestless = true;
    this.host.restless.add(this);
  }

  /** Drops out of reviews until something stirs it, unless anything is under way. An idle partition then costs nothing. */
  restIfQuiet(): void {
    const isQuiet =
      this.isEstablished &&
      this.confirmations.length + this.deletions.length === 0 &&
      this.followers.every((follower) => follower.isAtRest);
    if (!isQuiet) return;
    this.isRestless = false;
    this.host.restless.delete(this);
  }

  review(elapsedMs: number, lagMsMax: number): void {
    for (const follower of this.followers) follower.review(elapsedMs, lagMsMax);
    if (!this.hasQuorum) this.failWaiters();
  }

  end(): void {
    this.hasEnded = true;
    this.host.restless.delete(this);
    for (const follower of this.followers) follower.outlet.detach(follower);
    this.failWaiters();
    this.host.caughtUpChanged();
  }

  private failWaiters(): void {
    this.settleConfirmations(Infinity, false);
    this.settleDeletions(Infinity, false);
  }

  private settleDeletions(offset: number, isDurable: boolean): void {
    for (const deletion of this.deletions) if (deletion.offset <= offset) deletion.resolve(isDurable);
    this.deletions = this.deletions.filter((deletion) => deletion.offset > offset);
  }

  private settleConfirmations(round: number, confirmed: boolean): void {
    const open = this.confirmations.findIndex((confirmation) => confirmation.round > round);
    for (const { resolve } of this.confirmations.splice(0, open === -1 ? Infinity : open)) resolve(confirmed);
  }
}
