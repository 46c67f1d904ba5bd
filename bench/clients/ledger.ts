// The records that every client sends, and what a consumer must report once it has read them.
import { randomBytes } from 'node:crypto';
import { crc32 } from '@node-rs/crc32';
import type { Consumed } from './protocol.js';

const KEY_COUNT = 1024;
const KEY_BYTES = 8;
const SEQUENCE_BYTES = 8;

/** Key and value. */
export const RECORD_BYTES = 1000;
export const KEYS = Array.from({ length: KEY_COUNT }, (_, index) => String(index).padStart(KEY_BYTES, '0'));
export const FILLER = randomBytes(RECORD_BYTES - KEY_BYTES - SEQUENCE_BYTES);

/** One topic's acknowledged records. It derives their checksums itself, so it trusts no producer's account of them. */
export class Ledger {
  readonly #checksums = new Map<string, number>();
  #recordCount = 0;

  get recordCount(): number {
    return this.#recordCount;
  }

  acknowledge(recordCount: number): void {
    const value = Buffer.concat([Buffer.alloc(SEQUENCE_BYTES), FILLER]);
    for (const end = this.#recordCount + recordCount; this.#recordCount < end; this.#recordCount++) {
      const key = KEYS[this.#recordCount % KEY_COUNT]!;
      value.writeBigUInt64BE(BigInt(this.#recordCount));
      this.#checksums.set(key, crc32(value, this.#checksums.get(key)));
    }
  }

  /** Throws unless exactly the acknowledged records were read, intact and in order within each key. */
  verify({ recordCount, checksums }: Consumed): void {
    if (recordCount !== this.#recordCount) {
      throw new Error(`${this.#recordCount} records were acknowledged, but ${recordCount} were read`);
    }
    for (const [key, checksum] of this.#checksums) {
      if (checksums[key] !== checksum) throw new Error(`key ${key} has records missing, doubled, reordered or changed`);
    }
  }
}
