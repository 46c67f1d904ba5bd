import { isLearner, Layout } from '../control/balance-layout.js';
import type { Membership } from '../control/membership.js';
import { draining, forgetting, undraining } from '../control/node-changes.js';
import { placementNodes } from '../control/placement-nodes.js';
import type { NodeRecord } from '../control/records.js';
import { type MetadataStore, type StoreTransaction, StoreUnavailableError } from '../control/store/store.js';
import type { Stored } from '../control/stored.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import { holdersOf } from '../replication/assignment.js';
import type { Logger } from '../telemetry/logger.js';

const ATTEMPTS_MAX = 3;

export interface NodeServiceParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly store: MetadataStore;
  readonly syncView: () => Promise<void>;
  readonly logger: Logger;
}

export interface NodeStatus {
  readonly nodeId: number;
  readonly zone: string | null;
  readonly live: boolean;
  readonly draining: boolean;
  readonly acceptsReplicas: boolean;
  /** Of every tenant and the internal topics, including those that are arriving and departing. */
  replicas: number;
  leaders: number;
  arriving: number;
  departing: number;
  /** The replicas of a draining or dead node that cannot leave it, by cause. */
  readonly stuck: { noQuorum: number; noTarget: number };
}

export interface NodeRefusal {
  readonly cause: 'unknown-node' | 'node-in-use' | 'store-unavailable';
  readonly message: string;
}

const STORE_UNAVAILABLE: NodeRefusal = {
  cause: 'store-unavailable',
  message: 'The metadata store did not confirm the change. It may still take effect, and is safe to ask for again.',
};

/** The operator's view of the nodes. It spans all tenants, so only the admin token leads here. */
export class NodeService {
  constructor(private readonly parts: NodeServiceParts) {}

  /** By ascending id. */
  async list(): Promise<NodeStatus[]> {
    await this.parts.syncView();
    return [...this.survey().values()];
  }

  drain(nodeId: number): Promise<NodeRefusal | undefined> {
    const { drains } = this.parts.view;
    return this.change(nodeId, 'draining a node', (node) => (drains.has(nodeId) ? undefined : draining(node)));
  }

  undrain(nodeId: number): Promise<NodeRefusal | undefined> {
    return this.change(nodeId, 'no longer draining a node', () => {
      const drain = this.parts.view.drains.get(nodeId);
      return drain && undraining(drain);
    });
  }

  forget(nodeId: number): Promise<NodeRefusal | undefined> {
    return this.change(nodeId, 'forgot a node', (node) => {
      const { live, replicas } = this.survey().get(nodeId)!;
      if (!live && replicas === 0) return forgetting(node);
      const problem = replicas > 0 ? `holds ${replicas} replica(s). Drain it first.` : 'is running. Stop it first.';
      return { cause: 'node-in-use', message: `Node ${nodeId} ${problem}` };
    });
  }

  /** `decide` gives undefined if all is as it should be. */
  private async change(
    nodeId: number,
    event: string,
    decide: (node: Stored<NodeRecord>) => StoreTransaction | NodeRefusal | undefined,
  ): Promise<NodeRefusal | undefined> {
    const { view, store, syncView, logger } = this.parts;
    try {
      for (let attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        await store.sync();
        const node = view.nodes.get(nodeId);
        if (node === undefined) return { cause: 'unknown-node', message: `Node ${nodeId} is not registered.` };
        const decision = decide(node);
        if (decision === undefined || 'cause' in decision) return decision;
        if ((await store.transact(decision)) === undefined) continue;
        logger.info({ node: nodeId }, event);
        await syncView();
        return undefined;
      }
    } catch (error) {
      if (!(error instanceof StoreUnavailableError)) throw error;
    }
    return STORE_UNAVAILABLE;
  }

  private survey(): Map<number, NodeStatus> {
    const { view, membership } = this.parts;
    const layout = new Layout(placementNodes(view, membership));
    const statuses = new Map<number, NodeStatus>();
    for (const { nodeId, zone, live, closed } of layout.nodes) {
      const state = { live, draining: closed === 'draining', acceptsReplicas: layout.targets.includes(nodeId) };
      const counts = { replicas: 0, leaders: 0, arriving: 0, departing: 0, stuck: { noQuorum: 0, noTarget: 0 } };
      statuses.set(nodeId, { nodeId, zone, ...state, ...counts });
    }
    for (const topic of view.allTopics())
      for (const partition of topic.partitions) this.count(partition, layout, statuses);
    return statuses;
  }

  private count(partition: PartitionInfo, layout: Layout, statuses: ReadonlyMap<number, NodeStatus>): void {
    const { assignment } = partition;
    const { nodeIds } = assignment;
    const leaderId = this.parts.membership.leaderOf(partition)?.nodeId;
    for (const nodeId of holdersOf(assignment)) {
      const status = statuses.get(nodeId);
      if (status === undefined) continue;
      const isWanted = nodeIds.includes(nodeId);
      status.replicas++;
      if (nodeId === leaderId) status.leaders++;
      if (!isWanted) status.departing++;
      else if (isLearner(assignment, nodeId)) status.arriving++;
      if (status.live && !status.draining) continue;
      if (!layout.hasQuorum(assignment)) status.stuck.noQuorum++;
      else if (isWanted && layout.replacement(nodeIds, nodeId, layout.targets) === undefined) status.stuck.noTarget++;
    }
  }
}
