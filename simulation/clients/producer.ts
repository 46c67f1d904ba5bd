import type { PartitionInfo } from '../../src/control/view.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Produce } from '../../wire/generated/produce.js';
import type { Cluster } from '../cluster.js';
import { insist } from './admin.js';
import { type BatchShape, taggedBatch } from './batches.js';
import { Connection } from './connection.js';

/** Names its topic by id, so that a topic of the same name that is created later is not mistaken for it. */
const VERSION = 13;
const OUTCOME_UNKNOWN: readonly number[] = [ErrorCode.NotEnoughReplicasAfterAppend, ErrorCode.RequestTimedOut];
const PASSING_REFUSALS: readonly number[] = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.KafkaStorageError,
  ErrorCode.UnknownTopicId,
  ErrorCode.OutOfOrderSequenceNumber,
];

export interface Outcome {
  /** Undefined if no reply came. */
  readonly errorCode: number | undefined;
  readonly baseOffset: number;
}

export interface Sending extends BatchShape {
  readonly batchId: number;
  /** -1 for both, unless the producer is idempotent. */
  readonly producerId: number;
  readonly baseSequence: number;
}

/** Sends one batch once, and checks the reply. */
export async function produceOnce(
  cluster: Cluster,
  connection: Connection,
  info: PartitionInfo,
  sending: Sending,
  timeoutMs: number,
): Promise<Outcome> {
  const { world } = cluster;
  const { batchId, producerId, baseSequence } = sending;
  const records = taggedBatch(batchId, sending, { producerId, baseSequence, producerEpoch: producerId < 0 ? -1 : 0 });
  const topicData = [{ topicId: info.topic.topicId, partitionData: [{ index: info.index, records }] }];
  const request = { acks: world.dice.chance(0.5) ? -1 : 1, timeoutMs: Math.floor(timeoutMs / 2), topicData };
  world.trace?.(
    `batch ${batchId} (producer ${producerId}, sequence ${baseSequence}) goes to ${connection.machine.host}`,
  );
  const askedMs = world.nowMs;
  const reply = await connection.call(Produce, VERSION, request, timeoutMs);
  if (reply === undefined) return { errorCode: undefined, baseOffset: -1 };

  const history = cluster.historyOf(info);
  const { errorCode, errorMessage, baseOffset } = reply.body.responses[0]!.partitionResponses[0]!;
  world.trace?.(`batch ${batchId} gets ${errorName(errorCode)} and offset ${baseOffset}`);
  if (errorCode === ErrorCode.None) {
    world.reach('a batch was acknowledged');
    history.checkAcknowledged(batchId, baseOffset, reply.sentMs);
    if (history.entryHolding(baseOffset)!.committedMs < askedMs) world.reach('a retry was recognized');
    return { errorCode, baseOffset };
  }
  world.reach(`a produce got ${errorName(errorCode)}`);
  const isOverQuota = errorMessage?.includes('quota') === true;
  if (isOverQuota) world.reach('a produce waited too long for a quota');
  const isRefusal = isOverQuota || PASSING_REFUSALS.includes(errorCode);
  if (baseOffset !== -1 || !(isRefusal || OUTCOME_UNKNOWN.includes(errorCode)))
    history.violate('errors are true', `batch ${batchId} got ${errorName(errorCode)} and offset ${baseOffset}`);
  if (isRefusal && producerId < 0) {
    cluster.refusedBatches.set(batchId, errorName(errorCode));
    history.checkRefused(batchId);
  }
  return { errorCode, baseOffset };
}

export async function newProducerId(cluster: Cluster): Promise<number> {
  return insist(cluster, InitProducerId, {}, (response) =>
    response?.errorCode === ErrorCode.None ? response.producerId : undefined,
  );
}

interface Pending extends Sending {
  readonly ordinal: number;
}

/** Writes to one partition, several batches at a time, and retries each until it is acknowledged. */
export class Producer {
  private readonly pending: Pending[] = [];
  private readonly depth: number;
  private readonly timeoutMs: number;
  private connection: Connection | undefined;
  private offeredCount = 0;
  private nextSequence = 0;
  /** Every pending batch below this is on the present connection. */
  private nextOrdinal = 0;
  private inFlightCount = 0;
  private failureCount = 0;
  private mustRewind = false;

  /** `producerId` is -1 for a producer that is not idempotent. */
  constructor(
    private readonly cluster: Cluster,
    readonly info: PartitionInfo,
    private readonly producerId: number,
  ) {
    const { dice } = cluster.world;
    this.depth = dice.pick([1, 5, 5]);
    this.timeoutMs = dice.scale(60, 800);
  }

  get isDone(): boolean {
    return this.pending.length === 0;
  }

  offer(shape: BatchShape): void {
    const { producerId } = this;
    const baseSequence = producerId < 0 ? -1 : this.nextSequence;
    this.nextSequence += shape.recordCount;
    this.pending.push({
      recordCount: shape.recordCount,
      fillerBytes: shape.fillerBytes,
      timestampMs: shape.timestampMs,
      keys: shape.keys,
      batchId: this.cluster.newBatchId(),
      producerId,
      baseSequence,
      ordinal: this.offeredCount++,
    });
    this.sendMore();
  }

  abandon(): void {
    this.pending.length = 0;
  }

  private sendMore(): void {
    const { cluster, pending } = this;
    if (this.mustRewind) return;
    for (const batch of pending) {
      if (batch.ordinal >= pending[0]!.ordinal + this.depth) return;
      if (batch.ordinal < this.nextOrdinal) continue;
      this.nextOrdinal = batch.ordinal + 1;
      this.connection ??= new Connection(cluster, cluster.rumouredLeader(this.info));
      cluster.world.spawn(this.send(this.connection, batch));
    }
  }

  private async send(connection: Connection, batch: Pending): Promise<void> {
    const { cluster, pending, info } = this;
    // Without a sequence, a retry is a new batch that may be stored as well.
    const sending = batch.producerId < 0 ? { ...batch, batchId: cluster.newBatchId() } : batch;
    this.inFlightCount++;
    const { errorCode } = await produceOnce(
      cluster,
      connection,
      info,
      sending,
      this.timeoutMs * (1 + this.failureCount),
    );
    this.inFlightCount--;
    // A real client gives up on its order, or on the batch, if nothing before it explains this error.
    if (errorCode === ErrorCode.OutOfOrderSequenceNumber && batch === pending[0])
      cluster.historyOf(info).violate('producer order', `batch ${batch.batchId} is next, yet out of order`);
    if (errorCode !== ErrorCode.None) this.mustRewind = true;
    else if (pending.includes(batch)) {
      pending.splice(pending.indexOf(batch), 1);
      this.failureCount = 0;
    }
    if (this.mustRewind && this.inFlightCount === 0) await this.rewind();
    this.sendMore();
  }

  private async rewind(): Promise<void> {
    const { cluster } = this;
    await cluster.world.sleep(backoffMs(cluster, ++this.failureCount));
    this.connection = Connection.to(cluster, cluster.rumouredLeader(this.info), this.connection);
    this.nextOrdinal = 0;
    this.mustRewind = false;
  }
}

export function backoffMs({ world }: Cluster, failureCount: number): number {
  return Math.min(4 ** failureCount, 250) * (0.5 + world.dice.fraction());
}
