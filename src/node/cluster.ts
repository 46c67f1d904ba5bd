import { AssignmentWriter } from '../control/assignment-writer.js';
import { Controller } from '../control/controller.js';
import { settingsInForce } from '../control/dynamic-configs.js';
import { Isolation } from '../control/isolation.js';
import { Liveness } from '../control/liveness.js';
import { StoreContact } from '../control/store-contact.js';
import type { PartitionInfo } from '../control/view.js';
import type { Address } from '../platform/network.js';
import { randomId } from '../platform/random.js';
import { BulkCalls } from '../replication/bulk-calls.js';
import { PeerCalls } from '../replication/calls.js';
import { Mesh } from '../replication/mesh.js';
import type { Notice, Standing } from '../replication/messages.js';
import { ReplicaSet } from '../replication/replica-set.js';
import { Watermark } from '../storage/disk-space.js';
import type { Foundation } from './foundation.js';
import { every, type NodeParts, REVIEW_MS } from './parts.js';

/** A write that takes this long makes the node give up its leaderships. */
const STALLED_MS = 5000;

/** Replication and elections. A single node has the same parts, with no peers. */
export class Cluster {
  readonly replicas: ReplicaSet;
  readonly liveness: Liveness;
  readonly writer: AssignmentWriter;
  readonly contact: StoreContact;
  readonly isolation: Isolation;
  readonly calls: PeerCalls;
  readonly bulk: BulkCalls;
  /** Set by the layer above, which decides about handovers. */
  onGiveWay: (logId: number) => void = () => {};
  private readonly mesh: Mesh;
  private readonly controller: Controller;
  private isRegistered = false;
  private isLeaving = false;

  constructor(
    private readonly parts: NodeParts,
    private readonly foundation: Foundation,
  ) {
    const { settings, clock, teardown, fail } = parts;
    const { storage, store, view, identity } = foundation;
    const { nodeId, clusterId } = identity;
    const self = { nodeId, clusterId, processId: randomId(parts.random), secret: settings['cluster.secret'] ?? '' };
    const send = (to: number, notice: Notice): void => this.send(to, notice);
    const standing = (): Standing => this.standing();
    const replicas = (this.replicas = new ReplicaSet({ ...parts, self, storage, report: send }));
    this.mesh = new Mesh(
      { ...parts, self, standing, timeoutMs: settings['peer.timeout.ms'] },
      {
        leading: (peerId, channel) => replicas.leading(peerId, channel),
        following: (channel) => replicas.following(channel),
        forwarding: (channel) => this.bulk.endpointFor(channel),
        received: (from, notice) => this.receive(from, notice),
        changed: () => this.peersChanged(),
      },
    );
    this.calls = new PeerCalls({
      ...self,
      clock,
      fail,
      send,
      processOf: (id) => this.mesh.peers.get(id)?.heardProcessId,
    });
    this.bulk = new BulkCalls({ ...parts, nodeId, channelTo: (id) => this.mesh.bulkChannelTo(id) });
    this.contact = new StoreContact({
      ...parts,
      store,
      leaseMs: settings['metadata.lease.ms'],
      changed: () => this.standingChanged(),
    });
    const liveness = (this.liveness = new Liveness({ self, view, peers: this.mesh.peers, standing }));
    this.isolation = new Isolation({ ...parts, view, liveness, storeSilentMs: () => this.contact.silentMs });
    const writer = (this.writer = new AssignmentWriter(store, view, clock, fail));
    this.controller = new Controller({ ...parts, nodeId, view, liveness, writer, fence: send });
    parts.metrics.gauge('quorate_heard_peers', 'Other nodes whose heartbeats reach this one.', [], (emit) =>
      emit([...this.mesh.peers.keys()].filter((peerId) => liveness.hears(peerId)).length),
    );
    const storeHelp = '1 while this node can reach etcd, or its embedded store. Otherwise 0.';
    parts.metrics.gauge('quorate_metadata_store_reachable', storeHelp, [], (emit) =>
      emit(Number(this.contact.isReachable)),
    );
    teardown.add(() => {
      for (const part of [this.controller, writer, this.contact, this.mesh, this.calls]) part.close();
    });
  }

