import { ErrorCode } from '../../wire/errors.js';
import { formatAddress } from '../config/address.js';
import type { Settings } from '../config/settings.js';
import { layoutsByPool } from '../control/balance-layout.js';
import { planMoves } from '../control/balance-plan.js';
import type { Membership } from '../control/membership.js';
import { withMoreReplicas } from '../control/more-replicas.js';
import { type Edit, type EditParts, editPartitions } from '../control/partition-edits.js';
import { placementNodes } from '../control/placement-nodes.js';
import { findShortage, Load } from '../control/placement.js';
import { Refusal } from '../control/refusal.js';
import { encodeSnapshot } from '../control/restore/snapshot.js';
import type { PartitionInfo } from '../control/view.js';
import { isMoving, retarget } from '../control/voter-changes.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Audit } from './audit.js';
import type { NodeService, NodeStatus } from './nodes.js';

const EDIT_TIMEOUT_MS = 30_000;
/** What keeps a partition through the loss of a zone. */
const SAFE_REPLICAS = 3;
const REHEARSED_MOVES_MAX = 10_000;
/** Each handover pauses its partition's writes. */
const HANDOVERS_AT_ONCE = 128;

export interface ClusterAdminParts extends EditParts {
  readonly membership: Membership;
  readonly settings: Settings;
  readonly access: Access;
  readonly audit: Audit;
  readonly nodes: NodeService;
  readonly syncView: () => Promise<void>;
  readonly confirmView: () => Promise<boolean>;
  readonly requestHandover: (partition: PartitionInfo) => void;
}

export interface ClusterStatus {
  readonly clusterId: string;
  readonly controllerId: number;
  readonly store: 'embedded' | 'etcd';
  readonly reachesStore: boolean;
  /** The store answers, every node is live, and every partition has a leader and all of its voters in sync. */
  readonly healthy: boolean;
  /** Of every tenant and the internal topics. */
  readonly partitions: {
    readonly total: number;
    readonly leaderless: number;
    readonly underReplicated: number;
    readonly moving: number;
    readonly fewerThanThreeReplicas: number;
  };
  readonly nodes: readonly (NodeStatus & { readonly listeners: readonly string[] })[];
}

export interface PlannedMove {
  readonly tenant: string;
  readonly topic: string;
  readonly partition: number;
  readonly from: readonly number[];
  readonly to: readonly number[];
  readonly reason: string;
}

export interface RebalanceRound {
  readonly moves: readonly PlannedMove[];
  /** Partitions that were moving already. */
  readonly moving: number;
  /** Those whose preferred node is fit to lead, and does not. */
  readonly leadersToReturn: number;
}

/** The operator's work on the whole cluster. Except for `replicate`, the caller has checked that it is one. */
export class ClusterAdmin {
  constructor(private readonly parts: ClusterAdminParts) {}

  async status(): Promise<ClusterStatus> {
    const { view, membership, settings, confirmView } = this.parts;
    const [reachesStore, statuses] = await Promise.all([confirmView(), this.parts.nodes.list()]);
    const nodes = statuses.map((node) => ({
      ...node,
      listeners: view.nodes.get(node.nodeId)?.value.listeners.map(formatAddress) ?? [],
    }));
    const all = this.allPartitions();
    const count = (test: (partition: PartitionInfo) => boolean): number => all.filter(test).length;
    const partitions = {
      total: all.length,
      leaderless: count((each) => membership.leaderOf(each) === undefined),
      underReplicated: count((each) => membership.inSyncNodeIds(each).length < each.assignment.voters.length),
      moving: count(({ assignment }) => isMoving(assignment)),
      fewerThanThreeReplicas: count(({ assignment }) => assignment.nodeIds.length < SAFE_REPLICAS),
    };
    return {
      clusterId: view.cluster!.clusterId,
      controllerId: membership.controllerId(),
      store: settings['etcd.endpoints'].length > 0 ? 'etcd' : 'embedded',
      reachesStore,
      healthy:
        reachesStore && nodes.every(({ live }) => live) && partitions.leaderless + partitions.underReplicated === 0,
      partitions,
      nodes,
    };
  }

