// Wires one node together over whatever clock, disk, network and store it is given, so that a simulation runs the
// same code as a real process.
import type { Settings } from './config/settings.js';
import { AssignmentWriter } from './control/assignment-writer.js';
import { Controller } from './control/controller.js';
import { checkOwner, readIdentity } from './control/identity.js';
import { Liveness } from './control/liveness.js';
import { Registration } from './control/registration.js';
import { StoreContact } from './control/store-contact.js';
import type { MetadataStore } from './control/store/store.js';
import { ClusterView } from './control/view.js';
import { FrontDoor } from './kafka/front-door.js';
import { exportPartitionMetrics } from './partition/partition-metrics.js';
import { PartitionSet } from './partition/partition-set.js';
import { ProducerState } from './partition/producer-state.js';
import { sweepRetention } from './partition/retention-sweep.js';
import { tendPartition } from './partition/steward.js';
import { honourTombstones } from './partition/tombstones.js';
import { Chore } from './platform/chore.js';
import type { Clock } from './platform/clock.js';
import type { Disk } from './platform/disk.js';
import type { Address, Network } from './platform/network.js';
import { type Random, randomId } from './platform/random.js';
import type { Teardown } from './platform/teardown.js';
import { Mesh } from './replication/mesh.js';
import type { Fence, Lagging, Report } from './replication/messages.js';
import { ReplicaSet } from './replication/replica-set.js';
import { ClusterService } from './service/cluster.js';
import { FetchService } from './service/fetch.js';
import { GroupService, OFFSETS_TOPIC } from './service/groups.js';
import { Locator } from './service/locator.js';
import { OffsetService } from './service/offsets.js';
import { ProduceService } from './service/produce.js';
import { ProducerService } from './service/producers.js';
import { untilReady } from './service/readiness.js';
import type { Services } from './service/services.js';
import { TopicService } from './service/topics.js';
import { TrafficCounters } from './service/traffic-counters.js';
import type { StorageLimits } from './storage/limits.js';
import { Storage } from './storage/storage.js';
import type { Logger } from './telemetry/logger.js';
import type { Metrics } from './telemetry/metrics.js';

const REVIEW_MS = 250;
const TOMBSTONES_MS = 500;

export interface NodeParts {
  readonly settings: Settings;
  readonly storageLimits: StorageLimits;
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  readonly store: MetadataStore;
  readonly metrics: Metrics;
  readonly logger: Logger;
  /** Gains a step for everything that is started, so it also undoes a start that fails half way. */
  readonly teardown: Teardown;
  /** The node cannot go on. The caller runs the teardown. */
  readonly fail: (error: unknown) => void;
}

export interface RunningNode {
  readonly clusterId: string;
  /** As advertised. */
  readonly listeners: readonly Address[];
  /** Resolves once topics can be created and groups joined. */
  readonly ready: Promise<void>;
  readonly view: ClusterView;
  readonly partitions: PartitionSet;
  readonly services: Services;
}

type Foundation = Awaited<ReturnType<typeof openFoundation>>;
type Cluster = Awaited<ReturnType<typeof joinCluster>>;

export async function openNode(parts: NodeParts): Promise<RunningNode> {
  const { settings, teardown } = parts;
  const frontDoor = new FrontDoor(parts);
  teardown.add(() => frontDoor.close());
  const listeners: Address[] = [];
  for (const [index, address] of settings.listeners.entries()) {
    const { host, port } = settings['advertised.listeners'][index] ?? {};
    const bound = await frontDoor.listen(address);
    listeners.push({ host: host ?? bound.host, port: port ?? bound.port });
  }

  const foundation = await openFoundation(parts);
  const cluster = await joinCluster(parts, foundation, listeners);
  const { services, partitions } = startServices(parts, foundation, cluster);
  startChores(parts, foundation, cluster, partitions);
  // Clients are the first to go at shutdown, before the parts that serve them.
  teardown.add(() => frontDoor.close());

  const { view, identity } = foundation;
  const readiness = {
    ...parts,
    view,
    membership: cluster.liveness,
    topics: services.topics,
    isStopped: () => teardown.hasBegun,
  };
  const ready = untilReady(readiness).then(() => frontDoor.open(services));
  return { clusterId: identity.clusterId, listeners, ready, view, partitions, services };
}

/** The node's own data, and the proof that it belongs with this metadata store. */
async function openFoundation(parts: NodeParts) {
  const { settings, disk, store, clock, teardown } = parts;
  const owner = { nodeId: settings['node.id'], store: storeKindOf(settings) };
  const known = await readIdentity(disk);
  if (known !== undefined) checkOwner(known, owner.nodeId, owner.store);
  const storage = await Storage.open({
    ...parts,
    limits: parts.storageLimits,
    newDerived: () => new ProducerState(clock),
  });
  teardown.add(() => storage.close());
  if (known === undefined && storage.logs.size > 0)
    throw new Error('the file "identity" is missing from a data directory that holds records');

  const view = new ClusterView(clock);
  const registration = new Registration({ ...parts, view });
  teardown.add(() => registration.close());
  store.watch(view);
  return { storage, view, registration, identity: await registration.findCluster(known, owner) };
}

export function storeKindOf(settings: Settings): 'embedded' | 'etcd' {
  return settings['etcd.endpoints'].length === 0 ? 'embedded' : 'etcd';
}

