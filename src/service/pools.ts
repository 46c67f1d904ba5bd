import { ErrorCode } from '../../wire/errors.js';
import { quote } from '../config/setting-error.js';
import type { Settings } from '../config/settings.js';
import { type Layout, layoutsByPool } from '../control/balance-layout.js';
import type { Membership } from '../control/membership.js';
import { placementNodes } from '../control/placement-nodes.js';
import { findShortage, type PlacementNode } from '../control/placement.js';
import { Refusal } from '../control/refusal.js';
import { type PoolRecord, tenantKeys } from '../control/tenant-records.js';
import { type TenantWriter, unknownTenant } from '../control/tenant-writer.js';
import type { ClusterView } from '../control/view.js';
import { isMoving } from '../control/voter-changes.js';
import { type Assignment, holdersOf } from '../replication/assignment.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';
import type { Audit } from './audit.js';

export interface PoolServiceParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly tenantWriter: TenantWriter;
  readonly access: Access;
  readonly syncView: () => Promise<void>;
  readonly settings: Pick<Settings, 'default.replication.factor'>;
  readonly metrics: Metrics;
  readonly audit: Audit;
}

type Stage = 'placed' | 'moving' | 'waiting' | 'stuck';

export interface PoolStatus {
  readonly tenant: string;
  /** Null on the shared nodes. */
  readonly pool: string | null;
  readonly nodeIds: readonly number[];
  /** How many of the tenant's partitions are at each stage of the way there. */
  readonly partitions: Readonly<Record<Stage, number>>;
}

/** Pins tenants to pools of nodes. It only records the wish, which the controller's balancer carries out. */
export class PoolService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: PoolServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  async describe(principal: Principal, tenant: string): Promise<PoolStatus | Refusal> {
    const { access, syncView } = this.parts;
    await syncView();
    return this.refusals.count(principal, access.checkOperator(principal, 'Describe') ?? this.statusOf(tenant));
  }

  /** With no pool, the tenant goes back to the shared nodes. */
  async pin(principal: Principal, tenant: string, pool: string | undefined): Promise<PoolStatus | Refusal> {
    const isChanged = this.parts.access.checkOperator(principal, 'Alter') ?? (await this.record(tenant, pool));
    if (isChanged === true)
      this.parts.audit.record(principal, pool === undefined ? 'tenant unpinned' : 'tenant pinned', { tenant, pool });
    return this.refusals.count(principal, isChanged instanceof Refusal ? isChanged : this.statusOf(tenant));
  }

  private record(tenant: string, pool: string | undefined): Promise<boolean | Refusal> {
    const { view, tenantWriter } = this.parts;
    const key = tenantKeys.pool(tenant);
    return tenantWriter.change<boolean>(tenant, () => {
      if (view.tenants.poolOf(tenant) === pool) return { outcome: false };
      const write =
        pool === undefined ? { delete: key } : { put: key, value: JSON.stringify({ pool } satisfies PoolRecord) };
      return this.checkRoom(tenant, pool) ?? { outcome: true, apply: [write] };
    });
  }

  /** The nodes must be able to take every partition that the tenant has, and a new topic. */
  private checkRoom(tenant: string, pool: string | undefined): Refusal | undefined {
    const { view, settings } = this.parts;
    const nodes = this.nodesIn(pool);
    if (pool !== undefined && nodes.length === 0)
      return new Refusal(ErrorCode.ResourceNotFound, `No node is in pool ${quote(pool)}. Start its nodes with --pool.`);
    const needs = new Map([[settings['default.replication.factor'], 'a new topic']]);
    for (const { name, partitions } of view.topicsOf(tenant))
      for (const { assignment } of partitions) needs.set(assignment.nodeIds.length, `topic ${name}`);
    for (const [replicaCount, subject] of needs) {
      const problem = findShortage(nodes, replicaCount);
      if (problem === undefined) continue;
      const place = pool === undefined ? 'The shared nodes' : `Pool ${quote(pool)}`;
      const message = `${place} cannot hold the ${replicaCount} replica(s) of ${subject}: ${problem}.`;
      return new Refusal(ErrorCode.PolicyViolation, message);
    }
    return undefined;
  }

  private statusOf(tenant: string): PoolStatus | Refusal {
    const { view, membership } = this.parts;
    if (view.tenants.get(tenant) === undefined) return unknownTenant(tenant);
    const pool = view.tenants.poolOf(tenant);
    const layout = layoutsByPool(placementNodes(view, membership))(pool);
    const partitions = { placed: 0, moving: 0, waiting: 0, stuck: 0 };
    for (const topic of view.topicsOf(tenant))
      for (const { assignment } of topic.partitions) partitions[stageOf(assignment, layout)]++;
    return { tenant, pool: pool ?? null, nodeIds: this.nodesIn(pool).map(({ nodeId }) => nodeId), partitions };
  }

  private nodesIn(pool: string | undefined): PlacementNode[] {
    return placementNodes(this.parts.view, this.parts.membership).filter((node) => node.pool === pool);
  }
}

function stageOf(assignment: Assignment, layout: Layout): Stage {
  const foreignIds = holdersOf(assignment).filter((nodeId) => layout.isForeign(nodeId));
  if (foreignIds.length === 0) return 'placed';
  if (!layout.hasQuorum(assignment)) return 'stuck';
  if (isMoving(assignment)) return 'moving';
  const canGo = (nodeId: number): boolean =>
    layout.replacement(assignment.nodeIds, nodeId, layout.targets) !== undefined;
  return foreignIds.some(canGo) ? 'waiting' : 'stuck';
}
