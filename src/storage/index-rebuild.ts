import {
  BATCH_HEADER_BYTES,
  batchCrcMatches,
  batchEndOffset,
  batchMaxTimestamp,
  batchSizeBytes,
} from '../../wire/batch.js';
import { alignDown, type BlockFile } from '../platform/disk.js';
import { type BlockReader, READ_BYTES_MAX } from './block-reader.js';
import { isFramedBatch } from './intact-batch.js';
import type { Segment } from './log-state.js';
import { SEGMENT_HEADER_BYTES, skipPadding } from './segment-format.js';
import type { SegmentIndex } from './segment-index.js';

/**
 * Scans a segment from the index's last point to its end, or to where damage hides the next batch. Returns whether
 * everything was intact.
 */
export async function completeIndex(
  index: SegmentIndex,
  segment: Segment,
  reader: BlockReader,
  open: () => Promise<BlockFile>,
): Promise<boolean> {
  let position = index.filePositions.at(-1) ?? SEGMENT_HEADER_BYTES;
  let next = index.offsets.at(-1) ?? segment.baseOffset;
  let isIntact = true;
  /** Returns the size of the next read, or 0 if there is no way on. */
  const scan = (blocks: Buffer, blocksStart: number, wantedEnd: number): number => {
    const fileEnd = segment.fileBytes - blocksStart;
    const hasMore = blocksStart + blocks.length >= wantedEnd && blocks.length < fileEnd;
    while (next < segment.endOffset) {
      const at = skipPadding(blocks, position - blocksStart);
      position = blocksStart + at;
      if (at + BATCH_HEADER_BYTES > blocks.length) return hasMore ? READ_BYTES_MAX : 0;
      if (!isFramedBatch(blocks, at, fileEnd, next)) return 0;
      const sizeBytes = batchSizeBytes(blocks, at);
      if (at + sizeBytes > blocks.length) return hasMore ? Math.max(sizeBytes, READ_BYTES_MAX) : 0;
      const isSound = batchCrcMatches(blocks, at);
      // A damaged batch may hold any time, so a search by time must run into it rather than pass it by.
      index.see(next, position, isSound ? batchMaxTimestamp(blocks, at) : segment.maxTimestamp);
      isIntact &&= isSound;
      next = isSound ? batchEndOffset(blocks, at) : Math.max(batchEndOffset(blocks, at), next + 1);
      position += sizeBytes;
    }
    return 0;
  };
  for (let readBytes = READ_BYTES_MAX; readBytes > 0 && next < segment.endOffset;) {
    const [from, to] = [position, Math.min(position + readBytes, segment.fileBytes)];
    readBytes = await reader.withBlocks(open, from, to, (blocks) => scan(blocks, alignDown(from), to));
  }
  if (next >= segment.endOffset) return isIntact;
  index.see(next, position, segment.maxTimestamp);
  index.readableBytes = position;
  return false;
}
