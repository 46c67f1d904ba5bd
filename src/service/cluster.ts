import type { Membership } from '../control/membership.js';
import type { ClusterView } from '../control/view.js';
import { assert } from '../platform/assert.js';
import type { Clock } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';

/**
 * librdkafka drops the new leaders of a reply that also omits the old leader's node, and takes up to two seconds to
 * ask again. So a node stays listed until clients have had time to move away from it.
 */
export const LISTED_AFTER_DEATH_MS = 3000;

export interface ClusterServiceParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly clock: Clock;
}

export interface NodeDescription {
  readonly nodeId: number;
  readonly zone: string | null;
  readonly host: string;
  readonly port: number;
  readonly live: boolean;
  /** Whether Metadata names it. */
  readonly isListed: boolean;
}

export interface ClusterDescription {
  readonly clusterId: string;
  readonly controllerId: number;
  /** The registered nodes that have the caller's listener, by ascending id. */
  readonly nodes: readonly NodeDescription[];
}

/** Describes the cluster's nodes. */
export class ClusterService {
  private readonly lastLiveMs = new Map<number, number>();

  constructor(private readonly parts: ClusterServiceParts) {}

  /** Call a few times a second. */
  review(): void {
    const { membership, clock } = this.parts;
    for (const { nodeId } of membership.liveNodes()) this.lastLiveMs.set(nodeId, clock.monotonicMs());
  }

  /** Every tenant sees the same nodes. */
  describe(_principal: Principal, listenerIndex: number): ClusterDescription {
    const { view, membership, clock } = this.parts;
    assert(view.cluster !== undefined, 'a client is served before the cluster has an id');
    const liveIds = new Set(membership.liveNodes().map((node) => node.nodeId));
    const nodes = [...view.nodes.values()].flatMap(({ value: { nodeId, zone, listeners } }) => {
      const address = listeners[listenerIndex];
      const live = liveIds.has(nodeId);
      const isListed = live || clock.monotonicMs() - (this.lastLiveMs.get(nodeId) ?? -Infinity) < LISTED_AFTER_DEATH_MS;
      return address === undefined ? [] : { nodeId, zone, host: address.host, port: address.port, live, isListed };
    });
    nodes.sort((a, b) => a.nodeId - b.nodeId);
    return { clusterId: view.cluster.clusterId, controllerId: membership.controllerId(), nodes };
  }
}
