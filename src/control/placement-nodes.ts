import type { Membership } from './membership.js';
import { hostOf, type PlacementNode } from './placement.js';
import type { ClusterView } from './view.js';

/** Every registered node as placement sees it, by ascending id. */
export function placementNodes(view: ClusterView, membership: Membership): PlacementNode[] {
  const liveIds = new Set(membership.liveNodes().map((node) => node.nodeId));
  const records = [...view.nodes.values()].map(({ value }) => value).sort((a, b) => a.nodeId - b.nodeId);
  // The cores of a host that comes back in another zone register one by one, the lowest id first.
  const zonesByHost = new Map(records.toReversed().map((record) => [hostOf(record), record.zone]));
  return records.map((record): PlacementNode => {
    const { nodeId, hostId } = record;
    const node = { nodeId, hostId, zone: zonesByHost.get(hostOf(record)) ?? null, live: liveIds.has(nodeId) };
    if (view.drains.has(nodeId)) return { ...node, closed: 'draining' };
    return node.live && !membership.acceptsReplicas(nodeId) ? { ...node, closed: 'disk' } : node;
  });
}
