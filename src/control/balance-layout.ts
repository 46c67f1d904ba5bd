import { type Assignment, majorityOf, NO_REPLICA } from '../replication/assignment.js';
import { hostOf, type Load, type PlacementNode, replicasPerZoneMax } from './placement.js';

export interface BalanceNode extends PlacementNode {
  /** Dead for so long that it is not expected back. */
  readonly lost?: boolean;
}

export function isLearner({ voters }: Assignment, nodeId: number): boolean {
  return !voters.some((voter) => voter.nodeId === nodeId);
}

/** What the state of the nodes allows. It knows nothing of how full they are. */
export class Layout {
  /** The nodes that may be given replicas. */
  readonly targets: readonly number[];
  private readonly nodesById: ReadonlyMap<number, BalanceNode>;
  /** The other nodes of each node's zone. */
  private readonly neighbours = new Map<number, number[]>();
  private readonly perZoneMaxByCount: number[] = [];

  constructor(readonly nodes: readonly BalanceNode[]) {
    this.nodesById = new Map(nodes.map((node) => [node.nodeId, node]));
    for (const node of nodes) {
      const others = nodes.filter((other) => other !== node && other.zone === node.zone);
      this.neighbours.set(
        node.nodeId,
        others.map(({ nodeId }) => nodeId),
      );
    }
    this.targets = nodes.filter(({ live, closed }) => live && closed === undefined).map(({ nodeId }) => nodeId);
  }

  isLive(nodeId: number): boolean {
    return this.nodesById.get(nodeId)?.live === true;
  }

  /** A move may name a node that was being forgotten at that moment. */
  isLost(nodeId: number): boolean {
    const node = this.nodesById.get(nodeId);
    return node === undefined || node.lost === true;
  }

  /** Whether the node should end up with nothing. */
  isLeaving(nodeId: number): boolean {
    return this.isLost(nodeId) || this.nodesById.get(nodeId)?.closed === 'draining';
  }

  /** Of the present voters only: a move that cannot reach its new ones can still be sent elsewhere. */
  hasQuorum({ voters }: Assignment): boolean {
    const present = voters.filter(({ nodeId, replicaId }) => replicaId !== NO_REPLICA && this.isLive(nodeId));
    return present.length >= majorityOf(voters.length);
  }

  /** Whether the host and the zone of `nodeId` have room for it, if it takes the place of `from`. */
  fits(nodeIds: readonly number[], from: number, nodeId: number): boolean {
    let neighbourCount = 0;
    for (const other of this.neighbours.get(nodeId) ?? []) {
      if (other === from || !nodeIds.includes(other)) continue;
      if (hostOf(this.nodesById.get(other)!) === hostOf(this.nodesById.get(nodeId)!)) return false;
      neighbourCount++;
    }
    const { length } = nodeIds;
    return neighbourCount < (this.perZoneMaxByCount[length] ??= replicasPerZoneMax(this.nodes, length));
  }

  /** The least loaded of `among` that can take over the replica on `from`. */
  replacement(nodeIds: readonly number[], from: number, among: readonly number[], load?: Load): number | undefined {
    let best: number | undefined;
    for (const nodeId of among) {
      const isBetter = best === undefined || (load !== undefined && load.replicasOn(nodeId) < load.replicasOn(best));
      if (isBetter && !nodeIds.includes(nodeId) && this.fits(nodeIds, from, nodeId)) best = nodeId;
    }
    return best;
  }
}
