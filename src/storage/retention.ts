import type { RollPolicy } from './log.js';
import type { Segment } from './log-state.js';

/** -1 means no limit. */
export interface RetentionPolicy {
  readonly retentionMs: number;
  readonly retentionBytes: number;
}

/** Whole segments expire, so a log holds at most about a quarter more than it is asked to. */
const SEGMENTS_PER_RETENTION = 4;
const SEGMENT_MS_MIN = 1000;
const SEGMENT_BYTES_MIN = 1024 * 1024;

export function rollPolicyFor(config: RetentionPolicy & RollPolicy): RollPolicy {
  const share = (limit: number, least: number): number =>
    limit < 0 ? Infinity : Math.max(limit / SEGMENTS_PER_RETENTION, least);
  return {
    segmentBytes: Math.min(config.segmentBytes, share(config.retentionBytes, SEGMENT_BYTES_MIN)),
    segmentMs: Math.min(config.segmentMs, share(config.retentionMs, SEGMENT_MS_MIN)),
  };
}

/** The offset below which the policy lets records go, never past `limitOffset`. */
export function retentionOffset(
  segments: readonly Segment[],
  { retentionMs, retentionBytes }: RetentionPolicy,
  nowMs: number,
  limitOffset: number,
): number {
  let offset = 0;
  let laterBytes = segments.reduce((sum, segment) => sum + segment.dataBytes, 0);
  for (const segment of segments) {
    laterBytes -= segment.dataBytes;
    const newestMs = segment.maxTimestamp < 0 ? segment.writtenMs : segment.maxTimestamp;
    const tooOld = retentionMs >= 0 && nowMs - newestMs > retentionMs;
    const tooMuch = retentionBytes >= 0 && laterBytes >= retentionBytes;
    if (segment.endOffset > limitOffset || !(tooOld || tooMuch)) break;
    offset = segment.endOffset;
  }
  return offset;
}
