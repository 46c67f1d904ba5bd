import type { Settings } from '../config/settings.js';
import type { AssignmentWriter } from '../control/assignment-writer.js';
import { openEpoch } from '../control/election.js';
import type { Liveness } from '../control/liveness.js';
import { abandonVoterChange, isMoving, nextVoterStep } from '../control/voter-changes.js';
import type { Clock, Timer } from '../platform/clock.js';
import { type Assignment, isQuorum, isVoter } from '../replication/assignment.js';
import type { Leader } from '../replication/leader.js';
import type { Progress } from '../replication/progress.js';
import type { ReplicaSet } from '../replication/replica-set.js';
import type { Repairs } from '../storage/repair.js';
import type { Partition } from './partition.js';

/** How long writes may pause for the followers to catch up before a planned change of epoch. */
const DRAIN_MS_MAX = 150;
const DRAIN_POLL_MS = 1;
/** Leaders return a few at a time, so that each pause stays short. */
const RETURNS_PER_REVIEW = 128;
/** A repair takes moments. A leader whose damage outlasts this looks for a successor. */
const DAMAGE_PATIENCE_MS = 2000;
const BACKOFF_DOUBLINGS_MAX = 8;

export interface StewardParts {
  readonly nodeId: number;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly replicas: Pick<ReplicaSet, 'restless' | 'stirAll'>;
  readonly liveness: Liveness;
  readonly writer: AssignmentWriter;
  readonly repairs: Pick<Repairs, 'affects' | 'damagedCount'>;
  readonly settings: Settings;
  readonly clock: Clock;
}

/** A change of epoch that waits for the followers, so that no producer is left with an unknown outcome. */
interface Handover {
  readonly leader: Leader;
  readonly basis: Assignment;
  readonly next: Assignment;
  readonly deadlineMs: number;
  /** Whom the election should choose, which takes its log being as long as ours. */
  readonly successor: Progress | undefined;
}

/** How long a reason to hand over has stood, and how often acting on it has left this node the leader. */
interface Wish {
  sinceMs: number | undefined;
  attempts: number;
  epoch: number;
}

/** What a leader does for its partitions besides serving them: it changes their voters, and gives way to better leaders. */
export class Steward {
  private readonly handovers = new Map<Partition, Handover>();
  private readonly wishes = new WeakMap<Partition, Wish>();
  private timer: Timer | undefined;

  constructor(private readonly parts: StewardParts) {}

  /** Call a few times a second. */
  review(): void {
    const { nodeId, partitions, replicas, liveness, repairs } = this.parts;
    const isFit = liveness.isFit(nodeId);
    if (!isFit || repairs.damagedCount > 0) replicas.stirAll();
    for (const leader of replicas.restless) {
      const partition = partitions.get(leader.log.state.identity.logId)!;
      partition.review();
      if (this.idleLeaderOf(partition) === leader && !this.tend(partition, leader, isFit)) leader.restIfQuiet();
    }
  }

  /** Gives way to the preferred leader without the usual delay. */
  returnNow(logId: number): void {
    const partition = this.parts.partitions.get(logId);
    const leader = partition && this.idleLeaderOf(partition);
    const successor = leader && this.betterLeader(partition.info.assignment, leader);
    if (successor !== undefined) this.handOver(partition!, leader!, openEpoch(partition!.info.assignment), successor);
  }

  /** Whether the other voters could elect a leader and commit without this node. */
  canGiveWay({ info, replica: { leader } }: Partition): boolean {
    return (
      leader !== undefined &&
      isQuorum(info.assignment, ({ nodeId }) => this.canLead(info.assignment, leader.followerOn(nodeId)))
    );
  }

  close(): void {
    this.timer?.cancel();
    this.handovers.clear();
  }

  private idleLeaderOf(partition: Partition): Leader | undefined {
    const { nodeId, liveness, writer } = this.parts;
    const { info, replica } = partition;
    const isBusy = this.handovers.has(partition) || writer.isPending(info) || !liveness.reachesStore(nodeId);
    return replica.leader?.epoch === info.assignment.epoch && !isBusy ? replica.leader : undefined;
  }

