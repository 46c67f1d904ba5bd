import { batchBaseSequence, batchProducerEpoch, batchProducerId, BATCH_HEADER_BYTES } from '../../wire/batch.js';
import type { ErrorCode } from '../../wire/errors.js';
import type { Partition } from '../partition/partition.js';
import type { PartitionName } from './locator.js';

/** A connection that is refused on more partitions than this is forgotten, oldest first. */
const REFUSALS_MAX = 20_000;

interface Refused {
  readonly errorCode: ErrorCode;
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly sequence: number;
  /** Requests that start before this place in the stream were sent without knowing of the refusal. */
  untilPosition: number;
}

/**
 * Keeps one connection's pipelined batches in order. When a batch is refused for a passing reason, the client will
 * send it again, so the batches that it had already sent after it must be refused too.
 */
export class ProduceOrder {
  private readonly refusals = new Map<string, Refused>();
  private unanswered: Refused[] = [];

  /** The refusal that an earlier batch passes on to this one, if any. */
  inherited(name: PartitionName, partition: Partition, batch: Buffer, streamPosition: number): ErrorCode | undefined {
    if (this.refusals.size === 0) return undefined;
    const refused = this.refusals.get(keyOf(name));
    if (refused === undefined) return undefined;
    // Sequences protect a producer that the partition knows. An unknown one could start at any, so it is held to
    // the refused batch's.
    const overtakes =
      refused.producerId >= 0 &&
      batchProducerId(batch, 0) === refused.producerId &&
      batchProducerEpoch(batch, 0) === refused.producerEpoch &&
      batchBaseSequence(batch, 0) > refused.sequence &&
      !partition.producers.knows(refused.producerId);
    if (streamPosition < refused.untilPosition || overtakes) return refused.errorCode;
    this.refusals.delete(keyOf(name));
    return undefined;
  }

  refused(name: PartitionName, batch: Buffer, errorCode: ErrorCode): void {
    const hasHeader = batch.length >= BATCH_HEADER_BYTES;
    const refused: Refused = {
      errorCode,
      producerId: hasHeader ? batchProducerId(batch, 0) : -1,
      producerEpoch: hasHeader ? batchProducerEpoch(batch, 0) : -1,
      sequence: hasHeader ? batchBaseSequence(batch, 0) : -1,
      untilPosition: Infinity,
    };
    const earlier = this.refusals.get(keyOf(name));
    if (earlier?.producerId === refused.producerId && earlier.producerEpoch === refused.producerEpoch) {
      Object.assign(refused, { sequence: Math.min(earlier.sequence, refused.sequence) });
    }
    this.refusals.set(keyOf(name), refused);
    this.unanswered.push(refused);
    if (this.refusals.size > REFUSALS_MAX) this.refusals.delete(this.refusals.keys().next().value!);
  }

  /** Every refusal so far has been sent to the client, when `receivedPosition` bytes had come from it. */
  answered(receivedPosition: number): void {
    if (this.unanswered.length === 0) return;
    for (const refused of this.unanswered) refused.untilPosition = receivedPosition;
    this.unanswered = [];
  }
}

function keyOf({ topicName, topicId, index }: PartitionName): string {
  return `${index} ${topicId} ${topicName}`;
}
