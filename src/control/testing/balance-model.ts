import { type Assignment, initialAssignment } from '../../replication/assignment.js';
import type { BalanceNode } from '../balance-layout.js';
import { type BalanceRules, planMoves } from '../balance-plan.js';
import { Load, type Placement, placeTopic, seenFrom } from '../placement.js';
import { Refusal } from '../refusal.js';
import { isMoving } from '../voter-changes.js';

export type Rules = Omit<BalanceRules, 'poolOf'>;
export const RULES: Rules = { movesMax: 16, balancesReplicas: true, balancesLeaders: true };
const STATES = {
  up: { live: true },
  full: { live: true, closed: 'disk' },
  draining: { live: true, closed: 'draining' },
  away: { live: false },
  lost: { live: false, lost: true },
} as const;
export type State = keyof typeof STATES;

export interface Partition {
  readonly logId: number;
  assignment: Assignment;
  readonly topic: { readonly tenant: string; readonly partitions: Partition[] };
}

function settled(assignment: Assignment): Assignment {
  return { ...assignment, voters: assignment.nodeIds.map((nodeId) => ({ nodeId, replicaId: 1 })) };
}

/** Nodes named by a letter for their zone, and partitions whose moves end when the test says so. */
export class Model {
  readonly nodes: BalanceNode[] = [];
  readonly partitions: Partition[] = [];
  readonly pins = new Map<string, string | undefined>();

  constructor(zones: string) {
    this.join(zones);
  }

  join(zones: string, pool?: string): this {
    for (const zone of zones) this.nodes.push({ nodeId: this.nodes.length, zone, pool, live: true });
    return this;
  }

  set(nodeId: number, state: State, zone = this.nodes[nodeId]!.zone): this {
    this.nodes[nodeId] = { nodeId, zone, pool: this.nodes[nodeId]!.pool, ...STATES[state] };
    return this;
  }

  create(partitionCount: number, { replicaCount = 3, pinned = false, tenant = 't' } = {}): this {
    const nodes = seenFrom(this.pins.get(tenant), this.nodes);
    const tenantLoad = this.load(this.of(tenant));
    const placement = placeTopic(nodes, this.load(), partitionCount, replicaCount, { tenantLoad });
    return placement instanceof Refusal ? this : this.put(tenant, placement, pinned);
  }

  put(tenant: string, placement: Placement, pinned = false): this {
    const topic: Partition['topic'] = { tenant, partitions: [] };
    for (const nodeIds of placement) {
      const assignment = settled({ ...initialAssignment(nodeIds), pinned });
      const partition = { logId: this.partitions.length, topic, assignment };
      topic.partitions.push(partition);
      this.partitions.push(partition);
    }
    return this;
  }

  of(tenant: string): Partition[] {
    return this.partitions.filter(({ topic }) => topic.tenant === tenant);
  }

  load(partitions = this.partitions): Load {
    const load = new Load();
    for (const { assignment } of partitions) load.add(assignment.nodeIds);
    return load;
  }

  replicas(partitions = this.partitions): number[] {
    const load = this.load(partitions);
    return this.nodes.map(({ nodeId }) => load.replicasOn(nodeId));
  }

  leaders(partitions = this.partitions): number[] {
    const load = this.load(partitions);
    return this.nodes.map(({ nodeId }) => load.leadersOn(nodeId));
  }

  plan(rules = RULES) {
    return planMoves(this.nodes, this.partitions, { ...rules, poolOf: (tenant) => this.pins.get(tenant) });
  }

  start(rules = RULES) {
    const plan = this.plan(rules);
    for (const { partition, nodeIds } of plan) partition.assignment = { ...partition.assignment, nodeIds };
    return plan;
  }

  moving(): Partition[] {
    return this.partitions.filter(({ assignment }) => isMoving(assignment));
  }

  /** Ends those moves that have the live nodes for it. */
  finish(countMax = Infinity): number {
    const isLive = (nodeId: number): boolean => this.nodes[nodeId]!.live;
    const able = this.moving().filter(
      ({ assignment }) => this.hasQuorum(assignment) && learnersOf(assignment).every(isLive),
    );
    for (const partition of able.slice(0, countMax)) partition.assignment = settled(partition.assignment);
    return able.length;
  }

  /** Runs to the end, and gives the number of moves. It fails if the plans go round in a circle. */
  rest(rules = RULES): number {
    const seen = new Set<string>();
    for (let moveCount = 0; ;) {
      const plan = this.start(rules);
      moveCount += plan.length;
      if (plan.length > 0) {
        const whole = this.partitions.map(({ assignment }) => assignment.nodeIds.join()).join(' ');
        if (seen.has(whole)) throw new Error('the cluster came back to an earlier placement');
        seen.add(whole);
      }
      if (this.finish() + plan.length === 0) return moveCount;
    }
  }

  hasQuorum({ voters }: Assignment): boolean {
    return voters.filter(({ nodeId }) => this.nodes[nodeId]!.live).length > voters.length / 2;
  }

  isLeaving(nodeId: number): boolean {
    return this.nodes[nodeId]!.lost === true || this.nodes[nodeId]!.closed === 'draining';
  }

  isOpen(nodeId: number): boolean {
    return this.nodes[nodeId]!.live && this.nodes[nodeId]!.closed === undefined;
  }

  isSpread(nodeIds: readonly number[]): boolean {
    return new Set(nodeIds.map((nodeId) => this.nodes[nodeId]!.zone)).size === nodeIds.length;
  }
}

export function learnersOf({ nodeIds, voters }: Assignment): number[] {
  return nodeIds.filter((nodeId) => !voters.some((voter) => voter.nodeId === nodeId));
}
