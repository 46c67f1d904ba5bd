import type { Membership } from './membership.js';
import { hostOf, type PlacementNode } from './placement.js';
import type { ClusterView } from './view.js';

/** Every registered node as placement sees it, by ascending id. */
export function placementNodes(view: ClusterView, membership: Membership): PlacementNode[] {
  const liveIds = new Set(membership.liveNodes().map((node) => node.nodeId));
  const records = [...view.nodes.values()].map(({ value }) => value).sort((a, b) => a.nodeId - b.nodeId);
  // The cores of a host that comes back in another zone or pool register one by one, the lowest id first.
  const firstCores = new Map(records.toReversed().map((record) => [hostOf(record), record]));
  return records.map((record): PlacementNode => {
    const { nodeId, hostId } = record;
    const { zone, pool } = firstCores.get(hostOf(record))!;
    const node = { nodeId, hostId, zone, pool, live: liveIds.has(nodeId) };
    if (view.drains.has(nodeId)) return { ...node, closed: 'draining' };
    return node.live && !membership.acceptsReplicas(nodeId) ? { ...node, closed: 'disk' } : node;
  });
}
