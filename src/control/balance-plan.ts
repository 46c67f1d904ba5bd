// Decides which replicas and preferred leaders move next. Every change lowers the first of these numbers that it
// alters, so planning comes to rest and never undoes its own work:
//   replicas on leaving nodes; replicas too many in a zone; the sum of the nodes' squared replica counts;
//   preferred leaders on leaving nodes; the sum of the nodes' squared leader counts.
import type { Assignment } from '../replication/assignment.js';
import { type BalanceNode, isLearner, Layout } from './balance-layout.js';
import { Load } from './placement.js';
import { isMoving } from './voter-changes.js';

// Placing and deleting topics leaves small gaps between nodes. Closing them would cost consumers more than it gains.
export const REPLICA_GAP_MAX = 3;
export const LEADER_GAP_MAX = 2;
export const GAP_SHARE_MAX = 0.05;

/** First the changes that also spread their own topic, then those that do not bunch it up, then any. */
const TOPIC_GAPS_MIN = [2, 1, -Infinity];

export interface Placed {
  readonly assignment: Assignment;
  readonly topic: { readonly partitions: readonly Placed[] };
}

export interface BalanceRules {
  readonly movesMax: number;
  /** Leaving nodes are emptied either way. */
  readonly balancesReplicas: boolean;
  readonly balancesLeaders: boolean;
}

export interface Move<Partition> {
  readonly partition: Partition;
  readonly nodeIds: readonly number[];
  readonly reason: 'evacuation' | 'zone' | 'replicas' | 'leaders';
}

interface Shift {
  readonly from: number;
  readonly to: number;
  readonly nodeIds: readonly number[];
}

/** One of the two things that are spread over the nodes. */
interface Measure {
  readonly reason: 'replicas' | 'leaders';
  readonly count: (load: Load, nodeId: number) => number;
  /** The best change that is worth making to one partition, as the load stands. */
  readonly shift: (nodeIds: readonly number[]) => Shift | undefined;
}

/** At most one move for each partition. It takes a few passes over the partitions, and no sorting. */
export function planMoves<Partition extends Placed>(
  nodes: readonly BalanceNode[],
  partitions: readonly Partition[],
  rules: BalanceRules,
): Move<Partition>[] {
  const round = new Round(new Layout(nodes), partitions, rules.movesMax);
  round.evacuate();
  if (rules.balancesReplicas) {
    round.separateZones();
    round.evenReplicas();
  }
  // Moving a replica may move its leadership too, and no partition should change its leader twice.
  if (rules.balancesLeaders && round.runningCount === 0) round.evenLeaders();
  return [...round.moves.values()];
}

class Round<Partition extends Placed> {
  readonly moves = new Map<Placed, Move<Partition>>();
  runningCount = 0;
  private readonly load = new Load();
  private readonly topicLoads = new Map<Placed['topic'], Load>();

  constructor(
    private readonly layout: Layout,
    private readonly partitions: readonly Partition[],
    private readonly movesMax: number,
  ) {
    for (const { assignment } of partitions) {
      this.load.add(assignment.nodeIds);
      if (isMoving(assignment) && !this.isAbandoned(assignment)) this.runningCount++;
    }
  }

  /** Replaces drained and lost nodes, even in pinned partitions and as the targets of moves under way. */
  evacuate(): void {
    const { layout, load } = this;
    const leaving = new Set(load.nodeIds().filter((nodeId) => layout.isLeaving(nodeId)));
    if (leaving.size === 0) return;
    const mustGo = (assignment: Assignment, nodeId: number): boolean =>
      leaving.has(nodeId) && (!isMoving(assignment) || isLearner(assignment, nodeId));
    // A partition that has lost a copy is one failure from stopping, so it goes before those on drained nodes.
    for (const isUrgent of [true, false]) {
      for (const partition of this.partitions) {
        const { assignment } = partition;
        if (!assignment.nodeIds.some((nodeId) => leaving.has(nodeId) && layout.isLost(nodeId) === isUrgent)) continue;
        if (this.moves.has(partition) || (this.isFull && !isMoving(assignment))) continue;
        if (!layout.hasQuorum(assignment)) continue;
        let { nodeIds } = assignment;
        for (const from of assignment.nodeIds.filter((nodeId) => mustGo(assignment, nodeId))) {
          // Going back to a voter that was to be dropped needs no copying.
          const voters = layout.targets.filter((nodeId) => !isLearner(assignment, nodeId));
          const to =
            layout.replacement(nodeIds, from, voters, load) ?? layout.replacement(nodeIds, from, layout.targets, load);
          if (to !== undefined) nodeIds = nodeIds.with(nodeIds.indexOf(from), to);
        }
        if (nodeIds !== assignment.nodeIds) this.add({ partition, nodeIds, reason: 'evacuation' });
      }
    }
  }

  /** A node may have come back in another zone. */
  separateZones(): void {
    const { layout, load } = this;
    for (const partition of this.partitions) {
      if (this.isFull) return;
      const { nodeIds } = partition.assignment;
      const from = nodeIds.findLast((nodeId) => !layout.fits(nodeIds, nodeId, nodeId));
      if (from === undefined || !this.isFree(partition)) continue;
      const to = layout.replacement(nodeIds, from, layout.targets, load);
      if (to !== undefined) this.add({ partition, nodeIds: nodeIds.with(nodeIds.indexOf(from), to), reason: 'zone' });
    }
  }

