// Finding remote records by time. The catalog narrows a search to a segment, and its index to a block.
import { batchBaseOffset, batchMaxTimestamp } from '../../../wire/batch.js';
import { decodeBatch, findRecordByTime, splitBatches } from '../../../wire/records.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { TimedOffset } from '../seek.js';
import type { BlockCache, Slot } from './block-cache.js';
import type { Block, RemoteSegment } from './remote-segment.js';
import type { SegmentStore } from './transfers.js';

/** Looks at the records from `firstOffset` up to `endOffset`. Rejects with an `ObjectStoreError`. */
export class RemoteSeek {
  private readonly segments: readonly RemoteSegment[];

  constructor(
    private readonly source: SegmentStore,
    private readonly cache: BlockCache,
    segments: readonly RemoteSegment[],
    private readonly firstOffset: number,
    private readonly endOffset: number,
  ) {
    this.segments = segments.filter((segment) => segment.endOffset > firstOffset && segment.baseOffset < endOffset);
  }

  /** The first record that is at least as late as `timestampMs`. */
  async time(timestampMs: number): Promise<TimedOffset | undefined> {
    for (const segment of this.segments.filter(({ maxTimestamp }) => maxTimestamp >= timestampMs)) {
      for (const { block } of await this.blocksOf(segment)) {
        if (block.maxTimestamp < timestampMs) continue;
        for (const batch of await this.batchesOf(segment, block)) {
          if (batchMaxTimestamp(batch, 0) < timestampMs) continue;
          const found = await findRecordByTime(batch, timestampMs, this.firstOffset);
          if (found !== undefined) return found;
        }
      }
    }
    return undefined;
  }

  /** The first record with the largest timestamp, if that is at least `leastMs`. */
  async latestTime(leastMs: number): Promise<TimedOffset | undefined> {
    let latestMs = -1;
    for (const segment of this.segments.toSorted((a, b) => b.maxTimestamp - a.maxTimestamp)) {
      if (segment.maxTimestamp <= latestMs || segment.maxTimestamp < leastMs) break;
      for (const { block, isWhole } of await this.blocksOf(segment)) {
        if (block.maxTimestamp > latestMs)
          latestMs = Math.max(latestMs, isWhole ? block.maxTimestamp : await this.latestIn(segment, block));
      }
    }
    return latestMs < Math.max(leastMs, 0) ? undefined : this.time(latestMs);
  }

  /** The block's own figure may come from a record that is out of range. */
  private async latestIn(segment: RemoteSegment, block: Block): Promise<number> {
    let latestMs = -1;
    for (const batch of await this.batchesOf(segment, block)) {
      if (batchBaseOffset(batch, 0) >= this.firstOffset) latestMs = Math.max(latestMs, batchMaxTimestamp(batch, 0));
      else {
        for (const { offset, timestampMs } of await decodeBatch(batch))
          if (offset >= this.firstOffset) latestMs = Math.max(latestMs, timestampMs);
      }
    }
    return latestMs;
  }

  private async blocksOf(segment: RemoteSegment): Promise<{ block: Block; isWhole: boolean }[]> {
    const { blocks } = await settledValue(this.cache.index(this.source, segment, 'seek'));
    const endOffset = Math.min(this.endOffset, segment.endOffset);
    return blocks.flatMap((block, at) => {
      const nextOffset = blocks[at + 1]?.baseOffset ?? Infinity;
      const isWhole = block.baseOffset >= this.firstOffset && nextOffset <= endOffset;
      return nextOffset > this.firstOffset && block.baseOffset < endOffset ? [{ block, isWhole }] : [];
    });
  }

  private async batchesOf(segment: RemoteSegment, block: Block): Promise<Buffer[]> {
    const { cache, source } = this;
    if (cache.block(segment.key, block) === undefined) cache.load(source, segment.key, [block], 'seek');
    const endOffset = Math.min(this.endOffset, segment.endOffset);
    const batches = await settledValue(cache.block(segment.key, block));
    return [...splitBatches(batches)].filter((batch) => batchBaseOffset(batch, 0) < endOffset);
  }
}

async function settledValue<Value>(slot: Slot<Value> | undefined): Promise<Value> {
  slot?.hold();
  await slot?.settled;
  if (slot?.value !== undefined) return slot.value;
  throw slot?.error ?? new ObjectStoreError('unavailable', 'the cache is full of blocks that have yet to arrive');
}
