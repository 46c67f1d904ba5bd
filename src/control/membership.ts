import type { NodeRecord } from './records.js';
import type { PartitionInfo } from './view.js';

/** What this node currently believes about the others. Good for routing and placement, never for safety. */
export interface Membership {
  /** Nodes that this one or a peer can hear, this one included, by ascending id. */
  liveNodes(): NodeRecord[];
  /** Always a live node, even while the store is away. */
  controllerId(): number;
  /** The partition's leader, if it has one and that process is alive. */
  leaderOf(partition: PartitionInfo): NodeRecord | undefined;
  /** Whether this node itself hears the other. Until the rest agree that it does not, the other still counts as alive. */
  hears(nodeId: number): boolean;
  /** False if the node's disk has reached its first watermark. */
  acceptsReplicas(nodeId: number): boolean;
  /** The live voters that are caught up. */
  inSyncNodeIds(partition: PartitionInfo): number[];
}
