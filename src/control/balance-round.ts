import { type Assignment, holdersOf } from '../replication/assignment.js';
import { isLearner, type Layout } from './balance-layout.js';
import type { Measure } from './balance-measures.js';
import { Load } from './placement.js';
import { isMoving } from './voter-changes.js';

export interface Placed {
  readonly logId: number;
  readonly assignment: Assignment;
  readonly topic: { readonly tenant: string; readonly partitions: readonly Placed[] };
}

export interface Move<Partition> {
  readonly partition: Partition;
  readonly nodeIds: readonly number[];
  readonly reason: 'evacuation' | 'pool' | 'zone' | 'replicas' | 'leaders' | 'tenant' | 'traffic';
}

/** The moves that have been chosen, in all pools. */
export class Plan<Partition extends Placed> {
  readonly moves = new Map<Placed, Move<Partition>>();
  runningCount = 0;
  /** Those among them that replace a lost copy. */
  rebuildCount = 0;

  constructor(private readonly movesMax: number) {}

  hasRoomFor(moveCount: number): boolean {
    return this.runningCount + moveCount <= this.movesMax;
  }

  /** Other moves do not count, because one that cannot catch up with its writers never ends. */
  get hasRoomForRebuild(): boolean {
    return this.rebuildCount < this.movesMax;
  }
}

export interface TenantShare<Partition> {
  readonly load: Load;
  readonly partitions: Partition[];
}

/** The partitions that belong in one pool, or on the shared nodes, counted as if the planned moves had been made. */
export class Round<Partition extends Placed> {
  readonly partitions: Partition[] = [];
  readonly load = new Load();
  readonly tenants = new Map<string, TenantShare<Partition>>();
  private readonly topicLoads = new Map<Placed['topic'], Load>();
  private readonly borne = new Map<Measure, Map<number, Partition[]>>();

  constructor(
    readonly layout: Layout,
    readonly plan: Plan<Partition>,
  ) {}

  /** Call for each partition before planning. */
  include(partition: Partition): void {
    const { assignment, topic } = partition;
    let share = this.tenants.get(topic.tenant);
    if (share === undefined) this.tenants.set(topic.tenant, (share = { load: new Load(), partitions: [] }));
    share.partitions.push(partition);
    share.load.add(assignment.nodeIds);
    this.partitions.push(partition);
    this.load.add(assignment.nodeIds);
    if (isMoving(assignment) && !this.isAbandoned(assignment)) this.countRunning(assignment);
  }

  get isFull(): boolean {
    return !this.plan.hasRoomFor(1);
  }

  /** Whether a move that is merely desirable may start. A node that is away for a moment holds its partitions still. */
  isFree(partition: Partition): boolean {
    const { layout } = this;
    const { assignment } = partition;
    if (assignment.pinned === true || isMoving(assignment) || this.plan.moves.has(partition)) return false;
    const isSteady = assignment.nodeIds.every((nodeId) => layout.isLive(nodeId) || layout.isLeaving(nodeId));
    return isSteady && layout.hasQuorum(assignment);
  }

  add(move: Move<Partition>): void {
    const { partition } = move;
    const { assignment } = partition;
    for (const load of [this.load, this.tenantLoad(partition), this.topicLoad(partition)]) {
      load.add(assignment.nodeIds, -1);
      load.add(move.nodeIds);
    }
    if (!isMoving(assignment) || this.isAbandoned(assignment)) this.countRunning(assignment);
    this.plan.moves.set(partition, move);
  }

  tenantLoad({ topic }: Partition): Load {
    return this.tenants.get(topic.tenant)!.load;
  }

  topicLoad({ topic }: Partition): Load {
    let load = this.topicLoads.get(topic);
    if (load === undefined) {
      this.topicLoads.set(topic, (load = new Load()));
      for (const { assignment } of topic.partitions) load.add(assignment.nodeIds);
    }
    return load;
  }

  /** The partitions that counted for the node when the round began. */
  borneBy(measure: Measure, nodeId: number): readonly Partition[] {
    let byNode = this.borne.get(measure);
    if (byNode === undefined) {
      this.borne.set(measure, (byNode = new Map(this.layout.targets.map((target) => [target, []]))));
      for (const partition of this.partitions)
        for (const bearer of measure.bearers(partition.assignment.nodeIds)) byNode.get(bearer)?.push(partition);
    }
    return byNode.get(nodeId) ?? [];
  }

  private countRunning(assignment: Assignment): void {
    this.plan.runningCount++;
    if (holdersOf(assignment).some((nodeId) => this.layout.isLost(nodeId))) this.plan.rebuildCount++;
  }

  /** Such a move copies nothing and may never end, so it must not keep others from starting. */
  private isAbandoned(assignment: Assignment): boolean {
    const { layout } = this;
    const { nodeIds, voters } = assignment;
    const lostCount = voters.filter(({ nodeId }) => layout.isLost(nodeId)).length;
    return (
      2 * lostCount >= voters.length || nodeIds.some((nodeId) => layout.isLost(nodeId) && isLearner(assignment, nodeId))
    );
  }
}