  evenReplicas(): void {
    const { layout, load } = this;
    const isWorthIt = (from: number, to: number): boolean =>
      isWide(load.replicasOn(from), load.replicasOn(to), REPLICA_GAP_MAX);
    const lighterThan = new Map(
      load.nodeIds().map((from) => [from, layout.targets.filter((to) => isWorthIt(from, to))]),
    );
    if ([...lighterThan.values()].every((targets) => targets.length === 0)) return;
    const shift = (nodeIds: readonly number[]): Shift | undefined => {
      let best: Shift | undefined;
      let bestGap = 0;
      for (const from of nodeIds) {
        const to = layout.replacement(nodeIds, from, lighterThan.get(from) ?? [], load);
        if (to === undefined || !isWorthIt(from, to)) continue;
        const gap = load.replicasOn(from) - load.replicasOn(to);
        // A tie goes to the later node, which is not the leader.
        if (gap >= bestGap) [best, bestGap] = [{ from, to, nodeIds: nodeIds.with(nodeIds.indexOf(from), to) }, gap];
      }
      return best;
    };
    this.even({ reason: 'replicas', count: (of, nodeId) => of.replicasOn(nodeId), shift });
  }

  /** Only reorders each partition's nodes. A leaving node whose replicas have nowhere to go at least stops leading. */
  evenLeaders(): void {
    const { layout, load } = this;
    const heirs = new Set(layout.targets);
    const isWorthIt = (from: number, to: number): boolean =>
      layout.isLeaving(from) || isWide(load.leadersOn(from), load.leadersOn(to), LEADER_GAP_MAX);
    if (!load.nodeIds().some((from) => load.leadersOn(from) > 0 && layout.targets.some((to) => isWorthIt(from, to))))
      return;
    const shift = (nodeIds: readonly number[]): Shift | undefined => {
      const from = nodeIds[0]!;
      let to: number | undefined;
      for (const nodeId of nodeIds)
        if (heirs.has(nodeId) && (to === undefined || load.leadersOn(nodeId) < load.leadersOn(to))) to = nodeId;
      if (to === undefined || !isWorthIt(from, to)) return undefined;
      return { from, to, nodeIds: [to, ...nodeIds.filter((nodeId) => nodeId !== to)] };
    };
    this.even({ reason: 'leaders', count: (of, nodeId) => of.leadersOn(nodeId), shift });
  }

  private get isFull(): boolean {
    return this.runningCount >= this.movesMax;
  }

  private even({ reason, count, shift }: Measure): void {
    let candidates = this.partitions;
    for (const topicGapMin of TOPIC_GAPS_MIN) {
      const passedOver: Partition[] = [];
      for (const partition of candidates) {
        if (this.isFull) return;
        const found = shift(partition.assignment.nodeIds);
        if (found === undefined || !this.isFree(partition)) continue;
        const own = this.loadOf(partition.topic);
        if (count(own, found.from) - count(own, found.to) < topicGapMin) passedOver.push(partition);
        else this.add({ partition, nodeIds: found.nodeIds, reason });
      }
      candidates = passedOver;
    }
  }

  /** Whether a move that is merely desirable may start. A node that is away for a moment holds its partitions still. */
  private isFree(partition: Partition): boolean {
    const { layout } = this;
    const { assignment } = partition;
    if (assignment.pinned === true || isMoving(assignment) || this.moves.has(partition)) return false;
    const isSteady = assignment.nodeIds.every((nodeId) => layout.isLive(nodeId) || layout.isLeaving(nodeId));
    return isSteady && layout.hasQuorum(assignment);
  }

  /** Such a move copies nothing and may never end, so it must not keep others from starting. */
  private isAbandoned(assignment: Assignment): boolean {
    const { layout } = this;
    const { nodeIds, voters } = assignment;
    const lostCount = voters.filter(({ nodeId }) => layout.isLost(nodeId)).length;
    return (
      2 * lostCount >= voters.length || nodeIds.some((nodeId) => layout.isLost(nodeId) && isLearner(assignment, nodeId))
    );
  }

  private add(move: Move<Partition>): void {
    const { assignment, topic } = move.partition;
    for (const load of [this.load, this.loadOf(topic)]) {
      load.add(assignment.nodeIds, -1);
      load.add(move.nodeIds);
    }
    if (!isMoving(assignment) || this.isAbandoned(assignment)) this.runningCount++;
    this.moves.set(move.partition, move);
  }

  private loadOf(topic: Placed['topic']): Load {
    let load = this.topicLoads.get(topic);
    if (load === undefined) {
      this.topicLoads.set(topic, (load = new Load()));
      for (const { assignment } of topic.partitions) load.add(assignment.nodeIds);
    }
    return load;
  }
}

function isWide(heavier: number, lighter: number, gapMax: number): boolean {
  return heavier - lighter > Math.max(gapMax, heavier * GAP_SHARE_MAX);
}
