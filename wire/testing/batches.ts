import { BATCH_HEADER_BYTES, BATCH_PREFIX_BYTES, BatchField, Compression, stampCrc } from '../batch.js';
import type { BatchRules } from '../batch-check.js';
import { encodeBatch, type BatchOptions } from '../records.js';

export const RULES: BatchRules = {
  batchBytesMax: 1 << 20,
  uncompressedBytesMax: 8 << 20,
  timestampMinMs: 0,
  timestampMaxMs: Infinity,
  allowZstd: true,
  requireKeys: false,
};

export const EVERY_COMPRESSION = Object.entries(Compression);
export const REAL_COMPRESSION = EVERY_COMPRESSION.filter(([, compression]) => compression !== Compression.None);

/** One record for each time. */
export function batchAt(timesMs: readonly number[], options?: BatchOptions, valueBytes = 10): Buffer {
  const value = Buffer.alloc(valueBytes, 'value');
  return encodeBatch(
    timesMs.map((timestampMs) => ({ key: Buffer.from('key'), value, timestampMs })),
    options,
  );
}

/** A changed copy whose length and CRC are right again, so that the check has to look deeper. */
export function edited(batch: Buffer, edit: (copy: Buffer) => unknown): Buffer {
  const copy = Buffer.from(batch);
  edit(copy);
  copy.writeInt32BE(copy.length - BATCH_PREFIX_BYTES, BatchField.Length);
  stampCrc(copy);
  return copy;
}

export function withBody(batch: Buffer, body: Uint8Array): Buffer {
  return edited(Buffer.concat([batch.subarray(0, BATCH_HEADER_BYTES), body]), () => {});
}
