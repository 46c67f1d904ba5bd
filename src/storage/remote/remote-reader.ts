import { BATCH_HEADER_BYTES, batchBaseOffset, batchEndOffset, batchSizeBytes } from '../../../wire/batch.js';
import { batchIsThinned, GAP_OFFSETS_MAX, writeGap } from '../../../wire/thinned-batch.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { AbortedTransaction } from '../compaction/aborts.js';
import type { Slice } from '../tail.js';
import type { BlockCache, Slot } from './block-cache.js';
import { type Block, indexHolding, type RemoteIndex, type RemoteSegment } from './remote-segment.js';
import type { SegmentStore } from './transfers.js';

/** Several requests of this size are under way at once, because one connection to S3 is slower than a consumer. */
const RUN_BYTES_MAX = 16 * 1024 * 1024;
const AHEAD_BYTES_MAX = 64 * 1024 * 1024;
/** None of an object that is read whole can be served until all of it has arrived. */
const WHOLE_BYTES_MAX = 8 * 1024 * 1024;
/** A reader gets this many times what it has read in a row, so a look at one record loads one block. */
const AHEAD_FACTOR = 4;
const CURSORS_MAX = 16;

export interface RemoteSlice {
  readonly slice: Slice;
  /** At least those that touch the slice. */
  readonly aborted: readonly AbortedTransaction[];
}

/** Reads one log's remote segments out of the cache, and never waits for the store. */
export class RemoteReader {
  /** By the offset that a consumer will ask for next, how much it has read in a row. */
  private readonly cursors = new Map<number, number>();
  private readonly awaited = new WeakSet<Slot>();

  constructor(
    private readonly source: SegmentStore,
    private readonly cache: BlockCache,
    /** Something that a read lacked has arrived, or has failed. */
    private readonly arrived: () => void,
  ) {}

  /**
   * As `Log.read`, for an offset below `localOffset`. Undefined if the batches are not here yet, or the store is
   * away. Throws if the store says that they are missing or damaged. The slots that the slice lies in are
   * held and added to `held`.
   */
  read(
    segments: readonly RemoteSegment[],
    localOffset: number,
    offset: number,
    endOffset: number,
    maxBytes: number,
    held: Slot[],
  ): RemoteSlice | undefined {
    const at = indexHolding(segments, offset);
    const segment = segments[at];
    if (segment === undefined || offset >= segment.endOffset)
      return gap(offset, Math.min(segments[at + 1]?.baseOffset ?? Infinity, localOffset, endOffset), segment);
    const indexSlot = this.cache.index(this.source, segment, 'fetch');
    const index = this.claim(indexSlot);
    if (index === undefined) return undefined;
    const first = indexHolding(index.blocks, offset);
    const streakBytes = this.cursors.get(offset) ?? 0;
    this.loadFrom(segments, at, first, localOffset, AHEAD_FACTOR * streakBytes);
    const slice = this.take(segment, index, first, offset, Math.min(endOffset, segment.endOffset), maxBytes, held);
    if (slice === undefined) return undefined;
    // A claim on a block is of no use without the index.
    if (held.at(-1)!.use === 'spent') indexSlot!.use = 'spent';
    this.cursors.delete(offset);
    this.cursors.set(slice.endOffset, streakBytes + slice.sizeBytes);
    if (this.cursors.size > CURSORS_MAX) this.cursors.delete(this.cursors.keys().next().value!);
    const touches = ({ firstOffset, markerOffset }: AbortedTransaction): boolean =>
      markerOffset >= offset && firstOffset < slice.endOffset;
    return { slice, aborted: index.aborted.filter(touches) };
  }

