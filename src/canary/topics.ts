// Each node's canary has a topic of its own, which that node leads.
import type { Membership } from '../control/membership.js';
import { placementNodes } from '../control/placement-nodes.js';
import { Load, placeTopic, type PlacementNode, seenFrom } from '../control/placement.js';
import { Refusal } from '../control/refusal.js';
import type { TopicCatalog } from '../control/topics.js';
import type { ClusterView, TopicInfo } from '../control/view.js';
import { canaryTenantOf, isCanaryTenant, poolOfCanaries } from '../tenancy/principal.js';
import { PARTITIONS } from './prober.js';

const STORE_TIMEOUT_MS = 2000;

/** Whatever the cluster's defaults are. */
const CONFIG = {
  'cleanup.policy': 'delete',
  'retention.ms': '3600000',
  'retention.bytes': '-1',
  'min.insync.replicas': '1',
};

export interface CanaryTopicsParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly catalog: TopicCatalog;
}

function canaryName(nodeId: number): string {
  return `node-${nodeId}`;
}

export class CanaryTopics {
  constructor(
    private readonly parts: CanaryTopicsParts,
    private readonly replicaCount: number,
  ) {}

  get own(): TopicInfo | undefined {
    const { view, nodeId } = this.parts;
    return view.topic(canaryTenantOf(view.nodes.get(nodeId)?.value.pool), canaryName(nodeId));
  }

  /** Does nothing while the node's pool cannot take a new topic with this node as its leader. */
  async create(): Promise<void> {
    const { nodeId, view, membership, catalog } = this.parts;
    const pool = view.nodes.get(nodeId)?.value.pool;
    const nodeIds = placeAround(nodeId, seenFrom(pool, placementNodes(view, membership)), this.replicaCount);
    if (nodeIds === undefined) return;
    const placement = PARTITIONS.map(() => nodeIds);
    const shape = { partitionCount: placement.length, replicaCount: nodeIds.length, placement };
    const spec = { tenant: canaryTenantOf(pool), name: canaryName(nodeId), config: CONFIG, ...shape };
    await catalog.create([spec], STORE_TIMEOUT_MS);
  }

  async deleteOwn(): Promise<void> {
    const { own } = this;
    if (own !== undefined) await this.parts.catalog.delete([own], STORE_TIMEOUT_MS);
  }

  /** A canary's topic is never moved, since that could hold up a drain. It is deleted, and its node makes another. */
  async deleteMisplaced(): Promise<void> {
    const { view, catalog } = this.parts;
    // Not by the nodes' pools: a topic may outlast the last node of its own.
    const misplaced = [...view.topicOwners()].filter(isCanaryTenant).flatMap((tenant) => {
      const pool = poolOfCanaries(tenant);
      const isStaying = (nodeId: number): boolean =>
        view.nodes.has(nodeId) && view.nodes.get(nodeId)?.value.pool === pool && !view.drains.has(nodeId);
      return [...view.topicsOf(tenant)].filter(({ name, partitions }) =>
        partitions.some(({ assignment: { nodeIds } }) => canaryName(nodeIds[0]!) !== name || !nodeIds.every(isStaying)),
      );
    });
    if (misplaced.length > 0) await catalog.delete(misplaced, STORE_TIMEOUT_MS);
  }
}

/** Nodes for a partition that `leaderId` leads. Its followers are those whose ids come next, which spreads them. */
export function placeAround(
  leaderId: number,
  nodes: readonly PlacementNode[],
  replicaCount: number,
): readonly number[] | undefined {
  const at = nodes.findIndex(({ nodeId }) => nodeId === leaderId);
  // Among nodes of equal load, placement takes the first.
  const placed = placeTopic([...nodes.slice(at), ...nodes.slice(0, at)], new Load(), 1, replicaCount);
  return placed instanceof Refusal || placed[0]![0] !== leaderId ? undefined : placed[0];
}
