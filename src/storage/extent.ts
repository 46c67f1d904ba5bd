import { batchBaseOffset, batchEndOffset, batchMaxTimestamp, batchSizeBytes } from '../../wire/batch.js';
import { alignUp } from '../platform/disk.js';
import type { Segment } from './log-state.js';
import type { MemoryRing } from './memory-ring.js';
import { PADDING_BYTE, SEGMENT_HEADER_BYTES, writeSegmentHeader } from './segment-format.js';
import type { SegmentIndex } from './segment-index.js';
import type { Tail } from './tail.js';

const EXTENT_BYTES_MAX = 4 * 1024 * 1024;

/** The segment that a log is adding to. */
export interface ActiveSegment {
  segment: Segment;
  readonly index: SegmentIndex;
  readonly createdMs: number;
  /** The size of the file when its index was last saved. */
  indexedBytes: number;
}

/** One write to the end of a segment. */
export interface Extent {
  readonly buffers: Buffer[];
  /** The segment as it will be once they are written. */
  readonly segment: Segment;
}

export interface ExtentSource {
  readonly tail: Tail;
  readonly ring: MemoryRing;
  /** Aligned scratch memory, larger than any batch that is not direct. */
  readonly staging: Buffer;
  readonly segmentBytes: number;
  readonly nowMs: number;
}

/**
 * Lays out the batches that follow a segment's end as whole blocks. Small batches are gathered in the staging
 * memory. Direct ones already lie aligned and padded in the ring, and are written from there.
 */
export function planExtent({ segment, index }: ActiveSegment, source: ExtentSource): Extent {
  const { tail, ring, staging } = source;
  const ringMemory = ring.memory;
  const buffers: Buffer[] = [];
  let { fileBytes, dataBytes, endOffset } = segment;
  let runStart = 0;
  let runEnd = 0;
  const endRun = (): void => {
    if (runEnd === runStart) return;
    const blocksEnd = alignUp(runEnd);
    buffers.push(staging.fill(PADDING_BYTE, runEnd, blocksEnd).subarray(runStart, blocksEnd));
    fileBytes += blocksEnd - runStart;
    runStart = runEnd = blocksEnd;
  };
  if (fileBytes === 0) {
    writeSegmentHeader(staging);
    runEnd = SEGMENT_HEADER_BYTES;
  }

  const dataBytesMax = Math.min(dataBytes + EXTENT_BYTES_MAX, source.segmentBytes);
  for (let entry = tail.entryOf(endOffset); entry < tail.entryCount && dataBytes < dataBytesMax; entry++) {
    const at = tail.indexOf(entry);
    const sizeBytes = batchSizeBytes(ringMemory, at);
    const direct = ring.isDirect(sizeBytes);
    if (direct) endRun();
    else if (runEnd + sizeBytes > staging.length) break;
    index.see(batchBaseOffset(ringMemory, at), fileBytes + runEnd - runStart, batchMaxTimestamp(ringMemory, at));
    if (direct) {
      buffers.push(ringMemory.subarray(at, at + alignUp(sizeBytes)));
      fileBytes += alignUp(sizeBytes);
    } else {
      runEnd += ringMemory.copy(staging, runEnd, at, at + sizeBytes);
    }
    dataBytes += sizeBytes;
    endOffset = batchEndOffset(ringMemory, at);
  }
  endRun();
  const { maxTimestamp } = index;
  return { buffers, segment: { ...segment, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs: source.nowMs } };
}

/** Lays out whole batches that were read from pieces, which must fit into the staging memory, after a segment's end. */
export function planMove(
  { segment, index }: ActiveSegment,
  chunks: readonly Buffer[],
  { endOffset, writtenMs }: Segment,
  staging: Buffer,
): Extent {
  const start = segment.fileBytes === 0 ? SEGMENT_HEADER_BYTES : 0;
  if (start > 0) writeSegmentHeader(staging);
  let end = start;
  for (const chunk of chunks) end += chunk.copy(staging, end);
  for (let at = start; at < end; at += batchSizeBytes(staging, at))
    index.see(batchBaseOffset(staging, at), segment.fileBytes + at, batchMaxTimestamp(staging, at));
  const blocks = staging.subarray(0, alignUp(end)).fill(PADDING_BYTE, end);
  const fileBytes = segment.fileBytes + blocks.length;
  const dataBytes = segment.dataBytes + end - start;
  const { maxTimestamp } = index;
  return { buffers: [blocks], segment: { ...segment, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs } };
}