/** Replication and elections. A single node has the same parts, with no peers. */
async function joinCluster(
  parts: NodeParts,
  { storage, view, registration, identity }: Foundation,
  listeners: Address[],
) {
  const { settings, store, clock, network, teardown, fail } = parts;
  const nodeId = settings['node.id'];
  const self = {
    nodeId,
    processId: randomId(parts.random),
    clusterId: identity.clusterId,
    secret: settings['cluster.secret'] ?? '',
  };

  const receive = (from: number, message: Fence | Report | Lagging): void => {
    if (message.kind === 'fence') replicas.fence(message, from);
    else if (message.kind === 'report') controller.reported(from, message);
    else liveness.noteLagging(from, message);
  };
  const send = (to: number, message: Fence | Report | Lagging): void =>
    to === nodeId ? receive(nodeId, message) : mesh.send(to, message);
  const replicas: ReplicaSet = new ReplicaSet({ ...parts, self, storage, report: send });
  const mesh: Mesh = new Mesh(
    { ...parts, self, timeoutMs: settings['peer.timeout.ms'] },
    {
      leading: (peerId, channel) => replicas.leading(peerId, channel),
      following: (channel) => replicas.following(channel),
      received: receive,
      changed() {
        replicas.caughtUpChanged();
        controller.nodesChanged();
      },
    },
  );
  teardown.add(() => mesh.close());
  const contact: StoreContact = new StoreContact({
    ...parts,
    leaseMs: settings['metadata.lease.ms'],
    changed() {
      mesh.setCanControl(contact.isReachable);
      controller.nodesChanged();
    },
  });
  teardown.add(() => contact.close());
  let isRegistered = false;
  const liveness: Liveness = new Liveness({
    self,
    view,
    peers: mesh.peers,
    reachesStore: () => isRegistered && contact.isReachable,
  });
  const writer = new AssignmentWriter(store, view, clock, fail);
  teardown.add(() => writer.close());
  const controller: Controller = new Controller({ ...parts, nodeId, view, liveness, writer, fence: send });
  teardown.add(() => controller.close());

  const peerAddress = settings['peer.listener'];
  const peerListener = peerAddress && (await network.listen(peerAddress, (link) => mesh.accept(link)));
  teardown.add(() => peerListener?.close());
  const peer = settings['advertised.peer.listener'] ?? peerListener?.address ?? null;
  await registration.register(
    { nodeId, processId: self.processId, zone: settings['broker.rack'] ?? null, listeners, peer },
    identity,
  );
  isRegistered = true;
  const introduce = (): void => {
    for (const [peerId, { value }] of view.nodes)
      if (peerId !== nodeId && value.peer !== null) mesh.introduce(peerId, value.peer);
  };
  teardown.add(view.subscribe(({ nodesChanged }) => nodesChanged && introduce()));
  introduce();
  controller.nodesChanged();
  return { replicas, liveness, writer, contact, send };
}

function startServices(parts: NodeParts, { storage, view }: Foundation, { replicas, liveness, contact }: Cluster) {
  const { settings, metrics, teardown } = parts;
  const holdsLease = (): boolean => contact.holdsLease;
  const shared = {
    ...parts,
    nodeId: settings['node.id'],
    view,
    membership: liveness,
    storage,
    holdsLease,
    syncView: contact.syncView,
  };
  const groups = new GroupService(shared);
  teardown.add(() => groups.close());
  const partitions = new PartitionSet({
    ...shared,
    replicas,
    coordinators: new Map([[OFFSETS_TOPIC, groups.leadershipListener]]),
  });
  teardown.add(() => partitions.close());
  partitions.start();
  exportPartitionMetrics(partitions.byLogId, metrics);

  const dataPath = {
    ...shared,
    locator: new Locator({ ...shared, partitions }),
    counters: new TrafficCounters(metrics),
  };
  const services: Services = {
    cluster: new ClusterService(shared),
    topics: new TopicService(shared),
    producers: new ProducerService(shared),
    produce: new ProduceService(dataPath),
    fetch: new FetchService({ ...dataPath, fetchBytesMax: settings['fetch.max.bytes'] }),
    offsets: new OffsetService(dataPath),
    groups,
  };
  services.producers.start();
  teardown.add(() => services.producers.close());
  teardown.add(() => services.produce.close());
  return { services, partitions };
}

function startChores(
  parts: NodeParts,
  { storage, view }: Foundation,
  { replicas, writer, send }: Cluster,
  { byLogId }: PartitionSet,
): void {
  const { settings, store, clock, teardown, fail } = parts;
  const every = (periodMs: number, work: () => void | Promise<void>): void => {
    const chore = new Chore(clock, periodMs, work, fail);
    teardown.add(() => chore.stop());
  };
  every(REVIEW_MS, () => {
    replicas.review(REVIEW_MS, settings['replica.lag.time.max.ms']);
    for (const partition of byLogId.values()) tendPartition(partition, writer);
    const lagging = replicas.takeLaggingNews();
    if (lagging !== undefined) for (const nodeId of view.nodes.keys()) send(nodeId, lagging);
  });
  every(TOMBSTONES_MS, () => honourTombstones({ nodeId: settings['node.id'], view, store, storage }));
  every(settings['log.retention.check.interval.ms'], () =>
    sweepRetention(byLogId.values(), storage, clock, settings['producer.id.expiration.ms']),
  );
}
