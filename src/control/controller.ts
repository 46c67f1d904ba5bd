import type { Clock, Timer } from '../platform/clock.js';
import { holdersOf } from '../replication/assignment.js';
import type { Fence, Report } from '../replication/messages.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterCell, Metrics } from '../telemetry/metrics.js';
import type { AssignmentWriter } from './assignment-writer.js';
import { type Ballot, decide, openEpoch } from './election.js';
import type { Liveness } from './liveness.js';
import { leastEpochOf } from './mirror-records.js';
import type { ClusterView, PartitionInfo } from './view.js';
import { abandonVoterChange } from './voter-changes.js';

const TICK_MS = 50;
const FENCE_AGAIN_MS = 1000;
/** With a majority in hand, how long to wait for a live replica that might make a better leader. */
const STRAGGLER_MS = 200;
/** A replica that misses the first election must join by a change of voters, so it is given longer. */
const FIRST_STRAGGLER_MS = 1000;

export interface ControllerParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly liveness: Liveness;
  readonly writer: AssignmentWriter;
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly fence: (nodeId: number, fence: Fence) => void;
}

interface Election {
  readonly partition: PartitionInfo;
  readonly epoch: number;
  readonly ballots: Map<number, Ballot>;
  readonly openedMs: number;
  fencedMs: number;
  /** When a majority had answered. */
  decidableMs: number | undefined;
}

/**
 * Replaces leaders that are gone. It keeps nothing that matters: a record without a leader is an open election,
 * which whichever node is the controller next carries on.
 */
export class Controller {
  private readonly elections = new Map<number, Election>();
  private readonly due = new Set<PartitionInfo>();
  /** When each node's present process registered, as far as we saw. */
  private readonly registered = new Map<number, { processId: number; atMs: number }>();
  private readonly electionsWon: CounterCell;
  private readonly reelectionsWon: CounterCell;
  private readonly timer: Timer;
  private readonly unsubscribe: () => void;
  private isActive = false;
  private reviewAll = false;
  private scheduled = false;
  private closed = false;

  constructor(private readonly parts: ControllerParts) {
    const help = 'Leaders that this node has proposed as the controller.';
    this.electionsWon = parts.metrics.counter('quorate_elections_total', help, []).cell();
    const againHelp = 'Elections that were not the first of a new partition.';
    this.reelectionsWon = parts.metrics.counter('quorate_elections_repeated_total', againHelp, []).cell();
    parts.writer.onFinished = (partition) => this.schedule(partition);
    this.timer = parts.clock.every(TICK_MS, () => this.tick());
    this.unsubscribe = parts.view.subscribe(({ nodesChanged, partitions }) => {
      if (nodesChanged) this.nodesChanged();
      for (const partition of partitions) this.schedule(partition);
    });
    this.nodesChanged();
  }

  /** Call when a node comes or goes, or changes its mind about another. */
  nodesChanged(): void {
    for (const [nodeId, { value }] of this.parts.view.nodes) {
      if (this.registered.get(nodeId)?.processId === value.processId) continue;
      this.registered.set(nodeId, { processId: value.processId, atMs: this.parts.clock.monotonicMs() });
    }
    this.reviewAll = true;
    this.schedule(undefined);
  }

  reported(nodeId: number, { logId, epoch, replicaId, position, isDamaged }: Report): void {
    const { liveness } = this.parts;
    const election = this.elections.get(logId);
    const processId = liveness.processOf(nodeId);
    if (election?.epoch !== epoch || processId === undefined) return;
    election.ballots.set(nodeId, {
      nodeId,
      processId,
      replicaId,
      position,
      isFit: !isDamaged,
    });
    this.schedule(election.partition);
  }

  close(): void {
    this.closed = true;
    this.timer.cancel();
    this.unsubscribe();
  }

  private tick(): void {
    const nowMs = this.parts.clock.monotonicMs();
    for (const { partition, fencedMs, decidableMs } of this.elections.values()) {
      const isDue = decidableMs !== undefined || nowMs - fencedMs >= FENCE_AGAIN_MS;
      if (isDue && !this.parts.writer.isPending(partition)) this.schedule(partition);
    }
  }

