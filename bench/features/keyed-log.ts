import { randomBytes, randomInt } from 'node:crypto';
import { BATCH_HEADER_BYTES, batchCrcMatches, batchEndOffset } from '../../wire/batch.js';
import { type DecodedRecord, readRecords } from '../../wire/record-reader.js';
import { encodeBatch } from '../../wire/records.js';
import { expectEqual } from '../timings/replies.js';
import type { ReadReplica } from './replicas.js';

const KEY_BYTES = 16;
const VALUE_BYTES = 184;
const RECORDS_PER_BATCH = 100;
const RECORDS_PER_KEY = 4;
/** A reply has its first batch whatever the limit. */
const PROBE_BYTES = 1;
const READ_BYTES = 1024 * 1024;
/** Kafka rolls a segment by its records' times, and compacts only those that it has rolled. */
export const SEGMENT_MS = 3_600_000;

/** The records of a partition, with random keys, and what compaction must leave of them. */
export class KeyedLog {
  /** The last record has a batch and a key of its own, and a time that starts a new segment. */
  readonly recordCount: number;
  readonly payloadBytes: number;
  /** Of the last record that a later one replaces. Compaction gets there last. */
  readonly #lastReplacedOffset: number;
  /** By offset. */
  readonly #keys: Uint32Array;
  readonly #survivorOffsets: number[];
  readonly #value = randomBytes(VALUE_BYTES);
  readonly #batches: Buffer[] = [];

  constructor(batchCount: number) {
    const lastOffset = batchCount * RECORDS_PER_BATCH;
    const keyCount = lastOffset / RECORDS_PER_KEY;
    this.recordCount = lastOffset + 1;
    this.payloadBytes = lastOffset * (KEY_BYTES + VALUE_BYTES);
    this.#keys = new Uint32Array(this.recordCount).map((_, at) => (at < lastOffset ? randomInt(keyCount) : keyCount));
    const latestOffsets = new Int32Array(keyCount + 1).fill(-1);
    this.#keys.forEach((key, offset) => (latestOffsets[key] = offset));
    this.#survivorOffsets = [...latestOffsets.filter((offset) => offset >= 0).sort()];
    this.#lastReplacedOffset = this.#keys.findLastIndex((key, offset) => latestOffsets[key] !== offset);
    const nowMs = Date.now();
    for (let offset = 0; offset <= lastOffset; offset += RECORDS_PER_BATCH) {
      const timestampMs = offset < lastOffset ? nowMs - 2 * SEGMENT_MS : nowMs;
      const keys = [...this.#keys.subarray(offset, offset + RECORDS_PER_BATCH)];
      this.#batches.push(
        encodeBatch(keys.map((key) => ({ key: Buffer.from(keyText(key)), value: this.#value, timestampMs }))),
      );
    }
  }

  batchAt(baseOffset: number): Buffer {
    return this.#batches[baseOffset / RECORDS_PER_BATCH]!;
  }

  async hasLastReplaced(read: ReadReplica): Promise<boolean> {
    const batches = await read(this.#lastReplacedOffset, PROBE_BYTES);
    return batches.flatMap(recordsOf).some(({ offset }) => offset === this.#lastReplacedOffset);
  }

  /** Throws unless a reading from the start gives the latest record of each key and nothing else. */
  async verifyCompacted(read: ReadReplica): Promise<void> {
    let readCount = 0;
    for (let nextOffset = 0; nextOffset < this.recordCount;) {
      const batches = await read(nextOffset, READ_BYTES);
      for (const { offset, key, value } of batches.flatMap(recordsOf)) {
        expectEqual('the offset of a record', offset, this.#survivorOffsets[readCount++] ?? -1);
        expectEqual('a key', key?.toString(), keyText(this.#keys[offset]!));
        if (!value?.equals(this.#value)) throw new Error(`the value at offset ${offset} has changed`);
      }
      nextOffset = batchEndOffset(batches.at(-1)!, 0);
    }
    expectEqual('the records left', readCount, this.#survivorOffsets.length);
  }
}

export function recordsOf(batch: Buffer): DecodedRecord[] {
  if (!batchCrcMatches(batch, 0)) throw new Error('a batch does not match its CRC');
  return readRecords(batch, batch.subarray(BATCH_HEADER_BYTES));
}

function keyText(key: number): string {
  return String(key).padStart(KEY_BYTES, '0');
}
