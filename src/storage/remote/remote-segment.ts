// A remote segment is one object: record batches as consumers get them, with no padding, and then an index. The index
// cuts the batches into blocks, each with a checksum, and lists the aborted transactions that touch them.
import {
  batchBaseOffset,
  batchEndOffset,
  batchIsControl,
  batchLeaderEpoch,
  batchMaxTimestamp,
  batchSizeBytes,
} from '../../../wire/batch.js';
import { crc32c } from '../../../wire/crc.js';
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { AbortedTransaction } from '../compaction/aborts.js';
import type { Position } from '../epochs.js';
import { seal, unseal } from '../sealed-file.js';

const FORMAT = { magic: 'QRIX', version: 1 };
/** These bound a segment's entry in the catalog, and its index. */
export const EPOCHS_MAX = 256;
export const MARKERS_MAX = 100_000;

/** What the catalog holds of a segment. That is enough for retention and for questions about epochs. */
export interface RemoteSegment {
  readonly key: string;
  readonly baseOffset: number;
  /** Batches from here on mean nothing. */
  readonly endOffset: number;
  /** The index begins here. */
  readonly dataBytes: number;
  readonly sizeBytes: number;
  readonly maxTimestamp: number;
  readonly writtenMs: number;
  /** After compaction: the age of the oldest segment that went into this one. */
  readonly oldestMs?: number | undefined;
  /** Where each epoch's first batch in it lies. */
  readonly epochs: readonly Position[];
  readonly markerCount: number;
  /** It has records of an aborted transaction whose marker lies beyond it. */
  readonly endsInAbort?: boolean;
}

/** Whole batches: the unit of reading, checking and caching. */
export interface Block {
  readonly baseOffset: number;
  readonly position: number;
  sizeBytes: number;
  maxTimestamp: number;
  crc: number;
}

export interface RemoteIndex {
  readonly blocks: readonly Block[];
  readonly aborted: readonly AbortedTransaction[];
}

/** Works out a segment's size and index from its batches, before any is sent. */
export class SegmentPlan {
  readonly blocks: Block[] = [];
  readonly epochs: Position[] = [];
  endOffset = 0;
  dataBytes = 0;
  maxTimestamp = -1;
  markerCount = 0;
  /** Of all the batches. */
  crc = 0;

  constructor(private readonly blockBytes: number) {}

  get baseOffset(): number {
    return this.blocks[0]!.baseOffset;
  }

  get isFull(): boolean {
    return this.epochs.length >= EPOCHS_MAX || this.markerCount >= MARKERS_MAX;
  }

  /** Call with consecutive batches. */
  add(batches: Buffer): void {
    let block = this.blocks.at(-1);
    let summed = 0;
    const sumUpTo = (end: number): void => {
      if (block !== undefined && end > summed) block.crc = crc32c(batches.subarray(summed, end), block.crc);
      summed = end;
    };
    for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
      const sizeBytes = batchSizeBytes(batches, at);
      const offset = batchBaseOffset(batches, at);
      if (block === undefined || block.sizeBytes + sizeBytes > this.blockBytes) {
        sumUpTo(at);
        block = { baseOffset: offset, position: this.dataBytes + at, sizeBytes: 0, maxTimestamp: -1, crc: 0 };
        this.blocks.push(block);
      }
      block.sizeBytes += sizeBytes;
      block.maxTimestamp = Math.max(block.maxTimestamp, batchMaxTimestamp(batches, at));
      this.maxTimestamp = Math.max(this.maxTimestamp, block.maxTimestamp);
      const epoch = batchLeaderEpoch(batches, at);
      if (epoch !== this.epochs.at(-1)?.epoch) this.epochs.push({ epoch, offset });
      if (batchIsControl(batches, at)) this.markerCount++;
      this.endOffset = batchEndOffset(batches, at);
    }
    sumUpTo(batches.length);
    this.crc = crc32c(batches, this.crc);
    this.dataBytes += batches.length;
  }
}

export function encodeIndex({ blocks, aborted }: RemoteIndex): Buffer {
  const writer = new Writer();
  writer.int64(blocks.length);
  for (const { baseOffset, sizeBytes, maxTimestamp, crc } of blocks)
    for (const field of [baseOffset, sizeBytes, maxTimestamp, crc]) writer.int64(field);
  for (const { producerId, firstOffset, markerOffset } of aborted)
    for (const field of [producerId, firstOffset, markerOffset]) writer.int64(field);
  return seal(FORMAT, [writer.finish()]);
}

export function decodeIndex(bytes: Buffer, { key, baseOffset }: RemoteSegment): RemoteIndex {
  const body = unseal(FORMAT, bytes, key);
  const blocks: Block[] = [];
  const aborted: AbortedTransaction[] = [];
  if (body !== undefined) {
    const reader = new Reader(body);
    for (let left = reader.int64(), position = 0; left > 0; left--, position += blocks.at(-1)!.sizeBytes) {
      const [offset, sizeBytes] = [reader.int64(), reader.int64()];
      blocks.push({ baseOffset: offset, position, sizeBytes, maxTimestamp: reader.int64(), crc: reader.int64() });
    }
    while (reader.remaining > 0)
      aborted.push({ producerId: reader.int64(), firstOffset: reader.int64(), markerOffset: reader.int64() });
  }
  if (blocks[0]?.baseOffset !== baseOffset) throw new ObjectStoreError('damaged', `the index of ${key} is damaged`);
  return { blocks, aborted };
}

/** The last of the ascending `items` that begins at or before `offset`, or -1. */
export function indexHolding(items: readonly { readonly baseOffset: number }[], offset: number): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle]!.baseOffset <= offset) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
