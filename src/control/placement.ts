import { ErrorCode } from '../../wire/errors.js';
import { majorityOf } from '../replication/assignment.js';
import { Refusal } from './refusal.js';

export interface PlacementNode {
  readonly nodeId: number;
  /** Null on a single node. */
  readonly zone: string | null;
  /** On a host's further cores, the node id of its first. A host is in one zone. */
  readonly hostId?: number | undefined;
  /** Undefined on a shared node. A host is in one pool. */
  readonly pool?: string | undefined;
  readonly live: boolean;
  /** Why the node takes no new replicas. */
  readonly closed?: keyof typeof CLOSED_BECAUSE | undefined;
}

const CLOSED_BECAUSE = {
  draining: 'is being drained',
  disk: 'is past its first disk watermark',
  // The pool goes unnamed, as its name may tell whose it is.
  foreign: "is not in this tenant's pool",
} as const;

/** The nodes as they are to the tenants of a pool, or with none to those on the shared nodes. */
export function seenFrom<Node extends PlacementNode>(pool: string | undefined, nodes: readonly Node[]): Node[] {
  return nodes.map((node) => (node.pool === pool ? node : { ...node, closed: 'foreign' }));
}

/** For each partition its nodes, preferred leader first. */
export type Placement = readonly (readonly number[])[];

export type LoadEntry = readonly [nodeId: number, replicas: number, leaders: number];

/** How many replicas and preferred leaders each node has, or how much they weigh. */
export class Load {
  private readonly counts = new Map<number, { replicas: number; leaders: number }>();

  constructor(copyOf?: Load) {
    for (const [nodeId, counts] of copyOf?.counts ?? []) this.counts.set(nodeId, { ...counts });
  }

  /** The nodes that have a replica. */
  nodeIds(): number[] {
    return [...this.counts.keys()].filter((nodeId) => this.replicasOn(nodeId) > 0);
  }

  replicasOn(nodeId: number): number {
    return this.counts.get(nodeId)?.replicas ?? 0;
  }

  leadersOn(nodeId: number): number {
    return this.counts.get(nodeId)?.leaders ?? 0;
  }

  /** Counts one partition, or with a weight of -1 takes it off again. */
  add(nodeIds: readonly number[], weight = 1): void {
    for (const nodeId of nodeIds) this.addTo(nodeId, weight, nodeId === nodeIds[0] ? weight : 0);
  }

  entries(): LoadEntry[] {
    return Array.from(this.counts, ([nodeId, { replicas, leaders }]) => [nodeId, replicas, leaders]);
  }

  merge(entries: readonly LoadEntry[]): void {
    for (const entry of entries) this.addTo(...entry);
  }

  private addTo(nodeId: number, replicas: number, leaders: number): void {
    let counts = this.counts.get(nodeId);
    if (counts === undefined) this.counts.set(nodeId, (counts = { replicas: 0, leaders: 0 }));
    counts.replicas += replicas;
    counts.leaders += leaders;
  }
}

/**
 * Places a new topic, or the partitions that are added to its `existing` ones.
 * It is spread over the nodes first, evens out its tenant's load second and the cluster's last, so that an empty new
 * node is not handed the whole of the next topic.
 */
export function placeTopic(
  nodes: readonly PlacementNode[],
  load: Load,
  partitionCount: number,
  replicaCount: number,
  { existing = [], tenantLoad = new Load() }: { existing?: Placement; tenantLoad?: Load } = {},
): Placement | Refusal {
  const problem = findShortage(nodes, replicaCount);
  if (problem !== undefined) {
    return new Refusal(
      ErrorCode.InvalidReplicationFactor,
      `Unable to replicate the partition ${replicaCount} time(s): ${problem}.`,
    );
  }
  const perZoneMax = replicasPerZoneMax(nodes, replicaCount);
  const usable = nodes.filter(isOpen);
  const own = new Load();
  for (const nodeIds of existing) own.add(nodeIds);
  const byReplicas = (a: PlacementNode, b: PlacementNode): number =>
    own.replicasOn(a.nodeId) - own.replicasOn(b.nodeId) ||
    tenantLoad.replicasOn(a.nodeId) - tenantLoad.replicasOn(b.nodeId) ||
    load.replicasOn(a.nodeId) - load.replicasOn(b.nodeId);
  const byLeaders = (a: PlacementNode, b: PlacementNode): number =>
    own.leadersOn(a.nodeId) - own.leadersOn(b.nodeId) ||
    tenantLoad.leadersOn(a.nodeId) - tenantLoad.leadersOn(b.nodeId) ||
    load.leadersOn(a.nodeId) - load.leadersOn(b.nodeId);

  return Array.from({ length: partitionCount }, () => {
    const chosen = [least(usable, (a, b) => liveFirst(a, b) || byLeaders(a, b) || byReplicas(a, b))];
    while (chosen.length < replicaCount) {
      const open = usable.filter(
        (node) =>
          !chosen.some((other) => hostOf(other) === hostOf(node)) && countInZone(chosen, node.zone) < perZoneMax,
      );
      const byZone = (a: PlacementNode, b: PlacementNode): number =>
        countInZone(chosen, a.zone) - countInZone(chosen, b.zone);
      chosen.push(least(open, (a, b) => liveFirst(a, b) || byZone(a, b) || byReplicas(a, b)));
    }
    const nodeIds = chosen.map((node) => node.nodeId);
    own.add(nodeIds);
    return nodeIds;
  });
}