  /** Returns whether the partition needs another look even if nothing happens to it. */
  private tend(partition: Partition, leader: Leader, isFit: boolean): boolean {
    const { writer, repairs, settings } = this.parts;
    const { info, log } = partition;
    const { assignment } = info;
    if (assignment.nextVoters !== null && !leader.hasQuorum && leader.hasQuorumOfOldVoters) {
      writer.propose(info, abandonVoterChange(assignment));
      return true;
    }
    const mayChangeVoters = leader.isEstablished && (isMoving(assignment) || leader.hasStranger);
    const step = mayChangeVoters ? nextVoterStep(assignment, [leader.self, ...leader.followers]) : undefined;
    if (step?.epoch === assignment.epoch) writer.propose(info, step);
    else if (step !== undefined) this.handOver(partition, leader, step, undefined);
    else if (!isFit || repairs.affects(log)) {
      const isDue = this.isDue(partition, this.canGiveWay(partition), isFit ? DAMAGE_PATIENCE_MS : 0);
      if (isDue) this.handOver(partition, leader, openEpoch(assignment), undefined);
    } else {
      // A move ends with an election of its own, and each change of leader costs kafkajs consumers a rebalance.
      const mayReturn = settings['auto.leader.rebalance.enable'] && !isMoving(assignment);
      const successor = mayReturn ? this.betterLeader(assignment, leader) : undefined;
      if (successor !== undefined && this.handovers.size >= RETURNS_PER_REVIEW) return true;
      const isDue = this.isDue(partition, successor !== undefined, settings['leader.return.delay.ms']);
      if (isDue) this.handOver(partition, leader, openEpoch(assignment), successor);
      return successor !== undefined;
    }
    return true;
  }

  /** An election may choose this node again for reasons that it cannot see, so each further attempt waits longer. */
  private isDue(partition: Partition, isWanted: boolean, delayMs: number): boolean {
    const { epoch } = partition.info.assignment;
    let wish = this.wishes.get(partition);
    if (!isWanted) {
      if (wish !== undefined) wish.sinceMs = undefined;
      return false;
    }
    // A later epoch than the one that we opened means that another node has led in between.
    if (wish === undefined || epoch > wish.epoch + 1)
      this.wishes.set(partition, (wish = { sinceMs: undefined, attempts: 0, epoch }));
    const nowMs = this.parts.clock.monotonicMs();
    const backoffMs = (2 ** Math.min(wish.attempts, BACKOFF_DOUBLINGS_MAX) - 1) * Math.max(delayMs, DRAIN_MS_MAX);
    if (nowMs - (wish.sinceMs ??= nowMs) < delayMs + backoffMs) return false;
    this.wishes.set(partition, { sinceMs: undefined, attempts: wish.attempts + 1, epoch });
    return true;
  }

  /** The most preferred healthy voter, if that is not this node. */
  private betterLeader(assignment: Assignment, leader: Leader): Progress | undefined {
    for (const nodeId of assignment.nodeIds) {
      if (nodeId === this.parts.nodeId) return undefined;
      const follower = leader.followerOn(nodeId);
      if (this.canLead(assignment, follower) && follower.caughtUp) return follower;
    }
    return undefined;
  }

  private canLead(assignment: Assignment, copy: Progress | undefined): copy is Progress {
    if (copy?.replicaId === undefined || !copy.connected) return false;
    return isVoter(assignment, copy.nodeId, copy.replicaId) && this.parts.liveness.isFit(copy.nodeId);
  }

  private handOver(partition: Partition, leader: Leader, next: Assignment, successor: Progress | undefined): void {
    const { clock } = this.parts;
    partition.isHandingOver = true;
    const deadlineMs = clock.monotonicMs() + DRAIN_MS_MAX;
    this.handovers.set(partition, { leader, basis: partition.info.assignment, next, deadlineMs, successor });
    this.timer ??= clock.after(DRAIN_POLL_MS, this.poll);
  }

  private readonly poll = (): void => {
    const { clock, writer } = this.parts;
    const nowMs = clock.monotonicMs();
    for (const [partition, { leader, basis, next, deadlineMs, successor }] of this.handovers) {
      const { info, log } = partition;
      const { endOffset } = log.state;
      const isCurrent = partition.replica.leader === leader && info.assignment === basis && !writer.isPending(info);
      const isDrained = log.commitOffset === endOffset && (successor?.matchedOffset ?? endOffset) === endOffset;
      if (isCurrent && !isDrained && nowMs < deadlineMs) continue;
      this.handovers.delete(partition);
      // Only a change that is for the successor's sake is pointless without it.
      if (isCurrent && (isDrained || successor === undefined))
        writer.propose(info, next, () => partition.endHandover());
      else partition.endHandover();
    }
    this.timer = this.handovers.size === 0 ? undefined : clock.after(DRAIN_POLL_MS, this.poll);
  };
}
