import { ErrorCode } from '../../wire/errors.js';
import { isLearner, type Layout, layoutsByPool } from '../control/balance-layout.js';
import { compareAndSwap } from '../control/compare-and-swap.js';
import type { Membership } from '../control/membership.js';
import { draining, forgetting, undraining } from '../control/node-changes.js';
import { placementNodes } from '../control/placement-nodes.js';
import type { NodeRecord } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import type { MetadataStore, StoreTransaction } from '../control/store/store.js';
import type { Stored } from '../control/stored.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import { holdersOf } from '../replication/assignment.js';
import { isCanaryTenant, type Principal } from '../tenancy/principal.js';
import type { Audit } from './audit.js';

export interface NodeServiceParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly store: MetadataStore;
  readonly syncView: () => Promise<void>;
  readonly audit: Audit;
}

export interface NodeStatus {
  readonly nodeId: number;
  readonly zone: string | null;
  /** Null on a shared node. */
  readonly pool: string | null;
  readonly live: boolean;
  readonly draining: boolean;
  readonly acceptsReplicas: boolean;
  /** Of every tenant and the internal topics, including those that are arriving and departing. */
  replicas: number;
  leaders: number;
  arriving: number;
  departing: number;
  /** The replicas of a draining or dead node, and those of another pool, that cannot leave it, by cause. */
  readonly stuck: { noQuorum: number; noTarget: number };
}

/** The operator's view of the nodes. It spans all tenants, so only operators are led here. */
export class NodeService {
  constructor(private readonly parts: NodeServiceParts) {}

  /** By ascending id. */
  async list(): Promise<NodeStatus[]> {
    await this.parts.syncView();
    return [...this.survey().values()];
  }

  drain(principal: Principal, nodeId: number): Promise<Refusal | undefined> {
    const { drains } = this.parts.view;
    return this.change(principal, nodeId, 'draining a node', (node) =>
      drains.has(nodeId) ? undefined : draining(node),
    );
  }

  undrain(principal: Principal, nodeId: number): Promise<Refusal | undefined> {
    return this.change(principal, nodeId, 'no longer draining a node', () => {
      const drain = this.parts.view.drains.get(nodeId);
      return drain && undraining(drain);
    });
  }

  forget(principal: Principal, nodeId: number): Promise<Refusal | undefined> {
    return this.change(principal, nodeId, 'forgot a node', (node) => {
      const { live, replicas } = this.survey().get(nodeId)!;
      if (!live && replicas === 0) return forgetting(node);
      const problem = replicas > 0 ? `holds ${replicas} replica(s). Drain it first.` : 'is running. Stop it first.';
      return new Refusal(ErrorCode.PolicyViolation, `Node ${nodeId} ${problem}`);
    });
  }

  /** `decide` gives undefined if all is as it should be. */
  private async change(
    principal: Principal,
    nodeId: number,
    event: string,
    decide: (node: Stored<NodeRecord>) => StoreTransaction | Refusal | undefined,
  ): Promise<Refusal | undefined> {
    const { view, store } = this.parts;
    let hasTried = false;
    const refusal = await compareAndSwap<undefined>(store, () => {
      const node = view.nodes.get(nodeId);
      if (node === undefined && !hasTried)
        return new Refusal(ErrorCode.ResourceNotFound, `Node ${nodeId} is not registered.`);
      const transaction = node && decide(node);
      if (transaction instanceof Refusal) return transaction;
      hasTried ||= transaction !== undefined;
      return { outcome: undefined, transaction };
    });
    if (hasTried && refusal === undefined) this.parts.audit.record(principal, event, { node: nodeId });
    return refusal;
  }

  private survey(): Map<number, NodeStatus> {
    const { view, membership } = this.parts;
    const nodes = placementNodes(view, membership);
    const layoutOf = layoutsByPool(nodes);
    const statuses = new Map<number, NodeStatus>();
    for (const { nodeId, zone, pool, live, closed } of nodes) {
      const state = { live, draining: closed === 'draining', acceptsReplicas: layoutOf(pool).isTarget(nodeId) };
      const counts = { replicas: 0, leaders: 0, arriving: 0, departing: 0, stuck: { noQuorum: 0, noTarget: 0 } };
      statuses.set(nodeId, { nodeId, zone, pool: pool ?? null, ...state, ...counts });
    }
    for (const topic of view.allTopics()) {
      const layout = layoutOf(view.tenants.poolOf(topic.tenant));
      for (const partition of topic.partitions) this.count(partition, layout, statuses);
    }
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
      // A canary's topic is deleted instead of being moved.
      if ((status.live && !layout.isLeaving(nodeId)) || isCanaryTenant(partition.topic.tenant)) continue;
      if (!layout.hasQuorum(assignment)) status.stuck.noQuorum++;
      else if (isWanted && layout.replacement(nodeIds, nodeId, layout.targets) === undefined) status.stuck.noTarget++;
    }
  }
}