/** Holds a placement that a client chose to the rules that `placeTopic` follows. */
export function checkPlacement(nodes: readonly PlacementNode[], placement: Placement): Refusal | undefined {
  const replicaCount = placement[0]?.length ?? 0;
  for (const [index, nodeIds] of placement.entries()) {
    const refusal =
      nodeIds.length === replicaCount
        ? checkReplicas(nodes, index, nodeIds)
        : invalidAssignment(index, `has ${nodeIds.length} replica(s), but partition 0 has ${replicaCount}`);
    if (refusal !== undefined) return refusal;
  }
  return undefined;
}

/** The same for one partition. The nodes in `holders` have a copy already, and may keep it even if they are closed. */
export function checkReplicas(
  nodes: readonly PlacementNode[],
  index: number,
  nodeIds: readonly number[],
  holders: readonly number[] = [],
): Refusal | undefined {
  const invalid = (problem: string): Refusal => invalidAssignment(index, problem);
  if (nodeIds.length === 0) return invalid('has no replicas');
  const perZoneMax = replicasPerZoneMax(nodes, nodeIds.length);
  const chosen: PlacementNode[] = [];
  for (const nodeId of nodeIds) {
    const node = nodes.find((candidate) => candidate.nodeId === nodeId);
    if (node === undefined) return invalid(`names broker ${nodeId}, but no such broker is registered`);
    if (chosen.includes(node)) return invalid(`names broker ${nodeId} more than once`);
    const sibling = chosen.find((other) => hostOf(other) === hostOf(node));
    if (sibling !== undefined)
      return invalid(`names brokers ${sibling.nodeId} and ${nodeId}, which are cores of one host`);
    if (node.closed !== undefined && !holders.includes(nodeId))
      return invalid(`names broker ${nodeId}, which ${CLOSED_BECAUSE[node.closed]}`);
    chosen.push(node);
    if (countInZone(chosen, node.zone) > perZoneMax)
      return invalid(`has more than ${perZoneMax} replica(s) in zone ${node.zone}`);
  }
  const hasQuorum = chosen.filter((node) => node.live).length >= majorityOf(nodeIds.length);
  return hasQuorum ? undefined : invalid('does not have a majority of its replicas on live brokers');
}

function invalidAssignment(index: number, problem: string): Refusal {
  return new Refusal(ErrorCode.InvalidReplicaAssignment, `The assignment of partition ${index} ${problem}.`);
}

/** Why no partition with that many replicas can be placed, if none can. */
export function findShortage(allNodes: readonly PlacementNode[], replicaCount: number): string | undefined {
  const nodes = allNodes.filter(isInPool);
  const problem = findShortageAmong(nodes, replicaCount);
  return problem !== undefined && nodes.length < allNodes.length ? `in this tenant's pool, ${problem}` : problem;
}

function findShortageAmong(nodes: readonly PlacementNode[], replicaCount: number): string | undefined {
  if (replicaCount > nodes.length) return `only ${nodes.length} broker(s) are registered`;
  const hostCount = countHosts(nodes);
  if (replicaCount > hostCount) return `the brokers are cores of only ${hostCount} host(s)`;
  const perZoneMax = replicasPerZoneMax(nodes, replicaCount);
  const room = (among: readonly PlacementNode[]): number =>
    zonesOf(among).reduce(
      (sum, zone) => sum + Math.min(perZoneMax, countHosts(among.filter((node) => node.zone === zone))),
      0,
    );
  if (room(nodes) < replicaCount) {
    return `the brokers are in ${zonesOf(nodes).length} zone(s), and no zone may hold half of the replicas or more`;
  }
  const live = nodes.filter((node) => node.live);
  if (room(live) < majorityOf(replicaCount))
    return `a majority of the replicas must be on live brokers, and the live zones have room for ${room(live)}`;
  if (room(nodes.filter(isOpen)) >= replicaCount && room(live.filter(isOpen)) >= majorityOf(replicaCount))
    return undefined;
  const reasons = nodes.flatMap(({ nodeId, closed }) => (closed ? `broker ${nodeId} ${CLOSED_BECAUSE[closed]}` : []));
  return `too few zones take new replicas, because ${reasons.join(' and ')}`;
}

function isOpen(node: PlacementNode): boolean {
  return node.closed === undefined;
}

export function isInPool(node: PlacementNode): boolean {
  return node.closed !== 'foreign';
}

/** One, unless there are more replicas than zones. Then as many as can be lost without losing the majority. */
export function replicasPerZoneMax(nodes: readonly PlacementNode[], replicaCount: number): number {
  const zoneCount = zonesOf(nodes.filter(isInPool)).length;
  return replicaCount <= zoneCount ? 1 : Math.max(1, replicaCount - majorityOf(replicaCount));
}

export function hostOf({ nodeId, hostId }: Pick<PlacementNode, 'nodeId' | 'hostId'>): number {
  return hostId ?? nodeId;
}

function countHosts(nodes: readonly PlacementNode[]): number {
  return new Set(nodes.map(hostOf)).size;
}

function zonesOf(nodes: readonly PlacementNode[]): (string | null)[] {
  return [...new Set(nodes.map((node) => node.zone))];
}

function countInZone(nodes: readonly PlacementNode[], zone: string | null): number {
  return nodes.reduce((count, node) => count + Number(node.zone === zone), 0);
}

function liveFirst(a: PlacementNode, b: PlacementNode): number {
  return Number(b.live) - Number(a.live);
}

function least<Item>(items: readonly Item[], compare: (a: Item, b: Item) => number): Item {
  return items.reduce((best, item) => (compare(item, best) < 0 ? item : best));
}
