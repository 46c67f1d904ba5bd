import type { Membership } from '../control/membership.js';
import type { ClusterView } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import { retainedBytes } from '../storage/retained-bytes.js';
import { type Bulletin, QuotaLedger, type Peer } from '../tenancy/quotas/ledger.js';
import type { Cluster } from './cluster.js';
import type { NodeParts } from './parts.js';

const BULLETIN_TIMEOUT_MS = 1000;

export interface LedgerWiring extends NodeParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly groupCount: (tenant: string) => number;
  /** Of the records that wait for a retry in those groups. */
  readonly waitingBytes: (tenant: string) => number;
  readonly payloadBytes: (tenant: string) => number;
}

/** Gives the ledger the tenants' limits, this node's counts and the way to the other nodes. */
export function wireLedger(parts: LedgerWiring, { calls, liveness, isolation }: Cluster): QuotaLedger {
  const { nodeId, view, membership, partitions, teardown } = parts;
  const tell = calls.define('quotas', (bulletin: Bulletin) => {
    ledger.receive(bulletin);
    return Promise.resolve(true);
  });
  const ledger: QuotaLedger = new QuotaLedger({
    ...parts,
    send: async (peerId, bulletin) => (await tell(peerId, bulletin, BULLETIN_TIMEOUT_MS)) === true,
    // A majority may take over the share of a node that nobody hears, as that loses its partitions. A minority may not.
    peers: (): Peer[] =>
      (isolation.isInMinority ? [...view.nodes.keys()] : membership.liveNodes().map((node) => node.nodeId))
        .filter((peerId) => peerId !== nodeId)
        .map((peerId) => ({ nodeId: peerId, processId: liveness.processOf(peerId) })),
    storedBytes(tenant) {
      let sizeBytes = parts.waitingBytes(tenant);
      for (const topic of view.topicsOf(tenant)) {
        for (const { logId, assignment } of topic.partitions) {
          const partition = assignment.leader?.nodeId === nodeId ? partitions.get(logId) : undefined;
          if (partition === undefined) continue;
          const remoteBytes = partition.remote?.stretchFrom(partition.firstOffset).bytes ?? 0;
          sizeBytes += retainedBytes(partition.log) + remoteBytes;
        }
      }
      return sizeBytes;
    },
  });
  const configure = (tenant: string): void => ledger.configure(tenant, view.tenants.get(tenant)?.quotas);
  for (const { name } of view.tenants.all()) configure(name);
  teardown.add(view.subscribe(({ tenants }) => tenants.forEach((name) => configure(name))));
  teardown.add(() => ledger.close());
  return ledger;
}
