import type { Membership } from './membership.js';
import type { PlacementNode } from './placement.js';
import type { ClusterView } from './view.js';

/** Every registered node as placement sees it, by ascending id. */
export function placementNodes(view: ClusterView, membership: Membership): PlacementNode[] {
  const liveIds = new Set(membership.liveNodes().map((node) => node.nodeId));
  const nodes = [...view.nodes.values()].map(({ value: { nodeId, zone } }): PlacementNode => {
    const node = { nodeId, zone, live: liveIds.has(nodeId) };
    if (view.drains.has(nodeId)) return { ...node, closed: 'draining' };
    return node.live && !membership.acceptsReplicas(nodeId) ? { ...node, closed: 'disk' } : node;
  });
  return nodes.sort((a, b) => a.nodeId - b.nodeId);
}
