// Decides which replicas and preferred leaders move next. Every change, or pair of changes, lowers the first of these
// numbers that it alters, so planning comes to rest and never undoes its own work:
//   replicas on leaving nodes, which include those of another pool; replicas too many in a zone;
//   the sums of the squares of each node's replicas, of each tenant's replicas on it, and of the traffic that it holds;
//   preferred leaders on leaving nodes; the same three sums for preferred leaders.
import type { Assignment } from '../replication/assignment.js';
import { type BalanceNode, isLearner, layoutsByPool } from './balance-layout.js';
import { gapOf, isWide, LEADERS, ledBy, type Measure, REPLICAS } from './balance-measures.js';
import { type Move, type Placed, Plan, Round } from './balance-round.js';
import { spreadTenants } from './balance-tenants.js';
import { evenTraffic, type Traffic } from './balance-traffic.js';
import { isMoving } from './voter-changes.js';

/** First the changes that also spread their own topic and tenant, then those that bunch up neither, then any. */
const OWN_GAPS_MIN = [
  { topic: 2, tenant: 2 },
  { topic: 1, tenant: 2 },
  { topic: 1, tenant: 1 },
  { topic: -Infinity, tenant: -Infinity },
];

export interface BalanceRules {
  readonly movesMax: number;
  /** Leaving nodes are emptied either way, and tenants are moved to their pools. */
  readonly balancesReplicas: boolean;
  readonly balancesLeaders: boolean;
  /** Undefined for a tenant on the shared nodes. */
  readonly poolOf: (tenant: string) => string | undefined;
  readonly traffic?: Traffic | undefined;
}

interface Shift {
  readonly from: number;
  readonly to: number;
  readonly nodeIds: readonly number[];
}

/** At most one move for each partition. It takes a few passes over the partitions, and does not sort them. */
export function planMoves<Partition extends Placed>(
  nodes: readonly BalanceNode[],
  partitions: readonly Partition[],
  { movesMax, balancesReplicas, balancesLeaders, poolOf, traffic }: BalanceRules,
): Move<Partition>[] {
  const plan = new Plan<Partition>(movesMax);
  const layoutOf = layoutsByPool(nodes);
  const byPool = new Map<string | undefined, Round<Partition>>();
  for (const partition of partitions) {
    const pool = poolOf(partition.topic.tenant);
    let round = byPool.get(pool);
    if (round === undefined) byPool.set(pool, (round = new Round(layoutOf(pool), plan)));
    round.include(partition);
  }
  const rounds = [...byPool.values()];

  // A partition that has lost a copy is one failure from stopping, so it goes before those on drained nodes.
  for (const isUrgent of [true, false]) for (const round of rounds) evacuate(round, isUrgent);
  if (balancesReplicas) {
    for (const round of rounds) separateZones(round);
    for (const round of rounds) evenReplicas(round);
    for (const round of rounds) spreadTenants(round, REPLICAS);
  }
  // Moving a replica may move its leadership too, and no partition should change its leader twice.
  if (balancesLeaders && plan.runningCount === 0) {
    for (const round of rounds) evenLeaders(round);
    for (const round of rounds) spreadTenants(round, LEADERS);
  }
  // Traffic was measured where the partitions are now, so it says nothing once they are on their way elsewhere.
  for (const measure of [balancesLeaders && LEADERS, balancesReplicas && REPLICAS]) {
    if (traffic !== undefined && measure !== false && plan.runningCount === 0)
      for (const round of rounds) evenTraffic(round, measure, traffic);
  }
  return [...plan.moves.values()];
}

/** Replaces drained, lost and foreign nodes, even in pinned partitions and as the targets of moves under way. */
function evacuate<Partition extends Placed>(round: Round<Partition>, isUrgent: boolean): void {
  const { layout, load, plan } = round;
  const due = new Set(load.nodeIds().filter((id) => layout.isLeaving(id) && layout.isLost(id) === isUrgent));
  if (due.size === 0) return;
  const mustGo = (assignment: Assignment, nodeId: number): boolean =>
    layout.isLeaving(nodeId) && (!isMoving(assignment) || isLearner(assignment, nodeId));
  for (const partition of round.partitions) {
    const { assignment } = partition;
    if (!assignment.nodeIds.some((nodeId) => due.has(nodeId))) continue;
    const hasRoom = isUrgent ? plan.hasRoomForRebuild : !round.isFull;
    if (plan.moves.has(partition) || (!hasRoom && !isMoving(assignment))) continue;
    if (!layout.hasQuorum(assignment)) continue;
    let { nodeIds } = assignment;
    const leaving = nodeIds.filter((nodeId) => mustGo(assignment, nodeId));
    for (const from of leaving) {
      // Going back to a voter that was to be dropped needs no copying.
      const voters = layout.targets.filter((nodeId) => !isLearner(assignment, nodeId));
      const to =
        layout.replacement(nodeIds, from, voters, load) ?? layout.replacement(nodeIds, from, layout.targets, load);
      if (to !== undefined) nodeIds = nodeIds.with(nodeIds.indexOf(from), to);
    }
    if (nodeIds === assignment.nodeIds) continue;
    const reason = leaving.some((nodeId) => layout.isForeign(nodeId)) ? 'pool' : 'evacuation';
    // Leaders are not evened out while anything moves, and until then one node of the new pool might lead them all.
    if (reason === 'pool' && assignment.pinned !== true && nodeIds[0] !== assignment.nodeIds[0])
      nodeIds = ledBy(nodeIds, leastLeading(round, nodeIds)!);
    round.add({ partition, nodeIds, reason });
  }
}