  private schedule(partition: PartitionInfo | undefined): void {
    if (partition !== undefined) this.due.add(partition);
    if (this.scheduled) return;
    this.scheduled = true;
    this.parts.clock.defer(() => {
      this.scheduled = false;
      if (!this.closed) this.reviewDue();
    });
  }

  private reviewDue(): void {
    const { nodeId, view, liveness, logger } = this.parts;
    const isActive = liveness.controllerId() === nodeId && liveness.reachesStore(nodeId);
    if (isActive !== this.isActive) logger.info(isActive ? 'became the controller' : 'ceased to be the controller');
    this.isActive = isActive;
    if (!isActive) this.elections.clear();
    if (isActive && this.reviewAll) {
      for (const election of this.elections.values()) election.fencedMs = -Infinity;
      for (const topic of view.allTopics()) for (const partition of topic.partitions) this.due.add(partition);
    }
    this.reviewAll = false;
    const due = isActive ? [...this.due] : [];
    this.due.clear();
    for (const partition of due) this.review(partition);
  }

  private review(partition: PartitionInfo): void {
    const { view, liveness, writer } = this.parts;
    const { assignment } = partition;
    const exists = view.holds(partition.topic);
    if (!exists || assignment.leader !== null) this.elections.delete(partition.logId);
    if (!exists || writer.isPending(partition)) return;
    const leastEpoch = leastEpochOf(partition.topic.record);
    if (assignment.leader === null) this.elect(partition);
    else if (assignment.epoch < leastEpoch) writer.propose(partition, { ...openEpoch(assignment), epoch: leastEpoch });
    else if (liveness.isLeaderGone(assignment)) writer.propose(partition, openEpoch(assignment));
  }

  private elect(partition: PartitionInfo): void {
    const { liveness, writer, clock, fence } = this.parts;
    const { assignment, logId } = partition;
    const { epoch } = assignment;
    const nowMs = clock.monotonicMs();
    let election = this.elections.get(logId);
    if (election?.epoch !== epoch) {
      election = { partition, epoch, ballots: new Map(), openedMs: nowMs, fencedMs: -Infinity, decidableMs: undefined };
      this.elections.set(logId, election);
    }
    const { ballots } = election;
    // A process that has died since it answered cannot lead.
    for (const [nodeId, { processId }] of ballots) if (liveness.processOf(nodeId) !== processId) ballots.delete(nodeId);
    const silent = holdersOf(assignment).filter((nodeId) => !ballots.has(nodeId));
    if (nowMs - election.fencedMs >= FENCE_AGAIN_MS) {
      election.fencedMs = nowMs;
      for (const nodeId of silent) fence(nodeId, { kind: 'fence', logId, epoch });
    }

    // Naming a leader that the voters cannot hear would only start the next election.
    const weigh = (ballot: Ballot): Ballot => ({
      ...ballot,
      isFit: ballot.isFit && liveness.isFit(ballot.nodeId) && !liveness.isLeaderGone({ ...assignment, leader: ballot }),
    });
    const decided = decide(assignment, [...ballots.values()].map(weigh));
    election.decidableMs = decided && (election.decidableMs ?? nowMs);
    if (decided === undefined) {
      // New voters that have vanished must not keep the old ones from electing.
      const abandoned =
        assignment.nextVoters !== null && nowMs - election.openedMs >= FENCE_AGAIN_MS && abandonVoterChange(assignment);
      if (abandoned && decide(abandoned, [...ballots.values()])) writer.propose(partition, abandoned);
      return;
    }
    const isFirst = assignment.voters.length === 0;
    const isExpected = (nodeId: number): boolean =>
      liveness.processOf(nodeId) !== undefined ||
      (isFirst && nowMs - (this.registered.get(nodeId)?.atMs ?? -Infinity) < FIRST_STRAGGLER_MS);
    if (silent.some(isExpected) && nowMs - election.decidableMs! < (isFirst ? FIRST_STRAGGLER_MS : STRAGGLER_MS))
      return;
    if (liveness.isLeaderGone(decided)) return;
    this.electionsWon.value++;
    if (!isFirst) this.reelectionsWon.value++;
    writer.propose(partition, decided);
  }
}
