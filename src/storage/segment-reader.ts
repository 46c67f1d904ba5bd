import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchCrcMatches,
  batchEndOffset,
  batchLeaderEpoch,
  batchMaxTimestamp,
  batchSizeBytes,
} from '../../wire/batch.js';
import { allocateAligned } from '../platform/aligned-memory.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { alignDown, alignUp, type BlockFile, type Disk } from '../platform/disk.js';
import { epochOfRecord } from './epochs.js';
import { DamageError } from './errors.js';
import type { LogIdentity, LogState, Segment } from './log-state.js';
import { lastIndexAtMost } from './search.js';
import type { SegmentFiles } from './segment-files.js';
import { checkSegmentHeader, SEGMENT_HEADER_BYTES, segmentPath, skipPadding } from './segment-format.js';
import { SegmentIndex } from './segment-index.js';
import type { Slice } from './tail.js';

const READS_AT_ONCE = 2;
const READ_BYTES_MAX = 2 * 1024 * 1024;
const CACHED_INDEXES_MAX = 1024;

export interface ReadRange {
  readonly offset: number;
  readonly endOffset: number;
  readonly maxBytes: number;
}

/** Reads batches from segment files and verifies each one. */
export class SegmentReader {
  /** By serial, least recently used first. */
  private readonly indexes = new Map<number, Promise<SegmentIndex>>();
  private readonly idleMemory = Array.from({ length: READS_AT_ONCE }, (): Buffer => Buffer.alloc(0));
  private readonly waiting: ((memory: Buffer) => void)[] = [];

  constructor(
    private readonly disk: Disk,
    private readonly files: SegmentFiles,
    private readonly indexIntervalBytes: number,
  ) {}

  /** Whole batches from the one that holds the offset, at least one. `index` is known while the segment grows. */
  read(log: LogState, segment: Segment, index: SegmentIndex | undefined, range: ReadRange): Promise<Slice> {
    // The log may be truncated or trimmed during the read.
    const markers = [...log.markers];
    const { startOffset } = log;
    return this.files.use(log.identity, segment, async (open) => {
      const endOffset = Math.min(range.endOffset, segment.endOffset);
      const points = index ?? (await this.indexOf(log.identity, segment));
      const window = this.windowFor(points, segment, range.offset, endOffset, range.maxBytes);
      return this.withBlocks(await open(), window.from, window.to, (blocks) => {
        const pooled = bufferPool.take(blocks.length);
        let sizeBytes = 0;
        let next = window.offset;
        for (let at = window.from - alignDown(window.from); next < Math.min(endOffset, window.endOffset);) {
          at = skipPadding(blocks, at);
          const batchBytes = at + BATCH_HEADER_BYTES <= blocks.length ? batchSizeBytes(blocks, at) : 0;
          // The checksum does not cover the offset and the epoch, so those are compared with what they must be.
          const intact =
            batchBytes >= BATCH_HEADER_BYTES &&
            at + batchBytes <= blocks.length &&
            batchBaseOffset(blocks, at) === next &&
            (next < startOffset || batchLeaderEpoch(blocks, at) === epochOfRecord(markers, next)) &&
            batchCrcMatches(blocks, at);
          if (sizeBytes > 0 && (!intact || sizeBytes + batchBytes > range.maxBytes)) break;
          if (!intact) throw damageAt(log.identity, segment, next);
          next = batchEndOffset(blocks, at);
          if (next > range.offset) sizeBytes += blocks.copy(pooled, sizeBytes, at, at + batchBytes);
          at += batchBytes;
        }
        return { chunks: [pooled.subarray(0, sizeBytes)], sizeBytes, endOffset: next, pooled };
      });
    });
  }

  /** The index of a segment that no longer grows. */
  indexOf(log: LogIdentity, segment: Segment): Promise<SegmentIndex> {
    let index = this.indexes.get(segment.serial);
    if (index === undefined) {
      index = this.files.use(log, segment, async (open) => this.loadIndex(log, segment, await open()));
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

  /** From one index point to another, so that both ends lie between batches. */
  private windowFor(index: SegmentIndex, segment: Segment, offset: number, endOffset: number, maxBytes: number) {
    const { offsets, filePositions } = index;
    const first = lastIndexAtMost(offsets, offset);
    const from = filePositions[first]!;
    const reach = from + Math.min(maxBytes, READ_BYTES_MAX) + this.indexIntervalBytes;
    const lastWanted = reach >= segment.fileBytes ? offsets.length : lastIndexAtMost(filePositions, reach);
    const last = Math.max(first + 1, Math.min(lastWanted, lastIndexAtMost(offsets, endOffset - 1) + 1));
    const to = Math.min(filePositions[last] ?? Infinity, segment.fileBytes);
    return { from, to, offset: offsets[first]!, endOffset: offsets[last] ?? Infinity };
  }

  /** Takes what the index file has, if it is intact, and scans the segment for the rest. */
  private async loadIndex(log: LogIdentity, segment: Segment, file: BlockFile): Promise<SegmentIndex> {
    const path = segmentPath(log, segment, 'segment');
    await this.withBlocks(file, 0, SEGMENT_HEADER_BYTES, (block) => checkSegmentHeader(block, path));
    const index = new SegmentIndex(this.indexIntervalBytes);
    const saved = await this.disk.readFile(segmentPath(log, segment, 'index'));
    try {
      if (saved !== undefined) index.load(saved, path);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    let position = index.filePositions.at(-1) ?? SEGMENT_HEADER_BYTES;
    let next = index.offsets.at(-1) ?? segment.baseOffset;
    while (next < segment.endOffset) {
      const blocksStart = alignDown(position);
      const offsetBefore = next;
      await this.withBlocks(file, position, Math.min(position + READ_BYTES_MAX, segment.fileBytes), (blocks) => {
        let at = skipPadding(blocks, position - blocksStart);
        while (next < segment.endOffset && at + BATCH_HEADER_BYTES <= blocks.length) {
          if (batchBaseOffset(blocks, at) !== next || batchSizeBytes(blocks, at) < BATCH_HEADER_BYTES) break;
          index.see(next, blocksStart + at, batchMaxTimestamp(blocks, at));
          next = batchEndOffset(blocks, at);
          at = skipPadding(blocks, at + batchSizeBytes(blocks, at));
        }
        position = blocksStart + at;
      });
      if (next <= offsetBefore) throw damageAt(log, segment, offsetBefore);
    }
    return index;
  }

  /** Lends out the blocks that cover a range of the file. A file that is too short yields fewer bytes. */
  private async withBlocks<Result>(file: BlockFile, from: number, to: number, use: (blocks: Buffer) => Result) {
    let memory = this.idleMemory.pop() ?? (await new Promise<Buffer>((resolve) => this.waiting.push(resolve)));
    try {
      const sizeBytes = Math.max(0, alignUp(to) - alignDown(from));
      if (sizeBytes > memory.length) memory = allocateAligned(Math.max(sizeBytes, 2 * READ_BYTES_MAX));
      return use(memory.subarray(0, await file.read(memory.subarray(0, sizeBytes), alignDown(from))));
    } finally {
      const next = this.waiting.shift();
      if (next === undefined) this.idleMemory.push(memory);
      else next(memory);
    }
  }
}

function damageAt(log: LogIdentity, segment: Segment, offset: number): DamageError {
  return new DamageError(`${segmentPath(log, segment, 'segment')} is damaged in the batch at offset ${offset}`);
}