  /** One round of what the controller does by itself, whether or not that is switched on. */
  async rebalance(principal: Principal, dryRun: boolean): Promise<RebalanceRound | Refusal> {
    const { view, membership, settings, syncView, requestHandover, audit } = this.parts;
    await syncView();
    const all = this.allPartitions();
    const moving = all.filter(({ assignment }) => isMoving(assignment)).length;
    const plan = planMoves(placementNodes(view, membership), all, {
      movesMax: dryRun ? REHEARSED_MOVES_MAX : settings['replica.moves.max'],
      balancesReplicas: true,
      balancesLeaders: true,
      poolOf: (tenant) => view.tenants.poolOf(tenant),
    });
    const moves = plan.map(({ partition: { topic, index, assignment }, nodeIds: to, reason }) => {
      return { tenant: topic.tenant, topic: topic.name, partition: index, from: assignment.nodeIds, to, reason };
    });
    const misled = all.filter((partition) => this.hasWrongLeader(partition));
    if (!dryRun) {
      const refusal = await this.retargetAll(new Map(plan.map(({ partition, nodeIds }) => [partition, nodeIds])));
      if (refusal !== undefined) return refusal;
      if (moves.length > 0) audit.record(principal, 'rebalancing', { moves: moves.length });
      for (const partition of misled.slice(0, HANDOVERS_AT_ONCE)) requestHandover(partition);
    }
    return { moves, moving, leadersToReturn: misled.length };
  }

  /**
   * Gives `count` replicas to the partitions that have fewer: those of one of the caller's topics, or else all of the
   * cluster's. It returns once the moves are recorded. If any partition has no room, none is changed.
   */
  async replicate(
    principal: Principal,
    count: number,
    dryRun: boolean,
    topic?: string,
  ): Promise<{ partitions: number } | Refusal> {
    const { view, membership, access, syncView, audit } = this.parts;
    const denial = access.checkOperator(principal, 'Alter');
    if (denial !== undefined) return denial;
    await syncView();
    const invalid = (message: string): Refusal => new Refusal(ErrorCode.InvalidReplicationFactor, message);
    const all = this.allPartitions();
    const scope = topic === undefined ? all : (view.topic(principal.tenant, topic)?.partitions ?? []);
    if (topic !== undefined && scope.some(({ assignment }) => assignment.nodeIds.length > count))
      return invalid('The number of replicas can only be raised here. Lower it by reassigning the partitions.');
    const layoutOf = layoutsByPool(placementNodes(view, membership));
    const load = new Load();
    for (const { assignment } of all) load.add(assignment.nodeIds);
    const targets = new Map<PartitionInfo, readonly number[]>();
    for (const partition of scope) {
      const { nodeIds } = partition.assignment;
      if (nodeIds.length >= count) continue;
      const layout = layoutOf(view.tenants.poolOf(partition.topic.tenant));
      const more = withMoreReplicas(layout, load, nodeIds, count);
      if (more === undefined) {
        const cause = findShortage(layout.nodes, count) ?? 'too few live nodes in other zones take replicas';
        return invalid(`${partition.topic.name}-${partition.index} cannot have ${count} replicas: ${cause}.`);
      }
      targets.set(partition, more);
    }
    const refusal = dryRun ? undefined : await this.retargetAll(targets);
    if (!dryRun && targets.size > 0)
      audit.record(principal, 'replicas added', { topic, replicas: count, partitions: targets.size });
    return refusal ?? { partitions: targets.size };
  }

  /** As JSON. It works while etcd is away too, since a node's memory may then be all that is left of the metadata. */
  async backUp(principal: Principal): Promise<Buffer[]> {
    const { view, clock, confirmView, audit } = this.parts;
    const isCurrent = await confirmView();
    audit.record(principal, 'metadata backed up', { revision: view.revision });
    return encodeSnapshot(view, clock, { isCurrent });
  }

  /** A partition that something else has moved since it was planned for is left to that. */
  private async retargetAll(targets: ReadonlyMap<PartitionInfo, readonly number[]>): Promise<Refusal | undefined> {
    const edits = new Map<PartitionInfo, Edit>();
    for (const [partition, nodeIds] of targets) {
      const before = partition.assignment.nodeIds.join();
      edits.set(partition, () =>
        partition.assignment.nodeIds.join() === before ? retarget(partition.assignment, nodeIds) : 'done',
      );
    }
    const refusals = await editPartitions(this.parts, edits, EDIT_TIMEOUT_MS);
    return [...refusals.values()].find(({ errorCode }) => errorCode !== ErrorCode.UnknownTopicOrPartition);
  }

  private hasWrongLeader(partition: PartitionInfo): boolean {
    const { membership } = this.parts;
    const preferredId = partition.assignment.nodeIds[0]!;
    if (isMoving(partition.assignment) || membership.leaderOf(partition)?.nodeId === preferredId) return false;
    return membership.inSyncNodeIds(partition).includes(preferredId) && membership.acceptsReplicas(preferredId);
  }

  private allPartitions(): PartitionInfo[] {
    return [...this.parts.view.allTopics()].flatMap((topic) => topic.partitions);
  }
}
