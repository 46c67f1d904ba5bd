import { batchEndOffset, batchSizeBytes } from '../../wire/batch.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { alignDown, type BlockFile, type Disk } from '../platform/disk.js';
import { BlockReader, READ_BYTES_MAX, unlessUnreadable } from './block-reader.js';
import { epochOfRecord, type Markers } from './epochs.js';
import { SegmentDamageError } from './errors.js';
import { completeIndex } from './index-rebuild.js';
import { isFramedBatch, isIntactBatch } from './intact-batch.js';
import { isPiece, type LogIdentity, type LogState, type Piece, type Segment } from './log-state.js';
import { lastIndexAtMost } from './search.js';
import type { SegmentFiles } from './segment-files.js';
import { hasSegmentHeader, SEGMENT_HEADER_BYTES, segmentPath, skipPadding } from './segment-format.js';
import { SegmentIndex } from './segment-index.js';
import type { Slice } from './tail.js';

const CACHED_INDEXES_MAX = 1024;

export interface ReadRange {
  readonly offset: number;
  readonly endOffset: number;
  readonly maxBytes: number;
}

/** A stretch of a segment from one index point to another, so that both ends lie between batches. */
interface Window {
  readonly from: number;
  readonly to: number;
  readonly offset: number;
  /** The offset of the second point. */
  readonly secondOffset: number;
  readonly endOffset: number;
}

/** Reads batches from segment files and verifies each one. */
export class SegmentReader {
  /** By serial, least recently used first. */
  private readonly indexes = new Map<number, Promise<SegmentIndex>>();
  private readonly blocks = new BlockReader();

  constructor(
    private readonly disk: Disk,
    private readonly files: SegmentFiles,
    private readonly indexIntervalBytes: number,
  ) {}

  /** Whole batches from the one that holds the offset, at least one. `index` is known while the segment grows. */
  read(log: LogState, segment: Segment, index: SegmentIndex | undefined, range: ReadRange): Promise<Slice> {
    // The log may be truncated or trimmed during the read.
    const markers = [...log.markers];
    const { identity } = log;
    return this.files.use(identity, segment, async (open) => {
      const window = isPiece(segment)
        ? windowOf(segment)
        : this.windowFor(index ?? (await this.indexOf(identity, segment)), segment, range);
      const found = await this.blocks.withBlocks(open, window.from, window.to, (blocks) =>
        takeBatches(blocks, window, range, markers),
      );
      if ('chunks' in found) return found;
      throw new SegmentDamageError(segmentPath(identity, segment, 'segment'), found.offset, found.endOffset - 1);
    });
  }

  /** Reads pieces of one pack at a stroke, and adds to `found` those that it gets whole. */
  readTogether(pieces: ReadonlyMap<Piece, LogState>, found: Map<Segment, Slice>): Promise<void> {
    const [first, { identity }] = pieces.entries().next().value!;
    const from = Math.min(...Array.from(pieces.keys(), ({ packPosition }) => packPosition));
    const to = Math.max(...Array.from(pieces.keys(), (piece) => windowOf(piece).to));
    const take = (blocks: Buffer): void => {
      for (const [piece, { markers }] of pieces) {
        const window = windowOf(piece);
        const range = { offset: piece.baseOffset, endOffset: piece.endOffset, maxBytes: Infinity };
        const slice = takeBatches(blocks.subarray(piece.packPosition - from, window.to - from), window, range, markers);
        if ('chunks' in slice && slice.endOffset === piece.endOffset) found.set(piece, slice);
      }
    };
    return this.files.use(identity, first, (open) => this.blocks.withBlocks(open, from, to, take));
  }

  /** The index of a segment that no longer grows. A piece has none. */
  indexOf(log: LogIdentity, segment: Segment): Promise<SegmentIndex> {
    let index = this.indexes.get(segment.serial);
    if (index === undefined) {
      index = this.files.use(log, segment, (open) => this.loadIndex(log, segment, open));
      index.catch(() => this.indexes.delete(segment.serial));
    }
    this.cache(segment.serial, index);
    return index;
  }

  cache(serial: number, index: Promise<SegmentIndex>): void {
    this.indexes.delete(serial);
    this.indexes.set(serial, index);
    if (this.indexes.size > CACHED_INDEXES_MAX) this.indexes.delete(this.indexes.keys().next().value!);
  }

