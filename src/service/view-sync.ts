import type { Membership } from '../control/membership.js';
import type { PeerCalls } from '../replication/calls.js';

const PEER_WAIT_MS = 2000;

export interface ViewSyncParts {
  readonly nodeId: number;
  readonly membership: Membership;
  readonly calls: PeerCalls;
  readonly syncView: () => Promise<void>;
}

/**
 * Gives a function that has the other live nodes catch up with the store, so that a password or a right applies on all
 * of them by the time that its change is confirmed. A node that does not answer soon is left to catch up by itself.
 */
export function peerViewSync({ nodeId, membership, calls, syncView }: ViewSyncParts): () => Promise<void> {
  const ask = calls.define<null, void>('syncView', syncView);
  return async () => {
    const peers = membership.liveNodes().filter((node) => node.nodeId !== nodeId);
    await Promise.all(peers.map((peer) => ask(peer.nodeId, null, PEER_WAIT_MS)));
  };
}
