import { ObjectStoreError } from '../../objects/store.js';
import { readSurvivors } from '../../storage/compaction/survivors.js';
import type { Markers } from '../../storage/epochs.js';
import type { BlockCache, Slot } from '../../storage/remote/block-cache.js';
import { RemoteReader, type RemoteSlice } from '../../storage/remote/remote-reader.js';
import { RemoteSeek } from '../../storage/remote/remote-seek.js';
import { fetchBlocks, fetchIndex, type SegmentStore } from '../../storage/remote/transfers.js';
import { seekLatestTime, seekTime, type TimedOffset } from '../../storage/seek.js';
import type { Slice } from '../../storage/tail.js';
import { abortedBetween, NONE_ABORTED } from '../aborted-reads.js';
import type { Partition } from '../partition.js';
import { endOffsetOf, type Manifest } from './decisions.js';

/** Thrown through the search for a record, to end it where the cache does. */
const NOT_HERE_YET = new Error('the batches have yet to arrive');
const SEARCHES_MAX = 256;

/** A leader's view of the part of its log that is in the store, joined to the local part. */
export class RemoteLog {
  /** Undefined until the catalog has been read. */
  manifest: Manifest | undefined;
  private readonly reader: RemoteReader;
  /**
   * By a fetch's offset, how far compaction is known to have left no record. A search that began anew at each fetch
   * would never get through more blocks than the cache has room for.
   */
  private readonly searches = new Map<number, number>();

  constructor(
    private readonly partition: Partition,
    private readonly source: SegmentStore,
    private readonly cache: BlockCache,
    /** Reads the catalog, unless that is under way or has just failed. Never rejects. */
    private readonly open: () => Promise<unknown>,
  ) {
    this.reader = new RemoteReader(source, cache, () => partition.tellWatchers());
  }

  /** Until it is known, any offset may be in the store. */
  get startOffset(): number {
    return this.manifest === undefined ? 0 : (this.manifest.segments[0]?.baseOffset ?? Infinity);
  }

  get endOffset(): number {
    return this.manifest === undefined ? 0 : endOffsetOf(this.manifest);
  }

  /** Below this, the store holds no value that a later record replaces. */
  get cleanOffset(): number {
    return this.manifest?.compaction.cleanOffset ?? 0;
  }

  /** Those of the remote records, then the log's own. */
  get markers(): Markers {
    const local = this.partition.log.state.markers;
    const remote = this.manifest?.segments.flatMap(({ epochs }) => epochs) ?? [];
    return [...remote.filter(({ epoch }) => epoch < local[0]!.epoch), ...local];
  }

  /** Roughly what lies from `offset` up to the local start, and a time that its first record is not later than. */
  stretchFrom(offset: number): { bytes: number; timestampMs: number } {
    const { startOffset } = this.partition.log.state;
    const segments =
      this.manifest?.segments.filter((each) => each.endOffset > offset && each.baseOffset < startOffset) ?? [];
    let bytes = 0;
    for (const { baseOffset, endOffset, dataBytes } of segments)
      bytes +=
        (dataBytes * (Math.min(endOffset, startOffset) - Math.max(baseOffset, offset))) / (endOffset - baseOffset);
    return { bytes: Math.round(bytes), timestampMs: segments[0]?.maxTimestamp ?? -1 };
  }

  /** Rejects with an `ObjectStoreError` if the catalog cannot be read now. */
  async load(): Promise<void> {
    if (this.manifest === undefined) await this.open();
    if (this.manifest === undefined) throw new ObjectStoreError('unavailable', 'the catalog of objects cannot be read');
  }

  /**
   * As `readSurvivors`, for an offset below the local start. It never waits for the store: it resolves to undefined
   * instead, and the partition's watchers are told when to try again. The caller releases what is added to `held`.
   */
  async read(offset: number, endOffset: number, maxBytes: number, held: Slot[]): Promise<RemoteSlice | undefined> {
    const { log } = this.partition;
    if (this.manifest === undefined) return void this.open();
    let aborted = NONE_ABORTED;
    const read = async (from: number, to: number, bytesMax: number): Promise<Slice> => {
      const { startOffset, compaction } = log.state;
      if (from < startOffset) {
        const found = this.reader.read(this.manifest?.segments ?? [], startOffset, from, to, bytesMax, held);
        if (found === undefined && from > offset) this.noteSearch(offset, from);
        if (found === undefined || from < this.partition.firstOffset) throw NOT_HERE_YET;
        aborted = found.aborted;
        return found.slice;
      }
      const slice = await log.read(from, to, bytesMax);
      aborted = await abortedBetween(log, from, slice.endOffset);
      const isOvertaken =
        from < log.state.startOffset || log.state.compaction.horizonOffset !== compaction.horizonOffset;
      if (isOvertaken) throw NOT_HERE_YET;
      return slice;
    };
    const whole = {
      read,
      state: { startOffset: 0, endOffset },
      get deleted() {
        return log.deleted;
      },
    };
    const searchedOffset = this.searches.get(offset) ?? offset;
    const firstOffset = searchedOffset < endOffset ? searchedOffset : offset;
    try {
      return { slice: await readSurvivors(whole, firstOffset, endOffset, maxBytes), aborted };
    } catch (error) {
      if (error === NOT_HERE_YET) return undefined;
      throw error;
    }
  }

  /** The blocks that the store now has for these ranges, each once. They bypass the cache. Call after `load`. */
  async *blocksAt(ranges: readonly { fromOffset: number; toOffset: number }[]): AsyncGenerator<Buffer> {
    for (const segment of this.manifest?.segments ?? []) {
      const { baseOffset, endOffset } = segment;
      const own = ranges.filter(({ fromOffset, toOffset }) => fromOffset < endOffset && toOffset > baseOffset);
      if (own.length === 0) continue;
      const { blocks } = await fetchIndex(this.source, segment);
      for (const [at, block] of blocks.entries()) {
        const nextOffset = blocks[at + 1]?.baseOffset ?? endOffset;
        if (own.some(({ fromOffset, toOffset }) => fromOffset < nextOffset && toOffset > block.baseOffset))
          yield* fetchBlocks(this.source, segment.key, [block]);
      }
    }
  }

  /** As `seekTime` or `seekLatestTime`, over both parts. Call after `load`. */
  async seek(target: number | 'latestTimestamp', endOffset: number): Promise<TimedOffset | undefined> {
    const { partition, source, cache } = this;
    const { log } = partition;
    for (;;) {
      const { startOffset } = log.state;
      const segments = this.manifest?.segments ?? [];
      const remote = new RemoteSeek(source, cache, segments, partition.firstOffset, Math.min(startOffset, endOffset));
      let found: TimedOffset | undefined;
      if (target === 'latestTimestamp') {
        const local = await seekLatestTime(log, endOffset);
        found = (await remote.latestTime(local?.timestampMs ?? 0)) ?? local;
      } else {
        found = await remote.time(target);
        if (found !== undefined) return found;
        found = await seekTime(log, target, endOffset);
      }
      // Records that left the local part meanwhile were seen by neither search.
      if (log.state.startOffset === startOffset) return found;
    }
  }

  private noteSearch(offset: number, searchedOffset: number): void {
    this.searches.set(offset, searchedOffset);
    if (this.searches.size > SEARCHES_MAX) this.searches.delete(this.searches.keys().next().value!);
  }
}