  private windowFor(
    { offsets, filePositions, readableBytes }: SegmentIndex,
    segment: Segment,
    range: ReadRange,
  ): Window {
    const offsetAt = (point: number): number => Math.min(offsets[point] ?? Infinity, segment.endOffset);
    const fileBytes = Math.min(segment.fileBytes, readableBytes);
    const first = lastIndexAtMost(offsets, range.offset);
    const from = filePositions[first]!;
    const reach = from + Math.min(range.maxBytes, READ_BYTES_MAX) + this.indexIntervalBytes;
    const lastInReach = reach >= fileBytes ? offsets.length : lastIndexAtMost(filePositions, reach);
    const last = Math.max(first + 1, Math.min(lastInReach, lastIndexAtMost(offsets, range.endOffset - 1) + 1));
    const to = Math.min(filePositions[last] ?? Infinity, fileBytes);
    return { from, to, offset: offsetAt(first), secondOffset: offsetAt(first + 1), endOffset: offsetAt(last) };
  }

  /** Takes what the index file has, if it is intact, and rebuilds the rest. */
  private async loadIndex(log: LogIdentity, segment: Segment, open: () => Promise<BlockFile>): Promise<SegmentIndex> {
    if (!(await this.blocks.withBlocks(open, 0, SEGMENT_HEADER_BYTES, hasSegmentHeader))) {
      throw new SegmentDamageError(segmentPath(log, segment, 'segment'), segment.baseOffset, segment.endOffset - 1);
    }
    const path = segmentPath(log, segment, 'index');
    const index = new SegmentIndex(this.indexIntervalBytes);
    const saved = await this.disk.readFile(path).catch(unlessUnreadable);
    if (saved !== undefined) index.load(saved, path);
    const savedCount = index.offsets.length;
    const isIntact = await completeIndex(index, segment, this.blocks, open);
    if (isIntact && index.offsets.length > Math.max(savedCount, 1))
      await this.disk.writeFileUnsynced(path, index.encode());
    return index;
  }
}

function windowOf({ packPosition, fileBytes, baseOffset, endOffset }: Piece): Window {
  const from = packPosition + SEGMENT_HEADER_BYTES;
  return { from, to: packPosition + fileBytes, offset: baseOffset, secondOffset: endOffset, endOffset };
}

/** The wanted batches up to the first damage. If the very first is damaged, the offsets that are affected. */
function takeBatches(
  blocks: Buffer,
  window: Window,
  range: ReadRange,
  markers: Markers,
): Slice | { offset: number; endOffset: number } {
  const pooled = bufferPool.take(blocks.length);
  const endOffset = Math.min(range.endOffset, window.endOffset);
  let sizeBytes = 0;
  let next = window.offset;
  let at = window.from - alignDown(window.from);
  while (next < endOffset && isFramedBatch(blocks, at, blocks.length, next)) {
    const batchEnd = at + batchSizeBytes(blocks, at);
    // Damage may make a later batch seem to end before the range.
    if (sizeBytes > 0 || batchEndOffset(blocks, at) > range.offset) {
      if (sizeBytes > 0 && sizeBytes + batchEnd - at > range.maxBytes) break;
      if (!isIntactBatch(blocks, at, blocks.length, next, epochOfRecord(markers, next))) break;
      sizeBytes += blocks.copy(pooled, sizeBytes, at, batchEnd);
    }
    next = batchEndOffset(blocks, at);
    at = skipPadding(blocks, batchEnd);
  }
  if (sizeBytes > 0) return { chunks: [pooled.subarray(0, sizeBytes)], sizeBytes, endOffset: next, pooled };
  bufferPool.give(pooled);
  // If the following batch can be found, the damage is confined to this one.
  const follows = isFramedBatch(blocks, at, blocks.length, next) ? batchEndOffset(blocks, at) : -1;
  const isConfined =
    follows > range.offset &&
    isFramedBatch(blocks, skipPadding(blocks, at + batchSizeBytes(blocks, at)), blocks.length, follows);
  return {
    offset: Math.min(Math.max(next, window.offset), range.offset),
    endOffset: isConfined ? follows : window.secondOffset,
  };
}
