import type { Layout } from './balance-layout.js';
import type { Load } from './placement.js';

/** `nodeIds` and after them the least loaded nodes that fit, or undefined if too few do. Adds them to `load`. */
export function withMoreReplicas(
  layout: Layout,
  load: Load,
  nodeIds: readonly number[],
  count: number,
): readonly number[] | undefined {
  // How many may share a zone depends on the final count, so the open places are held by ids that no node has.
  const places = Array.from({ length: count }, (_, at) => nodeIds[at] ?? -1 - at);
  for (let at = nodeIds.length; at < count; at++) {
    const nodeId = layout.replacement(places, places[at]!, layout.targets, load);
    if (nodeId === undefined) return undefined;
    places[at] = nodeId;
  }
  load.add(nodeIds, -1);
  load.add(places);
  return places;
}
