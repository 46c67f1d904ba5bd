import assert from 'node:assert/strict';
import { type BrokerNode, type Etcd, waitFor } from '../../scripts/cluster/index.js';
import { ensureLibrdkafkaPython, type Tool } from '../../scripts/tools/index.js';
import { Probe, succeeded } from '../support/probe.js';
import { first } from '../support/values.js';
import { ARCHIVE, Collection, GALLERY } from './clients/collection.js';
import { Group } from './clients/consumers.js';
import { Copiers } from './clients/copiers.js';
import { COPY_TOPIC, History, LIBRARIES, PARTITION_COUNT, TOPIC } from './clients/history.js';
import { observe } from './clients/observer.js';
import { runProducers } from './clients/producers.js';
import { metadataOf } from './rig/call.js';
import { Dice } from './rig/dice.js';
import { type Network, partyOf } from './rig/network.js';
import { type ObjectRig, prepareObjectRig } from './rig/object-rig.js';
import { prepareProxiedCluster, type ProxiedCluster } from './rig/proxied-cluster.js';
import { MIB } from './rig/small-disk.js';
import { Tap } from './rig/tap.js';
import { WireRecord } from './rig/wire-record.js';

export const RESERVE_BYTES = 32 * MIB;

/** Small, so that a moderate load rolls segments, takes checkpoints and catches up from disk. */
const SETTINGS = {
  'memory.budget.bytes': 8 * MIB,
  'log.segment.bytes': 4 * MIB,
  'disk.reserve.bytes': RESERVE_BYTES,
  'log.scrub.interval.ms': 5000,
  'leader.return.delay.ms': 1000,
  'group.initial.rebalance.delay.ms': 500,
  'auto.create.topics.enable': false,
};

export interface StageOptions {
  cli: string;
  log: (source: string, line: string) => void;
}

export interface Fault {
  name: string;
  /** Causes the fault, proves that it happened, and heals it. Resolves to a few words on what it did. */
  run(stage: Stage): Promise<string>;
}

/** The cluster and its clients, with the levers that faults pull. */
export class Stage {
  readonly nodes: BrokerNode[];
  readonly etcd: Etcd;
  readonly network: Network;
  /** Each fault gets its own, so that its choices do not depend on how many the ones before it made. */
  dice = new Dice('');
  readonly groups: Group[];
  readonly copiers: Copiers;
  readonly archive = new Collection(this, ARCHIVE);
  readonly gallery = new Collection(this, GALLERY);
  /** Goes around the tap, so it must never produce or commit. It needs every node to be awake. */
  readonly probe: Probe;
  readonly #producing = new AbortController();
  readonly #observing = new AbortController();
  #producers: Promise<void> | undefined;

  static async prepare(options: StageOptions): Promise<Stage> {
    const history = new History();
    const wire: WireRecord = new WireRecord((nodeId) => cluster.nodes[nodeId]!.child);
    const tap: Tap = new Tap((request) => wire.watch(request));
    const objects = await prepareObjectRig(3);
    const cluster = await prepareProxiedCluster({
      etcd: { members: 3 },
      front: (nodeId, kafkaPort) => tap.front(nodeId, kafkaPort),
      nodeOptions: (nodeId) => ({
        cli: options.cli,
        settings: { ...SETTINGS, ...objects.settingsOf(nodeId) },
        onLine(line) {
          options.log(partyOf(nodeId), line);
          // A crash must count even if the fault was about to restart the node anyway.
          if (!line.startsWith('{') || line.includes('"level":"fatal"')) history.violated('node crashed', line);
          if (line.includes('the canary found')) history.violated('canary', line);
        },
      }),
    });
    return new Stage(cluster, history, tap, wire, objects, await ensureLibrdkafkaPython(), options);
  }

  private constructor(
    private readonly cluster: ProxiedCluster,
    readonly history: History,
    readonly tap: Tap,
    readonly wire: WireRecord,
    readonly objects: ObjectRig,
    python: Tool,
    private readonly options: StageOptions,
  ) {
    ({ nodes: this.nodes, etcd: this.etcd, network: this.network } = cluster);
    this.probe = new Probe(this.nodes.map((node) => node.address));
    this.groups = LIBRARIES.map((library) => new Group(library, python, this.#clientParts()));
    this.copiers = new Copiers(python, this.#clientParts());
  }

  async start(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.restart()));
    for (const topic of [TOPIC, COPY_TOPIC]) await this.probe.createTopic(topic, PARTITION_COUNT);
    await this.archive.start();
    await this.gallery.start();
    const report = (error: unknown) => this.history.violated('client failed', String(error));
    this.#producers = runProducers(this.#clientParts()).catch(report);
    for (const node of this.nodes) void observe(node.address, this.history, this.#observing.signal).catch(report);
  }

  async stopProducing(): Promise<void> {
    this.#producing.abort();
    let isDone = false;
    void this.#producers?.then(() => (isDone = true));
    await waitFor('the producers to finish', () => isDone);
    await Promise.all([this.archive.stop(), this.gallery.stop()]);
  }

  async stopClients(): Promise<void> {
    this.#producing.abort();
    this.#observing.abort();
    await Promise.all([...this.groups, this.copiers].map((clients) => clients.stop()));
  }

  /** Where clients reach the node, through the tap. */
  frontOf(node: BrokerNode): string {
    return this.cluster.addresses[node.nodeId]!;
  }

  othersThan(node: BrokerNode): BrokerNode[] {
    return this.nodes.filter((other) => other !== node);
  }

  /** As `witness` sees it. Throws if there is none. */
  async leaderOf(partition: number, witness = first(this.nodes), topic = TOPIC): Promise<BrokerNode> {
    const { topics } = await metadataOf(witness.address);
    const { partitions } = first(topics.filter(({ name }) => name === topic));
    const found = succeeded(first(partitions.filter(({ partitionIndex }) => partitionIndex === partition)));
    return this.nodes[found.leaderId]!;
  }

  /** A random partition and its leader. */
  async pickLeader(): Promise<{ partition: number; leader: BrokerNode }> {
    const partition = this.dice.below(PARTITION_COUNT);
    return { partition, leader: await waitFor('a leader', () => this.leaderOf(partition)) };
  }

  /** Together, since none is ready without a majority. */
  async restartAll(nodes: readonly BrokerNode[]): Promise<void> {
    await Promise.all(nodes.map((node) => node.restart()));
  }

  async stopCleanly(node: BrokerNode): Promise<void> {
    assert.deepEqual(await node.terminate(), { code: 0, signal: null }, `node ${node.nodeId} must stop cleanly`);
  }

  #clientParts() {
    const log = (line: string) => this.options.log('client', line);
    return { addresses: this.cluster.addresses, history: this.history, log, signal: this.#producing.signal };
  }
}
