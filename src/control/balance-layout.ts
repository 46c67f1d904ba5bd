import { type Assignment, majorityOf, NO_REPLICA } from '../replication/assignment.js';
import { hostOf, type Load, type PlacementNode, replicasPerZoneMax, seenFrom } from './placement.js';

export interface BalanceNode extends PlacementNode {
  /** Dead for so long that it is not expected back. */
  readonly lost?: boolean;
}

export function isLearner({ voters }: Assignment, nodeId: number): boolean {
  return !voters.some((voter) => voter.nodeId === nodeId);
}

/** Gives the layout for the tenants of a pool, or with none for those on the shared nodes. */
export function layoutsByPool(nodes: readonly BalanceNode[]): (pool: string | undefined) => Layout {
  const layouts = new Map<string | undefined, Layout>();
  return (pool) => {
    let layout = layouts.get(pool);
    if (layout === undefined) layouts.set(pool, (layout = new Layout(seenFrom(pool, nodes))));
    return layout;
  };
}

/** What the state of the nodes allows. It knows nothing of how full they are. */
export class Layout {
  /** The nodes that may be given replicas. */
  readonly targets: readonly number[];
  private readonly nodesById: ReadonlyMap<number, BalanceNode>;
  private readonly perZoneMaxByCount: number[] = [];

  constructor(readonly nodes: readonly BalanceNode[]) {
    this.nodesById = new Map(nodes.map((node) => [node.nodeId, node]));
    this.targets = nodes.map(({ nodeId }) => nodeId).filter((nodeId) => this.isTarget(nodeId));
  }

  isTarget(nodeId: number): boolean {
    const node = this.nodesById.get(nodeId);
    return node?.live === true && node.closed === undefined;
  }

  isForeign(nodeId: number): boolean {
    return this.nodesById.get(nodeId)?.closed === 'foreign';
  }

  isLive(nodeId: number): boolean {
    return this.nodesById.get(nodeId)?.live === true;
  }

  /** A move may name a node that was being forgotten at that moment. */
  isLost(nodeId: number): boolean {
    const node = this.nodesById.get(nodeId);
    return node === undefined || node.lost === true;
  }

  /** Whether the node should end up with nothing of this pool's. */
  isLeaving(nodeId: number): boolean {
    return this.isLost(nodeId) || this.isForeign(nodeId) || this.nodesById.get(nodeId)?.closed === 'draining';
  }

  /** Of the present voters only: a move that cannot reach its new ones can still be sent elsewhere. */
  hasQuorum({ voters }: Assignment): boolean {
    const present = voters.filter(({ nodeId, replicaId }) => replicaId !== NO_REPLICA && this.isLive(nodeId));
    return present.length >= majorityOf(voters.length);
  }

  /** Whether the host and the zone of `nodeId` have room for it, if it takes the place of `from`. */
  fits(nodeIds: readonly number[], from: number, nodeId: number): boolean {
    const node = this.nodesById.get(nodeId);
    if (node === undefined) return true;
    let neighbourCount = 0;
    for (const otherId of nodeIds) {
      const other = otherId === from || otherId === nodeId ? undefined : this.nodesById.get(otherId);
      if (other === undefined || other.zone !== node.zone) continue;
      if (hostOf(other) === hostOf(node)) return false;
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
