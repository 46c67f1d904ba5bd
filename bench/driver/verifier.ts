import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchBaseSequence,
  batchCompression,
  batchCrcMatches,
  batchProducerId,
  batchSizeBytes,
} from '../../wire/batch.js';
import type { Producer, ReadyBatch } from './ready-batch.js';

/** The broker returned something other than what it acknowledged. */
export class VerificationError extends Error {}

/** Which batches one party has seen on a topic, in memory that does not grow with the run. */
export class Tally {
  batchCount = 0;
  /** Per partition. */
  readonly counts: Float64Array;
  /** Per partition, a sum of hashes that tie each batch to its offset. A sum, as acknowledgements have no one order. */
  readonly fingerprints: Int32Array;

  constructor(partitionCount: number) {
    this.counts = new Float64Array(partitionCount);
    this.fingerprints = new Int32Array(partitionCount);
  }

  add(partition: number, producerId: number, sequence: number, offset: number): void {
    this.batchCount++;
    this.counts[partition]!++;
    this.fingerprints[partition]! += mix(mix(mix(producerId) ^ sequence) ^ offset);
  }
}

function mix(value: number): number {
  const product = Math.imul(value + 1, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** Checks everything one consumer reads from a topic against what the producers sent. */
export class Verifier {
  readonly read: Tally;
  /** By codec. All hold the same number of records. */
  readonly #batches: ReadyBatch[] = [];
  readonly #recordCount: number;
  readonly #startOffsets: readonly number[];
  readonly #producers = new Map<number, { producer: Producer; nextSequences: Int32Array }>();

  /** `startOffsets` has each partition's end from before the producers began. */
  constructor(batches: readonly ReadyBatch[], producers: readonly Producer[], startOffsets: readonly number[]) {
    this.read = new Tally(startOffsets.length);
    for (const batch of batches) this.#batches[batchCompression(batch.bytes, 0)] = batch;
    this.#recordCount = batches[0]!.recordCount;
    this.#startOffsets = startOffsets;
    for (const producer of producers) {
      this.#producers.set(producer.id, { producer, nextSequences: new Int32Array(startOffsets.length) });
    }
  }

  nextOffset(partition: number): number {
    return this.#startOffsets[partition]! + this.read.counts[partition]! * this.#recordCount;
  }

  /** Takes one partition's part of a fetch, which may end in a batch that the byte limit cut short. */
  accept(partition: number, records: Buffer): void {
    for (let at = 0; at + BATCH_HEADER_BYTES <= records.length;) {
      const sent = this.#batches[batchCompression(records, at)];
      const sizeBytes = batchSizeBytes(records, at);
      if (sizeBytes !== sent?.bytes.length) throw this.#error(partition, `the batch has ${sizeBytes} bytes`);
      if (at + sizeBytes > records.length) return;
      this.#acceptBatch(partition, sent, records, at);
      at += sizeBytes;
    }
  }

  /** Once the producers have stopped, the log must hold exactly the acknowledged batches, where they were promised. */
  finish(acknowledged: Tally): void {
    acknowledged.counts.forEach((count, partition) => {
      const readCount = this.read.counts[partition];
      if (readCount !== count) throw this.#error(partition, `${count} batches were acknowledged and ${readCount} read`);
      if (this.read.fingerprints[partition] !== acknowledged.fingerprints[partition]) {
        throw this.#error(partition, 'earlier batches are not at the offsets that were acknowledged');
      }
    });
  }

  #acceptBatch(partition: number, sent: ReadyBatch, records: Buffer, at: number): void {
    if (!batchCrcMatches(records, at)) throw this.#error(partition, 'the batch does not match its CRC');
    const offset = batchBaseOffset(records, at);
    if (offset !== this.nextOffset(partition)) throw this.#error(partition, `the batch has offset ${offset}`);
    const producerId = batchProducerId(records, at);
    const sender = this.#producers.get(producerId);
    if (sender === undefined) throw this.#error(partition, `producer ${producerId} is unknown`);
    const sequence = batchBaseSequence(records, at);
    const expected = sender.nextSequences[partition];
    if (sequence !== expected) {
      throw this.#error(partition, `producer ${producerId} has sequence ${sequence} in place of ${expected}`);
    }
    if (!sent.hasSentCrc(records, at, sender.producer, sequence)) {
      throw this.#error(partition, 'the batch is not the one that was sent');
    }
    sender.nextSequences[partition] = sequence + this.#recordCount;
    this.read.add(partition, producerId, sequence, offset);
  }

  #error(partition: number, problem: string): VerificationError {
    return new VerificationError(`partition ${partition}, offset ${this.nextOffset(partition)}: ${problem}`);
  }
}