/** A node may have come back in another zone. */
function separateZones<Partition extends Placed>(round: Round<Partition>): void {
  const { layout, load } = round;
  for (const partition of round.partitions) {
    if (round.isFull) return;
    const { nodeIds } = partition.assignment;
    const from = nodeIds.findLast((nodeId) => !layout.fits(nodeIds, nodeId, nodeId));
    if (from === undefined || !round.isFree(partition)) continue;
    const to = layout.replacement(nodeIds, from, layout.targets, load);
    if (to !== undefined) round.add({ partition, nodeIds: nodeIds.with(nodeIds.indexOf(from), to), reason: 'zone' });
  }
}

function evenReplicas<Partition extends Placed>(round: Round<Partition>): void {
  const { layout, load } = round;
  const isWorthIt = (from: number, to: number): boolean => isWide(REPLICAS, load, from, to);
  const lighterThan = new Map(load.nodeIds().map((from) => [from, layout.targets.filter((to) => isWorthIt(from, to))]));
  if ([...lighterThan.values()].every((targets) => targets.length === 0)) return;
  evenTotals(round, REPLICAS, (nodeIds) => {
    let best: Shift | undefined;
    let bestGap = 0;
    for (const from of nodeIds) {
      const to = layout.replacement(nodeIds, from, lighterThan.get(from) ?? [], load);
      if (to === undefined || !isWorthIt(from, to)) continue;
      const gap = gapOf(REPLICAS, load, from, to);
      // A tie goes to the later node, which is not the leader.
      if (gap >= bestGap) [best, bestGap] = [{ from, to, nodeIds: nodeIds.with(nodeIds.indexOf(from), to) }, gap];
    }
    return best;
  });
}

/** Only reorders each partition's nodes. A leaving node whose replicas have nowhere to go at least stops leading. */
function evenLeaders<Partition extends Placed>(round: Round<Partition>): void {
  const { layout, load } = round;
  const isWorthIt = (from: number, to: number): boolean => layout.isLeaving(from) || isWide(LEADERS, load, from, to);
  if (!load.nodeIds().some((from) => load.leadersOn(from) > 0 && layout.targets.some((to) => isWorthIt(from, to))))
    return;
  evenTotals(round, LEADERS, (nodeIds) => {
    const from = nodeIds[0]!;
    const to = leastLeading(round, nodeIds);
    return to === undefined || !isWorthIt(from, to) ? undefined : { from, to, nodeIds: ledBy(nodeIds, to) };
  });
}

function leastLeading({ layout, load }: Pick<Round<Placed>, 'layout' | 'load'>, nodeIds: readonly number[]) {
  let best: number | undefined;
  for (const nodeId of nodeIds)
    if (layout.isTarget(nodeId) && (best === undefined || load.leadersOn(nodeId) < load.leadersOn(best))) best = nodeId;
  return best;
}

/** `shift` gives the best change that is worth making to one partition, as the load stands. */
function evenTotals<Partition extends Placed>(
  round: Round<Partition>,
  measure: Measure,
  shift: (nodeIds: readonly number[]) => Shift | undefined,
): void {
  let candidates = round.partitions;
  for (const gapsMin of OWN_GAPS_MIN) {
    const passedOver: Partition[] = [];
    for (const partition of candidates) {
      if (round.isFull) return;
      const found = shift(partition.assignment.nodeIds);
      if (found === undefined || !round.isFree(partition)) continue;
      const { from, to, nodeIds } = found;
      const isGood =
        gapOf(measure, round.tenantLoad(partition), from, to) >= gapsMin.tenant &&
        gapOf(measure, round.topicLoad(partition), from, to) >= gapsMin.topic;
      if (isGood) round.add({ partition, nodeIds, reason: measure.name });
      else passedOver.push(partition);
    }
    candidates = passedOver;
  }
}
