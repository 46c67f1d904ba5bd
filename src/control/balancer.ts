import type { Settings } from '../config/settings.js';
import type { Clock } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { AssignmentWriter } from './assignment-writer.js';
import type { BalanceNode } from './balance-layout.js';
import { planMoves } from './balance-plan.js';
import { settingsInForce } from './dynamic-configs.js';
import type { Membership } from './membership.js';
import { strikeOffForgotten } from './node-changes.js';
import { placementNodes } from './placement-nodes.js';
import { type MetadataStore, StoreUnavailableError } from './store/store.js';
import type { TrafficWatch } from './traffic-watch.js';
import type { ClusterView, PartitionInfo } from './view.js';
import { retarget } from './voter-changes.js';

export const BALANCE_EVERY_MS = 250;
/** How long a process must be heard before it counts. After a network fault, nodes reappear one by one. */
export const SETTLE_MS = 3000;
/** Planning reads every partition, so a large cluster plans less often: every two seconds at the limit. */
const REST_MS_PER_PARTITION = 0.01;

export interface BalancerParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly store: MetadataStore;
  readonly writer: AssignmentWriter;
  readonly traffic: TrafficWatch;
  readonly clock: Clock;
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/**
 * Carries out the plan while this node is the controller. Every node watches how long the others have been dead, so
 * that a new controller need not start counting again. Two balancers at once can do no worse than waste a copy.
 */
export class Balancer {
  /** Since when each node has run as this process, or with none has been dead. */
  private readonly states = new Map<number, { processId: number | undefined; sinceMs: number }>();
  private readonly moves: CounterFamily;
  /** All that the last plan depended on, if it came out empty. */
  private restingOn: string | undefined;
  private nextPlanMs = 0;
  private unwrittenCount = 0;

  constructor(private readonly parts: BalancerParts) {
    const help = "Changes of placement that this node has proposed as the controller, by the balancer's reason.";
    this.moves = parts.metrics.counter('quorate_balancer_moves_total', help, ['reason']);
  }

  /** Call every `BALANCE_EVERY_MS`. */
  async tick(): Promise<void> {
    const { nodeId, membership, view, store, clock } = this.parts;
    const nodes = this.observeNodes();
    if (membership.controllerId() !== nodeId) return;
    // A plan that did not see the last one's moves would exceed the limit on them.
    if (this.unwrittenCount === 0 && clock.monotonicMs() >= this.nextPlanMs) this.balance(nodes);
    try {
      await strikeOffForgotten(view, store);
    } catch (error) {
      if (!(error instanceof StoreUnavailableError)) throw error;
    }
  }

  private observeNodes(): BalanceNode[] {
    const { view, membership, clock, settings } = this.parts;
    const nowMs = clock.monotonicMs();
    for (const nodeId of this.states.keys()) if (!view.nodes.has(nodeId)) this.states.delete(nodeId);
    return placementNodes(view, membership).map((node) => {
      const processId = node.live ? view.nodes.get(node.nodeId)?.value.processId : undefined;
      let state = this.states.get(node.nodeId);
      if (state === undefined || state.processId !== processId)
        this.states.set(node.nodeId, (state = { processId, sinceMs: nowMs }));
      const lastedMs = nowMs - state.sinceMs;
      const isOverdue = settings['auto.replica.rebalance.enable'] && lastedMs >= settings['replica.rebuild.delay.ms'];
      return { ...node, live: node.live && lastedMs >= SETTLE_MS, lost: !node.live && isOverdue };
    });
  }

  private balance(nodes: readonly BalanceNode[]): void {
    const { view, writer, traffic, clock, settings, logger } = this.parts;
    const inputs = JSON.stringify([view.placementRevision, nodes]);
    const samples = traffic.takeIfUneven(nodes.map(({ nodeId }) => nodeId));
    if (inputs === this.restingOn && samples === undefined) return;
    const partitions: PartitionInfo[] = [];
    for (const topic of view.allTopics()) for (const partition of topic.partitions) partitions.push(partition);
    const plan = planMoves(nodes, partitions, {
      movesMax: settings['replica.moves.max'],
      balancesReplicas: settings['auto.replica.rebalance.enable'],
      balancesLeaders: settings['auto.leader.rebalance.enable'],
      poolOf: (tenant) => view.tenants.poolOf(tenant),
      traffic: samples && {
        samples,
        copyBytesPerSecond: settingsInForce(view, settings)['replica.move.bytes.per.second'],
      },
    });
    if (plan.length > 0) traffic.forget();
    this.restingOn = plan.length === 0 ? inputs : undefined;
    this.nextPlanMs = clock.monotonicMs() + partitions.length * REST_MS_PER_PARTITION;

    for (const { partition, nodeIds, reason } of plan) {
      if (writer.isPending(partition)) continue;
      const { topic, index, assignment } = partition;
      this.moves.cell(reason).value++;
      this.unwrittenCount++;
      writer.propose(partition, retarget(assignment, nodeIds), () => {
        this.unwrittenCount--;
        if (partition.assignment.nodeIds.join() !== nodeIds.join()) return;
        const move = { from: assignment.nodeIds, to: nodeIds, reason };
        logger.info({ tenant: topic.tenant, topic: topic.name, partition: index, ...move }, 'moving a partition');
      });
    }
  }
}
