import { randomBytes, randomInt } from 'node:crypto';
import { BatchField, type Compression } from '../../wire/batch.js';
import { crc32c } from '../../wire/crc.js';
import { encodeBatch } from '../../wire/records.js';
import type { Scenario } from '../scenarios.js';

const SEQUENCE_BITS = 31;

export interface BatchShape extends Pick<Scenario, 'recordsPerBatch' | 'keyBytes' | 'valueBytes' | 'content'> {
  compression: Compression;
}

export interface Producer {
  readonly id: number;
  readonly epoch: number;
}

/**
 * One batch, encoded once and sent again and again under new sequences.
 *
 * A CRC is linear: flipping one bit of a message changes it by a constant that depends only on where the bit is.
 * So the CRC for any sequence follows from 31 constants, and a send never reads the records.
 */
export class ReadyBatch {
  readonly bytes: Buffer;
  readonly recordCount: number;
  /** Keys and values before compression, which is what throughput counts. */
  readonly payloadBytes: number;
  readonly #crcChangeByBit: Int32Array;
  /** The CRC of the batch as each producer sends it at sequence 0. */
  readonly #firstCrcs = new Map<Producer, number>();

  constructor({ recordsPerBatch, keyBytes, valueBytes, content, compression }: BatchShape) {
    const records = Array.from({ length: recordsPerBatch }, () => ({
      key: keyBytes === 0 ? null : randomBytes(keyBytes),
      value: content === 'json' ? jsonValue(valueBytes) : randomBytes(valueBytes),
      timestampMs: Date.now(),
    }));
    this.bytes = encodeBatch(records, { compression, producerId: 0, producerEpoch: 0, baseSequence: 0 });
    this.recordCount = recordsPerBatch;
    this.payloadBytes = recordsPerBatch * (keyBytes + valueBytes);
    const plainCrc = this.#computeCrc(0, 0, 0);
    this.#crcChangeByBit = Int32Array.from(
      { length: SEQUENCE_BITS },
      (_, bit) => this.#computeCrc(0, 0, 1 << bit) ^ plainCrc,
    );
  }

  copyFor(producer: Producer): Buffer {
    return this.#copy(producer.id, producer.epoch, 0);
  }

  /** Gives the producer's copy at `at` a new sequence and the CRC to match. */
  stamp(buffer: Buffer, at: number, producer: Producer, sequence: number): void {
    buffer.writeInt32BE(sequence, at + BatchField.BaseSequence);
    buffer.writeInt32BE(this.#crcFor(producer, sequence), at + BatchField.Crc);
  }

  /** Whether the batch at `at` carries the CRC it was sent with, and not one recomputed over other records. */
  hasSentCrc(buffer: Buffer, at: number, producer: Producer, sequence: number): boolean {
    return buffer.readInt32BE(at + BatchField.Crc) === this.#crcFor(producer, sequence);
  }

  #crcFor(producer: Producer, sequence: number): number {
    let crc = this.#firstCrcs.get(producer);
    if (crc === undefined) this.#firstCrcs.set(producer, (crc = this.#computeCrc(producer.id, producer.epoch, 0)));
    for (let bits = sequence; bits !== 0; bits &= bits - 1) {
      crc ^= this.#crcChangeByBit[31 - Math.clz32(bits & -bits)]!;
    }
    return crc;
  }

  #computeCrc(id: number, epoch: number, sequence: number): number {
    return crc32c(this.#copy(id, epoch, sequence).subarray(BatchField.Attributes)) | 0;
  }

  #copy(id: number, epoch: number, sequence: number): Buffer {
    const copy = Buffer.from(this.bytes);
    copy.writeBigInt64BE(BigInt(id), BatchField.ProducerId);
    copy.writeInt16BE(epoch, BatchField.ProducerEpoch);
    copy.writeInt32BE(sequence, BatchField.BaseSequence);
    return copy;
  }
}

const STATUSES = ['reserved', 'picked', 'packed', 'shipped', 'delivered', 'returned'];

/** An order of exactly `sizeBytes`, whose names repeat and whose values do not, so it compresses like real events. */
function jsonValue(sizeBytes: number): Buffer {
  const order = { orderId: randomBytes(16).toString('hex'), items: [] as unknown[] };
  let text = '';
  for (let longer = JSON.stringify(order); longer.length <= sizeBytes; longer = JSON.stringify(order)) {
    text = longer;
    order.items.push({
      sku: `SKU-${randomInt(1e6)}`,
      quantity: randomInt(1, 10),
      priceCents: randomInt(1e5),
      status: STATUSES[randomInt(STATUSES.length)],
    });
  }
  return Buffer.from(text.padEnd(sizeBytes));
}
