import type { Clock } from '../platform/clock.js';
import { isNews } from '../storage/errors.js';
import type { Log } from '../storage/log.js';
import type { Storage } from '../storage/storage.js';
import type { Logger } from '../telemetry/logger.js';
import { batchesLent, borrowRequest } from './borrowing.js';
import type { Channel, Endpoint } from './channel.js';
import type { Follower } from './follower.js';
import type { Process } from './handshake.js';
import { Intake, type IntakeHost } from './intake.js';
import type { Leader } from './leader.js';
import type { Fence, Lagging, Report } from './messages.js';
import { Pusher, type PusherHost } from './pusher.js';
import { Replica, type ReplicaHost, type ReplicaObserver } from './replica.js';

export interface ReplicaSetParts {
  readonly self: Process;
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom' | 'repairs'>;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly report: (nodeId: number, report: Report) => void;
}

/** Every replica on this node. One round a turn serves all that changed, with one frame for each peer. */
export class ReplicaSet implements ReplicaHost, PusherHost, IntakeHost {
  readonly replicas = new Map<number, Replica>();
  readonly restless = new Set<Leader>();
  readonly nodeId: number;
  readonly processId: number;
  readonly storage: IntakeHost['storage'];
  private readonly pushers = new Map<number, Pusher>();
  private readonly intakes = new Set<Intake>();
  /** What arrived for replicas that do not exist yet. Senders repeat, so this only saves time. */
  private readonly early = new Map<number, ((replica: Replica) => void)[]>();
  private laggingChanged = false;
  private roundScheduled = false;

  constructor(private readonly parts: ReplicaSetParts) {
    this.nodeId = parts.self.nodeId;
    this.processId = parts.self.processId;
    this.storage = parts.storage;
  }

  add(log: Log, observer: ReplicaObserver): Replica {
    const { logId } = log.state.identity;
    const replica = new Replica(log, this, observer);
    this.replicas.set(logId, replica);
    for (const act of this.early.get(logId) ?? []) act(replica);
    this.early.delete(logId);
    return replica;
  }

  remove(logId: number): void {
    this.replicas.get(logId)?.stepDown();
    this.replicas.delete(logId);
  }

  fence({ logId, epoch }: Fence, askerNodeId: number): void {
    this.withReplica(logId, (replica) => replica.fence(epoch, askerNodeId));
  }

  leading(nodeId: number, channel: Channel): Endpoint {
    const pusher = this.outletTo(nodeId);
    pusher.connect(channel);
    return pusher;
  }

  following(channel: Channel): Endpoint {
    const intake = new Intake(channel, this);
    this.intakes.add(intake);
    return intake;
  }

  /** What each peer has sent as a leader, on its present connection. */
  receivedBytesByPeer(): Map<number, number> {
    return new Map(Array.from(this.intakes, ({ channel }) => [channel.other!.nodeId, channel.link.receivedBytes]));
  }

  /** Call a few times a second. */
  review(elapsedMs: number, lagMsMax: number, moveBytesPerSecond: number): void {
    for (const pusher of this.pushers.values()) pusher.review(elapsedMs, (moveBytesPerSecond * elapsedMs) / 1000);
    this.early.clear();
    for (const leader of this.restless) leader.review(elapsedMs, lagMsMax);
  }

  /** For a change that may concern any partition, such as in a node's health. */
  stirAll(): void {
    for (const { leader } of this.replicas.values()) leader?.stir();
  }

  /** Every voter that does not keep up with a leader on this node, if that may have changed since the last call. */
  takeLaggingNews(): Lagging | undefined {
    if (!this.laggingChanged) return undefined;
    this.laggingChanged = false;
    const lagging: [number, number][] = [];
    for (const [logId, { leader }] of this.replicas) {
      for (const { nodeId } of leader?.laggingFollowers() ?? []) lagging.push([logId, nodeId]);
    }
    return { kind: 'lagging', followers: lagging };
  }

  /** Asks the given nodes in turn for records that this node's copy has lost. */
  async borrow(nodeIds: readonly number[], log: Log, offset: number, endOffset: number): Promise<Buffer | undefined> {
    const request = borrowRequest(log, offset, endOffset);
    for (const nodeId of nodeIds) {
      const lent = await this.pushers.get(nodeId)?.borrow(request);
      const batches = lent && batchesLent(request, lent);
      if (batches !== undefined) return batches;
    }
    return undefined;
  }

  isDamaged(log: Log): boolean {
    return this.parts.storage.repairs.affects(log);
  }

  withReplica(logId: number, act: (replica: Replica) => void): void {
    const replica = this.replicas.get(logId);
    if (replica !== undefined) act(replica);
    else this.early.set(logId, [...(this.early.get(logId) ?? []), act]);
  }

  outletTo(nodeId: number): Pusher {
    const pusher = this.pushers.get(nodeId) ?? new Pusher(nodeId, this);
    this.pushers.set(nodeId, pusher);
    return pusher;
  }

  scheduleRound(): void {
    if (this.roundScheduled) return;
    this.roundScheduled = true;
    this.parts.clock.defer(this.runRound);
  }

  report(nodeId: number, report: Report): void {
    this.parts.report(nodeId, report);
  }

  caughtUpChanged(): void {
    this.laggingChanged = true;
  }

  outranked(logId: number, epoch: number): void {
    this.replicas.get(logId)?.honours(epoch);
  }

  readFailed({ nodeId, lead }: Follower, error: unknown): void {
    if (!isNews(error)) return;
    const { topicId, partition } = lead.log.state.identity;
    this.parts.logger.error({ err: error, topicId, partition, peer: nodeId }, 'cannot read what a follower lacks');
  }

  closed(intake: Intake): void {
    this.intakes.delete(intake);
  }

  private readonly runRound = (): void => {
    this.roundScheduled = false;
    for (const intake of this.intakes) intake.runRound();
    for (const pusher of this.pushers.values()) pusher.runRound();
  };
}
