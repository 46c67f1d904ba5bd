import { batchBaseOffset } from '../../wire/batch.js';
import type { Clock } from '../platform/clock.js';
import type { Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import { type ActiveSegment, type Extent, planExtent, planMove } from './extent.js';
import type { StorageLimits } from './limits.js';
import type { Log, RollPolicy } from './log.js';
import type { Segment } from './log-state.js';
import type { MemoryRing } from './memory-ring.js';
import type { LoadedPieces } from './mover.js';
import type { SegmentFiles } from './segment-files.js';
import { SEGMENT_HEADER_BYTES, segmentPath } from './segment-format.js';
import { SegmentIndex } from './segment-index.js';

export interface AppenderParts {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly limits: StorageLimits;
  readonly ring: MemoryRing;
  readonly files: SegmentFiles;
}

/** Writes to the end of a log's own segment file. Only one call may be under way for each log. */
export class Appender {
  constructor(private readonly parts: AppenderParts) {}

  /** One extent of the batches that are only in memory. */
  async appendRecent(log: Log, staging: Buffer): Promise<void> {
    const { ring, clock } = this.parts;
    const { state, tail, roll } = log;
    const nowMs = clock.wallMs();
    const active = this.activeAfter(log, state.segments.at(-1), state.flushedOffset, nowMs);
    const extent = planExtent(active, { tail, ring, staging, segmentBytes: roll.segmentBytes, nowMs });
    log.unflushedBytes = 0;
    await this.write(log, active, extent, []);
  }

  /** Those of the loaded pieces that the log still lists. If it changes meanwhile, the rest stay where they are. */
  async appendPieces(log: Log, loaded: LoadedPieces, staging: Buffer): Promise<void> {
    while (!log.deleted) {
      const { segments } = log.state;
      const first = segments.findIndex((segment) => loaded.has(segment));
      if (first === -1) return;
      const batchesOf = (piece: Segment): Buffer => loaded.get(piece)!.chunks[0]!;
      const baseOffset = batchBaseOffset(batchesOf(segments[first]!), 0);
      const active = this.activeAfter(log, segments[first - 1], baseOffset, segments[first]!.writtenMs);
      const pieces: Segment[] = [];
      let sizeBytes = 0;
      for (const piece of segments.slice(first)) {
        if (!loaded.has(piece) || (pieces.length > 0 && isOver(active, log.roll, sizeBytes, piece.writtenMs))) break;
        sizeBytes += batchesOf(piece).length;
        if (SEGMENT_HEADER_BYTES + sizeBytes > staging.length) break;
        pieces.push(piece);
      }
      const extent = planMove(active, pieces.map(batchesOf), pieces.at(-1)!, staging);
      if (!(await this.write(log, active, extent, pieces))) return;
    }
  }

  /** Resolves to whether the write counts. It takes the place of `pieces`, if there are any. */
  private async write(log: Log, active: ActiveSegment, extent: Extent, pieces: readonly Segment[]): Promise<boolean> {
    const { files, limits } = this.parts;
    const { state } = log;
    const { buffers, segment } = extent;
    const before = active.segment;
    const isNew = before.fileBytes === 0;
    const isWritten = await files.use(state.identity, before, async (open) => {
      const file = await open().catch((error: unknown) => (isNew ? Promise.reject(error) : unlessUnreadable(error)));
      // A file that has vanished is damage, for a read to find. The log goes on in a new one.
      if (file === undefined) return false;
      await Promise.all([file.write(buffers, before.fileBytes), isNew ? files.syncNames() : undefined]);
      return true;
    });
    if (log.active === active && !(isWritten && pieces.every((piece) => state.segments.includes(piece))))
      log.sealActive();
    if (log.active !== active) {
      if (isNew) await files.remove(state.identity, before);
      return false;
    }
    active.segment = segment;
    if (pieces.length === 0) log.flushed(segment);
    else log.moved(isNew ? pieces : [before, ...pieces], segment);
    if (log.active === active && segment.fileBytes - active.indexedBytes >= limits.indexSaveBytes) {
      await this.saveIndex(log, active);
    }
    return true;
  }

  /** The segment for batches that follow `previous`, begin at `baseOffset` and left memory at `writtenMs`. */
  private activeAfter(log: Log, previous: Segment | undefined, baseOffset: number, writtenMs: number): ActiveSegment {
    const { active, roll } = log;
    if (active !== undefined && active.segment === previous && !isOver(active, roll, 0, writtenMs)) return active;
    log.sealActive();
    const serial = this.parts.files.newSerial();
    const segment = {
      serial,
      baseOffset,
      endOffset: baseOffset,
      fileBytes: 0,
      dataBytes: 0,
      maxTimestamp: -1,
      writtenMs,
    };
    const index = new SegmentIndex(this.parts.limits.indexIntervalBytes);
    log.active = { segment, index, createdMs: writtenMs, indexedBytes: 0 };
    return log.active;
  }

  private saveIndex({ state: { identity } }: Log, active: ActiveSegment): Promise<void> {
    const { files, disk } = this.parts;
    const { segment, index } = active;
    active.indexedBytes = segment.fileBytes;
    const path = segmentPath(identity, segment, 'index');
    return files.use(identity, segment, () => disk.writeFileUnsynced(path, index.encode()));
  }
}

/** Whether it is time for a new segment, once `addedBytes` more are in this one. */
function isOver({ segment, createdMs }: ActiveSegment, roll: RollPolicy, addedBytes: number, atMs: number): boolean {
  return segment.dataBytes + addedBytes >= roll.segmentBytes || atMs - createdMs >= roll.segmentMs;
}
