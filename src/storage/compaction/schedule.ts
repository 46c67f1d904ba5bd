import type { LogState, Segment } from '../log-state.js';
import { newestMsOf } from '../retention.js';

export interface CompactionPolicy {
  readonly minCompactionLagMs: number;
  readonly maxCompactionLagMs: number;
  readonly minCleanableDirtyRatio: number;
  readonly segmentMs: number;
}

type Shape = Pick<LogState, 'segments' | 'endOffset' | 'compaction'>;

/** Tells when the records after some offset have waited for long enough, although they carry no time of arrival. */
class Wait {
  /** The end of the log when the wait last ran out. */
  expiredOffset = 0;
  private sinceMs: number | undefined;

  review({ segments, endOffset }: Shape, servedOffset: number, nowMs: number, limitMs: number): void {
    const offset = Math.max(servedOffset, this.expiredOffset);
    if (endOffset <= offset) {
      this.sinceMs = undefined;
      return;
    }
    // The segment's time counts after a restart.
    this.sinceMs ??= Math.min(nowMs, segments.find((segment) => segment.endOffset > offset)?.writtenMs ?? nowMs);
    // The clock may have been set back.
    this.sinceMs = Math.min(this.sinceMs, nowMs);
    if (nowMs - this.sinceMs < limitMs) return;
    this.expiredOffset = endOffset;
    this.sinceMs = undefined;
  }
}

/** A leader's judgement of when to compact its log, and how far. Followers do as it did. */
export class Schedule {
  private readonly rolling = new Wait();
  private readonly compacting = new Wait();

  /** The offset up to which records have been outside sealed segments for too long, although no more may come. */
  sealOffset(log: Shape, policy: CompactionPolicy, sealedOffset: number, nowMs: number): number {
    this.rolling.review(log, sealedOffset, nowMs, policy.segmentMs);
    this.compacting.review(log, log.compaction.cleanOffset, nowMs, policy.maxCompactionLagMs);
    return Math.min(log.endOffset, Math.max(this.rolling.expiredOffset, this.compacting.expiredOffset));
  }

  /** The clean offset to reach now, never past `limitOffset`. It is the present one if no pass is due. */
  goalOffset(log: Shape, policy: CompactionPolicy, limitOffset: number, nowMs: number): number {
    const { cleanOffset } = log.compaction;
    const lagMs = policy.minCompactionLagMs;
    // No record is younger than its write, or one timestamp in the future would hold back all that follows it.
    const ageMsOf = (segment: Segment): number => nowMs - Math.min(newestMsOf(segment), segment.writtenMs);
    const young = log.segments.find((s) => lagMs > 0 && s.endOffset > cleanOffset && ageMsOf(s) < lagMs);
    const goalOffset = Math.min(limitOffset, young?.baseOffset ?? Infinity);
    if (goalOffset <= cleanOffset) return cleanOffset;
    const dirtyRatio = 1 - bytesBelow(log, cleanOffset) / bytesBelow(log, goalOffset);
    const isDue = dirtyRatio >= policy.minCleanableDirtyRatio || cleanOffset < this.compacting.expiredOffset;
    return isDue ? goalOffset : cleanOffset;
  }
}

/** Of the segment that holds the offset, it counts a share. */
export function bytesBelow({ segments }: Pick<LogState, 'segments'>, offset: number): number {
  let bytes = 0;
  for (const { baseOffset, endOffset, dataBytes } of segments) {
    if (baseOffset < offset) bytes += dataBytes * Math.min(1, (offset - baseOffset) / (endOffset - baseOffset));
  }
  return bytes;
}
