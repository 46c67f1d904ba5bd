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

/** A pass needs this much free space at most, which a full disk's reserve can lend. */
const COMPACTED_SEGMENT_BYTES_MAX = 128 * 1024 * 1024;

export function rollPolicyFor(config: RetentionPolicy & RollPolicy & { readonly isCompacted?: boolean }): RollPolicy {
  const bytesMax = config.isCompacted === true ? COMPACTED_SEGMENT_BYTES_MAX : Infinity;
  return {
    segmentBytes: Math.min(config.segmentBytes, share(config.retentionBytes, SEGMENT_BYTES_MIN), bytesMax),
    segmentMs: Math.min(config.segmentMs, segmentMsFor(config)),
  };
}

/** The longest time that retention lets one segment cover. */
export function segmentMsFor({ retentionMs }: RetentionPolicy): number {
  return share(retentionMs, SEGMENT_MS_MIN);
}

function share(limit: number, least: number): number {
  return limit < 0 ? Infinity : Math.max(limit / SEGMENTS_PER_RETENTION, least);
}

/** What retention needs to know of a segment, local or remote. */
export type Aging = Pick<Segment, 'endOffset' | 'dataBytes' | 'maxTimestamp' | 'writtenMs'>;

export function newestMsOf({ maxTimestamp, writtenMs }: Aging): number {
  return maxTimestamp < 0 ? writtenMs : maxTimestamp;
}

/** The offset below which the policy lets records go, never past `limitOffset`. */
export function retentionOffset(
  segments: readonly Aging[],
  { retentionMs, retentionBytes }: RetentionPolicy,
  nowMs: number,
  limitOffset: number,
): number {
  let offset = 0;
  let laterBytes = segments.reduce((sum, segment) => sum + segment.dataBytes, 0);
  for (const segment of segments) {
    laterBytes -= segment.dataBytes;
    const tooOld = retentionMs >= 0 && nowMs - newestMsOf(segment) > retentionMs;
    const tooMuch = retentionBytes >= 0 && laterBytes >= retentionBytes;
    if (segment.endOffset > limitOffset || !(tooOld || tooMuch)) break;
    offset = segment.endOffset;
  }
  return offset;
}
