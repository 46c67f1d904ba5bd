import type { ClusterView, PartitionInfo } from '../src/control/view.js';
import type { RunningNode } from '../src/node.js';
import type { Partition } from '../src/partition/partition.js';
import type { Network } from '../src/platform/network.js';
import { TRANSACTIONS_TOPIC } from '../src/service/transactions.js';
import { KeyHistory } from '../src/storage/testing/key-history.js';
import { Decisions } from './checks/decisions.js';
import { History } from './checks/history.js';
import { Inspector } from './checks/inspector.js';
import { TransactionHistory } from './checks/transactions.js';
import { FakeNetwork } from './fakes/network.js';
import { ObjectServer } from './fakes/objects.js';
import { FakeProcess } from './fakes/process.js';
import { StoreServer } from './fakes/store.js';
import type { World } from './fakes/world.js';
import { Machine, type MachineSurroundings } from './machine.js';
import type { ClusterPlan } from './plan.js';

export const CLIENT_HOST = 'clients';

/** The machines of one run, what connects them, and what is known to be committed. */
export class Cluster implements MachineSurroundings {
  readonly network: FakeNetwork;
  readonly store: StoreServer | undefined;
  readonly objects: ObjectServer;
  readonly machines: Machine[];
  /** Clients share one process, to which nothing happens. */
  readonly clientClock: FakeProcess;
  readonly clientNetwork: Network;
  /** Why each batch that was refused for certain was refused. */
  readonly refusedBatches = new Map<number, string>();
  readonly transactions: TransactionHistory;
  readonly decisions: Decisions;
  private readonly histories = new Map<number, History>();
  private ownView: ClusterView | undefined;
  private lastBatchId = 0;

  constructor(
    readonly world: World,
    readonly plan: ClusterPlan,
  ) {
    this.transactions = new TransactionHistory(world);
    this.decisions = new Decisions(world);
    this.network = new FakeNetwork(world, plan.network);
    this.store = plan.nodeCount > 1 ? new StoreServer(world, plan.storeDelayMsMax) : undefined;
    this.objects = new ObjectServer(world);
    this.machines = Array.from({ length: plan.nodeCount }, (_, nodeId) => new Machine(this, nodeId));
    this.clientClock = new FakeProcess(world);
    this.clientNetwork = this.network.attach(CLIENT_HOST, this.clientClock);
  }

  /** The metadata as the store has it. A single node's is as that node last saw it. */
  get view(): ClusterView | undefined {
    return this.store?.view ?? this.ownView;
  }

  allPartitions(): PartitionInfo[] {
    return [...(this.view?.allTopics() ?? [])].flatMap((topic) => topic.partitions);
  }

  copyOn(nodeId: number, { logId }: PartitionInfo): Partition | undefined {
    return this.machines[nodeId]!.node?.partitions.byLogId.get(logId);
  }

  leaderOfSomePartition(): Machine | undefined {
    const leader = this.world.dice.pick(this.allPartitions())?.assignment.leader;
    return leader ? this.machines[leader.nodeId] : undefined;
  }

  /** The leader according to some node, which may be out of date, as the metadata that a client gets may be. */
  rumouredLeader({ topic, index }: PartitionInfo): Machine {
    const informant = this.world.dice.pick(this.machines);
    const leader = informant.node?.view.topic(topic.tenant, topic.name)?.partitions[index]?.assignment.leader;
    return leader ? this.machines[leader.nodeId]! : informant;
  }

  historyOf({ logId, topic, index }: PartitionInfo): History {
    const keys = (): KeyHistory | undefined =>
      topic.record.config['cleanup.policy']?.includes('compact') === true ? new KeyHistory() : undefined;
    const history =
      this.histories.get(logId) ??
      new History(this, `${topic.name}-${index} (log ${logId})`, keys(), topic.name === TRANSACTIONS_TOPIC);
    this.histories.set(logId, history);
    return history;
  }

  newBatchId(): number {
    return ++this.lastBatchId;
  }

  inspect(machine: Machine, node: RunningNode): () => void {
    this.ownView = node.view;
    const { look } = new Inspector(this.world, machine, node, this.objects, (info) => this.historyOf(info));
    return () => {
      look();
      this.decisions.check();
    };
  }
}