  async join(listeners: readonly Address[]): Promise<void> {
    const { parts, mesh, replicas } = this;
    const { settings, network, teardown, hostId } = parts;
    const { view, registration, identity } = this.foundation;
    const { nodeId, processId } = replicas;
    const peerAddress = settings['peer.listener'];
    const peerListener = peerAddress && (await network.listen(peerAddress, (link) => mesh.accept(link)));
    teardown.add(() => peerListener?.close());
    const peer = settings['advertised.peer.listener'] ?? peerListener?.address ?? null;
    await registration.register(
      {
        nodeId,
        processId,
        zone: settings['broker.rack'] ?? null,
        ...(settings['node.pool'] !== undefined && { pool: settings['node.pool'] }),
        listeners,
        peer,
        ...(hostId !== undefined && { hostId }),
      },
      identity,
      settings.cores,
    );
    this.isRegistered = true;
    this.standingChanged();

    const introduce = (): void =>
      mesh.introduce(
        new Map(
          [...view.nodes].flatMap(([id, { value }]) =>
            id === nodeId || value.peer === null ? [] : [[id, value.peer]],
          ),
        ),
      );
    let inForce = settingsInForce(view, settings);
    teardown.add(
      view.subscribe(({ nodesChanged, configsChanged, partitions }) => {
        if (configsChanged) inForce = settingsInForce(view, settings);
        if (nodesChanged) introduce();
        this.isolation.reassess(partitions);
      }),
    );
    introduce();
    every(parts, REVIEW_MS, () => {
      this.isolation.reassess();
      replicas.review(REVIEW_MS, settings['replica.lag.time.max.ms'], inForce['replica.move.bytes.per.second']);
      const lagging = replicas.takeLaggingNews();
      if (lagging !== undefined) for (const to of view.nodes.keys()) this.send(to, lagging);
    });
  }

  /** False while clients are better off with another node. */
  get mayServe(): boolean {
    return this.contact.holdsLease && !this.isolation.isCutOff;
  }

  /** Other nodes are running, but too few of them agree with this one about the cluster and its secret. */
  get isAtOdds(): boolean {
    return this.isolation.isInMinority && this.mesh.hasRefused;
  }

  /** Asks the partition's leader to hand over to the preferred node now. */
  readonly requestHandover = ({ assignment, logId }: PartitionInfo): void => {
    if (assignment.leader !== null) this.send(assignment.leader.nodeId, { kind: 'giveWay', logId });
  };

  announceLeaving(): void {
    this.isLeaving = true;
    this.standingChanged();
  }

  private standing(): Standing {
    const { storage, space } = this.foundation;
    return {
      reachesStore: this.isRegistered && this.contact.isReachable,
      isLeaving: this.isLeaving,
      isStalled: storage.writingMs > STALLED_MS,
      watermark: space.watermark,
    };
  }

  private standingChanged(): void {
    this.mesh.sendHeartbeats();
    this.replicas.stirAll();
    this.controller.nodesChanged();
  }

  private peersChanged(): void {
    for (const { nodeId, heartbeat } of this.mesh.peers.values()) {
      this.replicas.outletTo(nodeId).setFull(heartbeat?.standing.watermark === Watermark.NoWrites);
    }
    this.isolation.reassess();
    this.calls.peersChanged();
    this.replicas.caughtUpChanged();
    this.replicas.stirAll();
    this.controller.nodesChanged();
  }

  private send(to: number, notice: Notice): void {
    if (to === this.replicas.nodeId) this.receive(to, notice);
    else this.mesh.send(to, notice);
  }

  private receive(from: number, notice: Notice): void {
    if (notice.kind === 'fence') this.replicas.fence(notice, from);
    else if (notice.kind === 'report') this.controller.reported(from, notice);
    else if (notice.kind === 'lagging') this.liveness.noteLagging(from, notice);
    else if (notice.kind === 'call' || notice.kind === 'answer') this.calls.receive(from, notice);
    else this.onGiveWay(notice.logId);
  }
}
