// Every batch of the workload ends in a tag with its id, by which the checks know it in a log, a reply or a disk block.
import { type BatchOptions, encodeBatch } from '../../wire/records.js';

const MAGIC = Buffer.from([0xb7, 0x1d, 0xc4, 0xe9]);
const TAG_BYTES = 8;
/** A record ends with the count of its headers. */
const TRAILER_BYTES = 1;
const FILLER = Buffer.alloc(64 * 1024, 'quorate');
const SHORT_VALUE = Buffer.from('short');

export interface BatchShape {
  readonly recordCount: number;
  readonly fillerBytes: number;
  readonly timestampMs: number;
  /** For a compacted topic, one for each record. Any record but the last may be a tombstone. */
  readonly keys?: readonly { readonly name: string; readonly isDeleted: boolean }[] | undefined;
}

export function taggedBatch(batchId: number, shape: BatchShape, options?: BatchOptions): Buffer {
  const { recordCount, fillerBytes, timestampMs } = shape;
  const value = Buffer.allocUnsafe(fillerBytes + 2 * TAG_BYTES);
  FILLER.copy(value, 0, 0, fillerBytes);
  // Twice, so that one is whole wherever a block ends.
  for (let at = fillerBytes; at < value.length; at += TAG_BYTES)
    value.writeUInt32BE(batchId, at + MAGIC.copy(value, at));
  const records = [];
  for (let left = recordCount; left > 0; left--) {
    const key = shape.keys?.[left - 1];
    const shortValue = key?.isDeleted === true ? null : SHORT_VALUE;
    records.push({ key: key ? Buffer.from(key.name) : null, value: left === 1 ? value : shortValue, timestampMs });
  }
  return encodeBatch(records, options);
}

/** The id of the batch that ends at `end`; undefined for one of the broker's own. */
export function batchIdOf(buffer: Buffer, end: number): number | undefined {
  const at = end - TRAILER_BYTES - TAG_BYTES;
  return buffer.readUInt32BE(at) === MAGIC.readUInt32BE(0) ? buffer.readUInt32BE(at + MAGIC.length) : undefined;
}

export function collectTags(block: Buffer, batchIds: Set<number>): void {
  for (let at = 0; (at = block.indexOf(MAGIC, at)) !== -1 && at + TAG_BYTES <= block.length; at += TAG_BYTES) {
    batchIds.add(block.readUInt32BE(at + MAGIC.length));
  }
}
