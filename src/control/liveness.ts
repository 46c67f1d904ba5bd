import { addToList } from '../platform/lists.js';
import { type Assignment, isQuorum } from '../replication/assignment.js';
import type { Process } from '../replication/handshake.js';
import type { Lagging, Standing } from '../replication/messages.js';
import type { Peer } from '../replication/peer.js';
import { Watermark } from '../storage/disk-space.js';
import type { Membership } from './membership.js';
import type { NodeRecord } from './records.js';
import type { ClusterView, PartitionInfo } from './view.js';

export interface LivenessParts {
  readonly self: Process;
  readonly view: ClusterView;
  readonly peers: ReadonlyMap<number, Peer>;
  readonly standing: () => Standing;
}

/** Combines the nodes' registrations with what their heartbeats say. */
export class Liveness implements Membership {
  /** For each leader, and each of its logs, the voters that do not keep up. */
  private readonly lagging = new Map<number, Map<number, number[]>>();

  constructor(private readonly parts: LivenessParts) {}

  /** The process that runs as this node, if we are in touch with it. */
  processOf(nodeId: number): number | undefined {
    const { self, peers } = this.parts;
    return nodeId === self.nodeId ? self.processId : peers.get(nodeId)?.heardProcessId;
  }

  hears(nodeId: number): boolean {
    return this.processOf(nodeId) !== undefined;
  }

  reachesStore(nodeId: number): boolean {
    return this.standingOf(nodeId)?.reachesStore === true;
  }

  /** Whether the node would make a good leader. */
  isFit(nodeId: number): boolean {
    const standing = this.standingOf(nodeId);
    return (
      standing?.reachesStore === true &&
      !standing.isLeaving &&
      !standing.isStalled &&
      standing.watermark < Watermark.NoWrites
    );
  }

  acceptsReplicas(nodeId: number): boolean {
    return (this.standingOf(nodeId)?.watermark ?? Watermark.None) < Watermark.NoNewPartitions;
  }

  liveNodes(): NodeRecord[] {
    const nodes = [...this.parts.view.nodes.values()].map(({ value }) => value);
    return nodes.filter((node) => this.isAlive(node)).sort((a, b) => a.nodeId - b.nodeId);
  }

  /** The lowest id that can do the work. Nodes that disagree about it do no harm. */
  controllerId(): number {
    const nodeIds = this.liveNodes().map(({ nodeId }) => nodeId);
    const able = nodeIds.filter((nodeId) => this.reachesStore(nodeId));
    return (
      able.find((nodeId) => !this.standingOf(nodeId)!.isLeaving) ?? able[0] ?? nodeIds[0] ?? this.parts.self.nodeId
    );
  }

  leaderOf({ assignment: { leader } }: PartitionInfo): NodeRecord | undefined {
    if (leader === null || !this.isAlive(leader)) return undefined;
    return this.parts.view.nodes.get(leader.nodeId)?.value;
  }

  inSyncNodeIds({ assignment, logId }: PartitionInfo): number[] {
    const lagging = assignment.leader === null ? undefined : this.lagging.get(assignment.leader.nodeId)?.get(logId);
    const nodeIds = assignment.voters.map(({ nodeId }) => nodeId);
    return nodeIds.filter(
      (nodeId) => this.isAlive(this.parts.view.nodes.get(nodeId)?.value) && lagging?.includes(nodeId) !== true,
    );
  }

  noteLagging(leaderNodeId: number, { followers }: Lagging): void {
    const byLog = new Map<number, number[]>();
    for (const [logId, nodeId] of followers) addToList(byLog, logId, nodeId);
    this.lagging.set(leaderNodeId, byLog);
  }

  /**
   * A leader is gone once its node has restarted, or a majority of the voters say that they cannot hear it. One
   * node's opinion is not enough: a controller that is cut off would depose every healthy leader.
   */
  isLeaderGone(assignment: Assignment): boolean {
    const { leader } = assignment;
    if (leader === null) return false;
    if (this.parts.view.nodes.get(leader.nodeId)?.value.processId !== leader.processId) return true;
    return isQuorum(assignment, ({ nodeId }) => nodeId !== leader.nodeId && this.isDeafTo(nodeId, leader));
  }

  /** Another node's word counts too, so that one broken link hides nobody from clients. */
  private isAlive(process: Process | undefined): boolean {
    if (process === undefined) return false;
    if (this.processOf(process.nodeId) === process.processId) return true;
    for (const { heartbeat } of this.parts.peers.values())
      if (heartbeat?.hears.includes(process.processId) === true) return true;
    return false;
  }

  private standingOf(nodeId: number): Standing | undefined {
    const { self, peers, standing } = this.parts;
    return nodeId === self.nodeId ? standing() : peers.get(nodeId)?.heartbeat?.standing;
  }

  private isDeafTo(nodeId: number, other: Process): boolean {
    if (nodeId === this.parts.self.nodeId) return this.processOf(other.nodeId) !== other.processId;
    const peer = this.parts.peers.get(nodeId);
    return peer?.heardProcessId !== undefined && peer.heartbeat?.hears.includes(other.processId) === false;
  }
}
