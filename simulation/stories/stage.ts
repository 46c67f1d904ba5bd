import type { Settings } from '../../src/config/settings.js';
import type { PartitionInfo } from '../../src/control/view.js';
import type { Partition } from '../../src/partition/partition.js';
import { ErrorCode } from '../../wire/errors.js';
import { demand, demandConvergence, findUnsettled } from '../checks/convergence.js';
import type { History } from '../checks/history.js';
import { createTopic } from '../clients/admin.js';
import { Connection } from '../clients/connection.js';
import { Consumer, LATEST } from '../clients/consumer.js';
import { type Outcome, produceOnce, type Sending } from '../clients/producer.js';
import { Cluster } from '../cluster.js';
import type { World } from '../fakes/world.js';
import type { Machine } from '../machine.js';
import type { ClusterPlan } from '../plan.js';
import { expectToHold } from '../testing.js';

const KIB = 1024;
/** A batch of this size goes straight to a segment of its own. */
export const LARGE = { fillerBytes: 5 * KIB };
const REQUEST_TIMEOUT_MS = 6000;
/** Each story is told with this many timings. */
const TELLINGS = 3;

export interface Setting {
  readonly nodeCount?: number;
  readonly settings?: Partial<Settings>;
  readonly topicConfig?: Record<string, string>;
}

/** A calm cluster with one partition of one topic. Every check of the simulation is in force throughout a story. */
export class Stage {
  readonly world: World;
  readonly history: History;
  /** The first leader, and then the other voters in order of preference. */
  readonly voters: [Machine, Machine, Machine];

  constructor(
    readonly cluster: Cluster,
    private readonly first: PartitionInfo,
  ) {
    this.world = cluster.world;
    this.history = cluster.historyOf(first);
    this.voters = first.assignment.nodeIds.map((nodeId) => cluster.machines[nodeId]!) as Stage['voters'];
  }

  get info(): PartitionInfo {
    return this.cluster.allPartitions().find(({ logId }) => logId === this.first.logId)!;
  }

  copyOn({ nodeId }: Machine): Partition | undefined {
    return this.cluster.copyOn(nodeId, this.first);
  }

  until(what: string, condition: () => boolean): Promise<void> {
    return demand(this.cluster, () => (condition() ? undefined : `still waiting until ${what}`));
  }

  /** Waits until one of the machines serves the partition. */
  async leaderAmong(...machines: Machine[]): Promise<Machine> {
    const serves = (machine: Machine): boolean => this.copyOn(machine)?.leader?.epoch === this.info.assignment.epoch;
    await this.until('there is a leader', () => machines.some(serves));
    return machines.find(serves)!;
  }

  batch(traits: Partial<Sending> = {}): Sending {
    const { cluster } = this;
    const shape = { recordCount: 1, fillerBytes: 20, timestampMs: cluster.clientClock.wallMs() };
    return { ...shape, batchId: cluster.newBatchId(), producerId: -1, baseSequence: -1, ...traits };
  }

  connect(machine: Machine): Connection {
    return new Connection(this.cluster, machine);
  }

  send(machine: Machine, batch = this.batch(), connection = this.connect(machine)): Promise<Outcome> {
    return produceOnce(this.cluster, connection, this.first, batch, REQUEST_TIMEOUT_MS);
  }

  /** Sends batches one by one, each of which must be acknowledged. */
  async write(machine: Machine, count = 1, traits: Partial<Sending> = {}): Promise<void> {
    for (let left = count; left > 0; left--) {
      const { errorCode } = await this.send(machine, this.batch(traits));
      if (errorCode !== ErrorCode.None) this.world.violate('progress', `a write got error ${errorCode}`);
    }
  }

  /** Has a leader that reaches nobody append batches, and waits until they are on its disk. */
  async writeInVain(machine: Machine, count = 1, traits: Partial<Sending> = {}): Promise<void> {
    const { log } = this.copyOn(machine)!;
    for (let left = count; left > 0; left--) {
      const endOffset = log.state.endOffset + 1;
      this.world.spawn(this.send(machine, this.batch(traits)));
      await this.until('the batch is durable', () => log.durable.offset === endOffset);
    }
  }

  /** One fetch. `next` is the offset after what it returned. */
  async fetch(machine: Machine, offset: number, maxBytes = KIB * KIB) {
    const consumer = new Consumer(this.cluster, this.first);
    consumer.position = offset;
    const errorCode = await consumer.fetch(this.connect(machine), maxBytes);
    return { errorCode, next: consumer.position };
  }

  /** Resolves to the error code. The answer itself is held against the history. */
  askLatest(machine: Machine): Promise<number | undefined> {
    return new Consumer(this.cluster, this.first).listOffset(this.connect(machine), LATEST);
  }

  /** Cuts both ways between the machine and the others given. Returns the step that mends it. */
  separate(machine: Machine, ...others: Machine[]): () => void {
    const { network } = this.cluster;
    const mends = others.flatMap(({ host }) => [network.cut(machine.host, host), network.cut(host, machine.host)]);
    return () => mends.forEach((mend) => mend());
  }

  segmentPaths({ drive }: Machine, extension = 'segment'): string[] {
    const { topicId } = this.first.topic;
    return [...drive.names.files.keys()].filter((path) => path.includes(topicId) && path.endsWith(extension));
  }

  /** Starts whatever is down, and demands full voter sets and identical copies. */
  async heal(): Promise<void> {
    for (const machine of this.cluster.machines) machine.start();
    await demandConvergence(this.cluster);
  }
}

async function openStage(world: World, { nodeCount = 3, settings, topicConfig }: Setting): Promise<Stage> {
  const plan: ClusterPlan = {
    nodeCount,
    settings: {
      'peer.timeout.ms': 1000,
      'auto.leader.rebalance.enable': false,
      'auto.replica.rebalance.enable': false,
      'log.segment.bytes': 4 * KIB,
      'log.retention.ms': -1,
      'log.retention.check.interval.ms': 100,
      'offsets.topic.num.partitions': 1,
      'group.initial.rebalance.delay.ms': 0,
      'group.min.session.timeout.ms': 1,
      ...settings,
    },
    limits: {
      memoryBytes: 32 * KIB,
      directBytesMin: 4 * KIB,
      flushBytes: 4 * KIB,
      pieceBytesMax: 2 * KIB,
      packLogsMin: 64,
      piecesPerMove: 16,
      moveRoundMs: 1000,
      journalFileBytes: 256 * KIB,
      journalFrameBytes: 8 * KIB,
      checkpointBytes: 512 * KIB,
      indexIntervalBytes: KIB,
      indexSaveBytes: 4 * KIB,
      openSegmentsMax: 2,
      remoteBlockBytes: KIB,
    },
    network: { delayMsMax: 1, windowBytes: KIB * KIB, splitChance: 0 },
    diskDelayMsMax: 1,
    storeDelayMsMax: 2,
  };
  const cluster = new Cluster(world, plan);
  for (const machine of cluster.machines) machine.start();
  const { partitions } = await createTopic(cluster, 'main', 1, topicConfig);
  await demand(cluster, () => findUnsettled(cluster));
  return new Stage(cluster, partitions[0]!);
}

/** Tells the story, heals the cluster, and fails the test if an expectation or a check fails. */
export async function expectStory(setting: Setting, story: (stage: Stage) => Promise<void>): Promise<void> {
  for (let seed = 0; seed < TELLINGS; seed++) {
    await expectToHold(seed, async (world) => {
      const stage = await openStage(world, setting);
      await story(stage);
      await stage.heal();
    });
  }
}
