import { batchBaseSequence, batchProducerEpoch, batchProducerId, BATCH_HEADER_BYTES } from '../../../wire/batch.js';
import type { ErrorCode } from '../../../wire/errors.js';
import type { Partition } from '../../partition/partition.js';
import type { PartitionName } from '../locator.js';
import { TOPIC_NAME_LENGTH_MAX } from '../topic-requests.js';
import { UploadLine } from './line.js';

/** Beyond this many partitions, a connection's oldest refusal is forgotten. */
const REFUSALS_MAX = 20_000;
/** A header with -1 in every field. */
const NO_PRODUCER = Buffer.alloc(BATCH_HEADER_BYTES, 0xff);

interface Refused {
  readonly errorCode: ErrorCode;
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly sequence: number;
  /** Where the refused request starts in the stream. */
  readonly streamPosition: number;
  /** Requests that start before this place in the stream were sent without knowing of the refusal. */
  untilPosition: number;
}

/**
 * Keeps one connection's pipelined batches in order. When a batch is refused for a passing reason, the client will
 * send it again, so the batches that it had already sent after it must be refused too.
 */
export class ProduceOrder {
  readonly line = new UploadLine();
  private readonly refusals = new Map<string, Refused>();
  private readonly unanswered: Refused[] = [];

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

  refused(name: PartitionName, batch: Buffer, errorCode: ErrorCode, streamPosition: number): void {
    // No such topic can ever exist, and its name would be copied for each partition.
    if (name.topicName.length > TOPIC_NAME_LENGTH_MAX) return;
    const header = batch.length >= BATCH_HEADER_BYTES ? batch : NO_PRODUCER;
    const producerId = batchProducerId(header, 0);
    const producerEpoch = batchProducerEpoch(header, 0);
    const earlier = this.refusals.get(keyOf(name));
    const isSameProducer = earlier?.producerId === producerId && earlier.producerEpoch === producerEpoch;
    const sequence = Math.min(batchBaseSequence(header, 0), isSameProducer ? earlier.sequence : Infinity);
    const refused: Refused = {
      errorCode,
      producerId,
      producerEpoch,
      sequence,
      streamPosition,
      untilPosition: Infinity,
    };
    this.refusals.set(keyOf(name), refused);
    this.unanswered.push(refused);
    if (this.refusals.size > REFUSALS_MAX) this.refusals.delete(this.refusals.keys().next().value!);
  }

  /** The requests up to the one at `streamPosition` have been answered, when `receivedPosition` bytes had arrived. */
  answered(streamPosition: number, receivedPosition: number): void {
    const { unanswered } = this;
    if (unanswered.length === 0) return;
    const count = unanswered.findLastIndex((refused) => refused.streamPosition <= streamPosition) + 1;
    for (const refused of unanswered.splice(0, count)) refused.untilPosition = receivedPosition;
  }
}

function keyOf({ topicName, topicId, index }: PartitionName): string {
  return `${index} ${topicId} ${topicName}`;
}
