import { ErrorCode } from '../../wire/errors.js';
import { isLearner } from '../control/balance-layout.js';
import { type Edit, type EditParts, editPartitions, UNKNOWN_PARTITION } from '../control/partition-edits.js';
import { placementNodes } from '../control/placement-nodes.js';
import { seenFrom } from '../control/placement.js';
import { Refusal } from '../control/refusal.js';
import type { PartitionInfo } from '../control/view.js';
import { isMoving } from '../control/voter-changes.js';
import { holdersOf } from '../replication/assignment.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { AdminRefusals } from './admin-refusals.js';
import type { Audit } from './audit.js';
import {
  cancellation,
  type ElectionParts,
  NOT_NEEDED,
  preferredElection,
  reassignment,
  uncleanElection,
} from './move-edits.js';
import { boundTimeout } from './topic-requests.js';

/** Kafka's numbers. */
export const ElectionType = { Preferred: 0, Unclean: 1 } as const;
export type ElectionType = (typeof ElectionType)[keyof typeof ElectionType];

const REPEATED = new Refusal(ErrorCode.InvalidRequest, 'The partition is named more than once.');

export interface MoveServiceParts extends EditParts, ElectionParts {
  readonly syncView: () => Promise<void>;
  readonly access: Access;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly audit: Audit;
}

export interface PartitionName {
  readonly topic: string;
  readonly index: number;
}

export interface Reassignment extends PartitionName {
  /** Null cancels the move that is under way. */
  readonly nodeIds: readonly number[] | null;
}

export interface PartitionAnswer extends PartitionName {
  readonly refusal: Refusal | undefined;
}

export interface OngoingMove extends PartitionName {
  /** The old nodes and the new together. */
  readonly nodeIds: readonly number[];
  readonly adding: readonly number[];
  readonly removing: readonly number[];
}

/** Moves the replicas and leaders of the caller's tenant's partitions, from any node. */
export class MoveService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: MoveServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** One answer for each request, in order, once its move is recorded. The copying goes on after that. */
  async reassign(
    principal: Principal,
    requests: readonly Reassignment[],
    { timeoutMs, allowResizing }: { timeoutMs: number; allowResizing: boolean },
  ): Promise<PartitionAnswer[] | Refusal> {
    const { access, view, membership, syncView, audit } = this.parts;
    await syncView();
    const denial = access.checkOperator(principal, 'Alter');
    if (denial !== undefined) return this.refusals.count(principal, denial);
    const nodes = seenFrom(view.tenants.poolOf(principal.tenant), placementNodes(view, membership));
    const mentions = new Map<PartitionInfo | undefined, number>();
    for (const request of requests) {
      const partition = this.find(principal, request);
      mentions.set(partition, (mentions.get(partition) ?? 0) + 1);
    }
    const answers = await this.edit(principal, requests, timeoutMs, (partition, { nodeIds }) => {
      if (mentions.get(partition) !== 1) return () => REPEATED;
      return nodeIds === null ? cancellation(partition) : reassignment(partition, nodeIds, nodes, allowResizing);
    });
    for (const [at, { topic, index, refusal }] of answers.entries()) {
      const { nodeIds } = requests[at]!;
      const action = nodeIds === null ? 'reassignment cancelled' : 'partition reassigned';
      if (refusal === undefined) audit.record(principal, action, { topic, partition: index, nodeIds });
    }
    return this.counted(principal, answers);
  }

  /** The balancer's moves are listed too. Names that are unknown are left out, as Kafka leaves them. */
  async list(principal: Principal, names: readonly PartitionName[] | null): Promise<OngoingMove[] | Refusal> {
    await this.parts.syncView();
    const denial = this.parts.access.check(principal, 'Describe', 'Cluster');
    if (denial !== undefined) return this.refusals.count(principal, denial);
    const partitions = names?.flatMap((name) => this.find(principal, name) ?? []) ?? this.partitionsOf(principal);
    return [...new Set(partitions.filter(({ assignment }) => isMoving(assignment)))].map((partition) => {
      const { assignment } = partition;
      const nodeIds = holdersOf(assignment);
      const adding = assignment.nodeIds.filter((nodeId) => isLearner(assignment, nodeId));
      const removing = nodeIds.filter((nodeId) => !assignment.nodeIds.includes(nodeId));
      return { ...nameOf(partition), nodeIds, adding, removing };
    });
  }

  /** One answer for each name, in order. With null, one for each partition that needed an election. */
  async elect(
    principal: Principal,
    type: ElectionType,
    names: readonly PartitionName[] | null,
    timeoutMs: number,
  ): Promise<PartitionAnswer[] | Refusal> {
    const { access, syncView, logger, audit } = this.parts;
    await syncView();
    const denial = access.checkOperator(principal, 'Alter');
    if (denial !== undefined) return this.refusals.count(principal, denial);
    const election = type === ElectionType.Preferred ? preferredElection : uncleanElection;
    const wanted = names ?? this.partitionsOf(principal).map(nameOf);
    const answers = await this.edit(principal, wanted, timeoutMs, (partition) => election(partition, this.parts));
    for (const { topic, index, refusal } of answers) {
      if (refusal !== undefined) continue;
      const isUnclean = type === ElectionType.Unclean;
      audit.record(principal, 'leader elected', { topic, partition: index, unclean: isUnclean });
      if (isUnclean)
        logger.warn(
          { tenant: principal.tenant, topic, partition: index },
          'held an unclean election; records may have been lost',
        );
    }
    return this.counted(principal, names === null ? answers.filter(({ refusal }) => refusal !== NOT_NEEDED) : answers);
  }

  private async edit<Name extends PartitionName>(
    principal: Principal,
    names: readonly Name[],
    timeoutMs: number,
    editOf: (partition: PartitionInfo, name: Name) => Edit,
  ): Promise<PartitionAnswer[]> {
    const edits = new Map<PartitionInfo, Edit>();
    const partitions = names.map((name) => {
      const partition = this.find(principal, name);
      if (partition !== undefined) edits.set(partition, editOf(partition, name));
      return partition;
    });
    const refusals = await editPartitions(this.parts, edits, boundTimeout(timeoutMs));
    return names.map(({ topic, index }, at) => {
      const partition = partitions[at];
      return { topic, index, refusal: partition === undefined ? UNKNOWN_PARTITION : refusals.get(partition) };
    });
  }

  private counted(principal: Principal, answers: PartitionAnswer[]): PartitionAnswer[] {
    for (const { refusal } of answers) this.refusals.count(principal, refusal);
    return answers;
  }

  private find({ tenant }: Principal, { topic, index }: PartitionName): PartitionInfo | undefined {
    return this.parts.view.topic(tenant, topic)?.partitions[index];
  }

  private partitionsOf({ tenant }: Principal): PartitionInfo[] {
    return [...this.parts.view.topicsOf(tenant)].flatMap((topic) => topic.partitions);
  }
}

function nameOf({ topic, index }: PartitionInfo): PartitionName {
  return { topic: topic.name, index };
}
