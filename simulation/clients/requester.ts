import type { PartitionInfo } from '../../src/control/view.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import type { Cluster } from '../cluster.js';
import type { Machine } from '../machine.js';
import { type ClientCodec, Connection, type Reply } from './connection.js';
import { backoffMs } from './producer.js';

const PASSING_ERRORS: readonly number[] = [
  ErrorCode.NotCoordinator,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.ConcurrentTransactions,
  ErrorCode.UnstableOffsetCommit,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.NotEnoughReplicasAfterAppend,
  ErrorCode.RequestTimedOut,
  ErrorCode.KafkaStorageError,
  ErrorCode.UnknownTopicId,
  ErrorCode.UnknownTopicOrPartition,
];

export interface Errand<Request, Response> {
  /** The request goes to this partition's leader. */
  readonly to: PartitionInfo;
  readonly codec: ClientCodec<Request, Response>;
  readonly version: number;
  readonly request: Request;
  readonly errorOf: (response: Response) => number;
}

export interface Answer<Response> extends Reply<Response> {
  readonly errorCode: number;
  /** When the attempt that was answered began. */
  readonly askedMs: number;
  /** No other copy of the request was sent. */
  readonly isOnly: boolean;
}

/** Sends each request until it has a final answer. Now and then a copy is held up, as in a proxy, and arrives late. */
export class Requester {
  /** Whether a copy of some request may still be on its way. Its owner resets this. */
  hasStrays = false;
  private readonly connections = new Map<Machine, Connection>();
  private readonly timeoutMs: number;

  constructor(
    private readonly cluster: Cluster,
    private readonly name: string,
    private readonly lateChance: number,
  ) {
    this.timeoutMs = cluster.world.dice.scale(100, 800);
  }

  async ask<Request, Response>(errand: Errand<Request, Response>): Promise<Answer<Response>> {
    const { cluster, connections } = this;
    const { world } = cluster;
    const { to, codec, version, request } = errand;
    const isCopied = world.dice.chance(this.lateChance);
    if (isCopied) this.sendLate(errand);
    for (let failureCount = 0; ; await world.sleep(backoffMs(cluster, ++failureCount))) {
      const machine = cluster.rumouredLeader(to);
      const connection = Connection.to(cluster, machine, connections.get(machine));
      connections.set(machine, connection);
      const askedMs = world.nowMs;
      const reply = await connection.call(codec, version, request, this.timeoutMs * Math.min(1 + failureCount, 8));
      const errorCode = reply && errand.errorOf(reply.body);
      const result = errorCode === undefined ? 'no reply' : errorName(errorCode);
      world.trace?.(`${this.name}: ${codec.name} for log ${to.logId} at ${machine.host} gets ${result}`);
      if (reply !== undefined && errorCode !== undefined && !PASSING_ERRORS.includes(errorCode))
        return { ...reply, errorCode, askedMs, isOnly: !isCopied && failureCount === 0 };
      this.hasStrays = true;
    }
  }

  sendLate<Request, Response>({ to, codec, version, request }: Errand<Request, Response>): void {
    const { cluster } = this;
    const { world } = cluster;
    this.hasStrays = true;
    const send = async (): Promise<void> => {
      await world.sleep(world.dice.scale(0.5, 300));
      const connection = new Connection(cluster, cluster.rumouredLeader(to));
      world.trace?.(`${this.name}: a late ${codec.name} for log ${to.logId} goes to ${connection.machine.host}`);
      await connection.call(codec, version, request, this.timeoutMs);
      connection.link.close('done');
    };
    world.spawn(send());
  }

  close(): void {
    for (const { link } of this.connections.values()) link.close('done');
  }
}
