import { systemRandom } from '../../platform/random.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import type { Assignment } from '../../replication/assignment.js';
import type { Membership } from '../membership.js';
import { type ClusterRecord, keys, METADATA_FORMAT_VERSION, type NodeRecord } from '../records.js';
import { MemoryServer } from '../store/testing/memory-store.js';
import { ClusterView, type PartitionInfo } from '../view.js';

export const CLUSTER_ID = 'Y2x1c3Rlci1pZC0xNi1ieQ';

/** Registered nodes around an in-memory store, on a manual clock. Node `i` is in `zones[i]` and listens on 9000 + i. */
export class MetadataRig {
  readonly clock = new ManualClock();
  readonly server = new MemoryServer();
  readonly unheardNodeIds = new Set<number>();
  readonly deadNodeIds = new Set<number>();
  /** Past their first disk watermark. */
  readonly fullNodeIds = new Set<number>();

  constructor(
    zones: readonly (string | null)[] = ['a', 'b', 'c'],
    poolsByNodeId: Readonly<Record<number, string>> = {},
  ) {
    const cluster: ClusterRecord = { formatVersion: METADATA_FORMAT_VERSION, clusterId: CLUSTER_ID };
    this.server.table.apply([{ put: keys.cluster, value: JSON.stringify(cluster) }]);
    for (const [nodeId, zone] of zones.entries()) {
      const listeners = [{ host: '127.0.0.1', port: 9000 + nodeId }];
      const pool = poolsByNodeId[nodeId];
      const node: NodeRecord = { nodeId, processId: nodeId + 1, zone, listeners, peer: null, ...(pool && { pool }) };
      this.server.table.apply([{ put: keys.node(nodeId), value: JSON.stringify(node) }]);
    }
  }

  /** What one node's catalog and services are made from. */
  connect() {
    const store = this.server.connect();
    const view = new ClusterView(this.clock);
    store.watch(view);
    const liveNodes = (): NodeRecord[] =>
      [...view.nodes.values()].map(({ value }) => value).filter(({ nodeId }) => !this.deadNodeIds.has(nodeId));
    const membership: Membership = {
      liveNodes,
      controllerId: () => liveNodes()[0]?.nodeId ?? -1,
      leaderOf: ({ assignment }) => liveNodes().find(({ nodeId }) => nodeId === assignment.leader?.nodeId),
      hears: (nodeId) => !this.deadNodeIds.has(nodeId) && !this.unheardNodeIds.has(nodeId),
      acceptsReplicas: (nodeId) => !this.fullNodeIds.has(nodeId),
      inSyncNodeIds: ({ assignment }) =>
        assignment.voters.map(({ nodeId }) => nodeId).filter((id) => !this.deadNodeIds.has(id)),
    };
    const syncView = (): Promise<void> => store.sync().catch(() => {});
    return { store, view, membership, syncView, clock: this.clock, random: systemRandom };
  }

  /** Does what the controller would: names the first live node, in a new epoch. */
  async elect(partition: PartitionInfo, changes: Partial<Assignment> = {}): Promise<void> {
    const { epoch, nodeIds } = partition.assignment;
    const nodeId = nodeIds.find((id) => !this.deadNodeIds.has(id)) ?? -1;
    const voters = nodeIds.map((id) => ({ nodeId: id, replicaId: 1 }));
    const leader = { nodeId, processId: nodeId + 1 };
    const assignment: Assignment = { epoch: epoch + 1, leader, nodeIds, voters, nextVoters: null, ...changes };
    const put = keys.partition(partition.topic.topicId, partition.index);
    await this.server.connect().transact({ expect: [], apply: [{ put, value: JSON.stringify(assignment) }] });
  }

  /** Moves time on until `work` is done, and tells how much that took. */
  async timed<Value>(work: Value | Promise<Value>): Promise<{ value: Value; elapsedMs: number }> {
    const startMs = this.clock.monotonicMs();
    let done = false;
    const finishing = Promise.resolve(work).finally(() => (done = true));
    finishing.catch(() => {});
    await this.clock.settle();
    while (!done) await this.clock.advance(10);
    return { value: await finishing, elapsedMs: this.clock.monotonicMs() - startMs };
  }

  async finish<Value>(work: Value | Promise<Value>): Promise<Value> {
    return (await this.timed(work)).value;
  }
}
