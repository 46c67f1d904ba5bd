// Reading a little of a log at some offset, and telling how many bytes lie after it.
import { READ_BYTES_MAX } from './block-reader.js';
import type { Log } from './log.js';
import type { Slice } from './tail.js';

/** One interval of a segment's index. */
export const STRETCH_BYTES = 128 * 1024;

/** Where a batch lies in a segment. It stays true while the segment grows. */
export interface SegmentPlace {
  readonly serial: number;
  readonly bytesBefore: number;
}

export interface Stretch extends Slice {
  /** Of the first batch, if it came from the disk. */
  readonly place?: SegmentPlace;
}

/** From the batch that holds `offset`. Rejects as `Log.read` does. */
export async function readStretch(log: Log, offset: number): Promise<Stretch> {
  if (log.tail.entryOf(offset) !== -1) return log.read(offset, log.commitOffset, STRETCH_BYTES);
  const segment = log.state.segmentHolding(offset);
  const point = await log.pointAfter(segment, offset);
  const slice = await log.readSegment(segment, offset, point.offset, READ_BYTES_MAX);
  const bytesBefore = Math.max(0, segment.dataBytes - point.laterBytes - slice.sizeBytes);
  return { ...slice, place: { serial: segment.serial, bytesBefore } };
}

/** Whether `committedBytesFrom` can do without a guess. */
export function isPlaced(log: Log, offset: number, place: SegmentPlace | undefined): boolean {
  return log.tail.entryOf(offset) !== -1 || log.state.segmentHolding(offset).serial === place?.serial;
}

/** The size of the committed batches from the one that holds `offset`. Unless it is placed, records are taken to be of average size. */
export function committedBytesFrom(log: Log, offset: number, place: SegmentPlace | undefined): number {
  const { state, tail, commitOffset } = log;
  const inMemory = (from: number): number => (from < state.endOffset ? (tail.bytesFrom(from) ?? 0) : 0);
  let bytes = tail.bytesFrom(offset);
  if (bytes === undefined) {
    const { serial, baseOffset, endOffset, dataBytes } = state.segmentHolding(offset);
    const bytesBefore =
      serial === place?.serial ? place.bytesBefore : (dataBytes * (offset - baseOffset)) / (endOffset - baseOffset);
    bytes = inMemory(state.flushedOffset) - bytesBefore;
    for (const segment of state.segments) if (segment.endOffset > offset) bytes += segment.dataBytes;
  }
  return Math.max(0, Math.round(bytes - inMemory(commitOffset)));
}