  private take(
    { key }: RemoteSegment,
    { blocks }: RemoteIndex,
    first: number,
    offset: number,
    endOffset: number,
    maxBytes: number,
    held: Slot[],
  ): Slice | undefined {
    const slice: Slice = { chunks: [], sizeBytes: 0, endOffset: offset, pooled: undefined };
    for (let next = first; next < blocks.length; next++) {
      const slot = this.cache.block(key, blocks[next]!);
      const batches = next === first ? this.claim(slot) : slot?.value;
      if (batches === undefined) break;
      let from = 0;
      while (batchEndOffset(batches, from) <= offset) from += batchSizeBytes(batches, from);
      let to = from;
      while (to < batches.length && batchBaseOffset(batches, to) < endOffset) {
        const sizeBytes = batchSizeBytes(batches, to);
        if (slice.sizeBytes > 0 && slice.sizeBytes + sizeBytes > maxBytes) break;
        slice.sizeBytes += sizeBytes;
        slice.endOffset = Math.min(batchEndOffset(batches, to), endOffset);
        to += sizeBytes;
      }
      if (to === from) break;
      slice.chunks.push(batches.subarray(from, to));
      slot!.hold();
      held.push(slot!);
      slot!.use = to === batches.length || slice.endOffset === endOffset ? 'spent' : 'claimed';
      // The search for a record that compaction has left looks at one chunk at a time.
      if (to < batches.length || batchIsThinned(slice.chunks[0]!, 0)) break;
    }
    return slice.sizeBytes > 0 ? slice : undefined;
  }

  /** Makes sure that a block is on its way, and in long runs those that follow it, on into the next segments. */
  private loadFrom(
    segments: readonly RemoteSegment[],
    firstSegment: number,
    firstBlock: number,
    localOffset: number,
    wantedBytes: number,
  ): void {
    const { cache, source } = this;
    const aheadBytes = Math.min(wantedBytes, cache.aheadBytesFor(this), AHEAD_BYTES_MAX);
    const runBytesMax = Math.min(aheadBytes / 2, RUN_BYTES_MAX);
    let reachBytes = 0;
    for (
      let at = firstSegment;
      reachBytes <= aheadBytes && (segments[at]?.baseOffset ?? Infinity) < localOffset;
      at++
    ) {
      const segment = segments[at]!;
      // Requests are dear, so a small object gets one for its index and its blocks together.
      const isSmall = segment.sizeBytes <= Math.min(2 * aheadBytes, WHOLE_BYTES_MAX);
      const blocks = (isSmall ? cache.whole(source, segment) : cache.index(source, segment, 'ahead'))?.value?.blocks;
      if (blocks === undefined) reachBytes += Math.max(segment.dataBytes, aheadBytes / CURSORS_MAX);
      for (
        let next = at === firstSegment ? firstBlock : 0;
        blocks && next < blocks.length && reachBytes <= aheadBytes;
      ) {
        const run: Block[] = [];
        let runBytes = 0;
        while (next < blocks.length && runBytes <= runBytesMax && !cache.block(segment.key, blocks[next]!)) {
          runBytes += blocks[next]!.sizeBytes;
          run.push(blocks[next++]!);
        }
        if (run.length > 0 && !cache.load(source, segment.key, run, 'ahead')) {
          if (reachBytes === 0) cache.load(source, segment.key, run.slice(0, 1), 'fetch');
          return;
        }
        reachBytes += run.length > 0 ? runBytes : blocks[next++]!.sizeBytes;
      }
      // Many small segments must not become as many requests at once.
      if (at - firstSegment >= CURSORS_MAX) return;
    }
  }

  private claim<Value>(slot: Slot<Value> | undefined): Value | undefined {
    if (slot !== undefined && slot.error === undefined) slot.use = 'claimed';
    if (slot?.isLoading && !this.awaited.has(slot)) {
      this.awaited.add(slot);
      void slot.settled.then(this.arrived);
    }
    const error = slot?.error;
    const mayPass = error instanceof ObjectStoreError && (error.reason === 'unavailable' || error.reason === 'denied');
    if (error !== undefined && !mayPass) throw error;
    return slot?.value;
  }
}

/** Retention took these offsets while the topic was not tiered. They are passed as compaction's gaps are. */
function gap(offset: number, nextOffset: number, before: RemoteSegment | undefined): RemoteSlice {
  const header = Buffer.alloc(BATCH_HEADER_BYTES);
  const endOffset = Math.min(nextOffset, offset + GAP_OFFSETS_MAX);
  writeGap(header, offset, endOffset, before?.epochs.at(-1)?.epoch ?? 0);
  return { slice: { chunks: [header], sizeBytes: header.length, endOffset, pooled: undefined }, aborted: [] };
}
