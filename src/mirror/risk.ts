import type { CopyStatus } from './status.js';

const SIGHTINGS_MAX = 64;
/** A copy that lacks nothing counts as current while it hears from the source this often. */
const CURRENT_MS = 2000;
/** How quickly the estimate of a record's size forgets. */
const RECENT_BYTES = 16 * 1024 * 1024;

type Figures = Pick<CopyStatus, 'sourceEndOffset' | 'heardMsAgo' | 'recordsAtRisk' | 'bytesAtRisk' | 'secondsAtRisk'>;

/** What one partition would lose with its source. Times are Unix times. */
export class Risk {
  /** Where the source ended at some moments, as far as the copy has not got there. Both ascend. */
  private sightings: { atMs: number; readonly endOffset: number }[] = [];
  private last: { readonly atMs: number; readonly endOffset: number } | undefined;
  /** When the source had no more than the copy now has. */
  private safeMs: number | undefined;
  /** Stands in for that until the copy has caught up once: the time of its newest record. */
  private newestMs: number | undefined;
  private recentBytes = 0;
  private recentOffsets = 0;

  constructor(private readonly sinceMs: number) {}

  heard(atMs: number, endOffset: number, committedOffset: number): void {
    this.settle(committedOffset);
    this.last = { atMs, endOffset };
    const latest = this.sightings.at(-1);
    if (latest !== undefined && latest.endOffset >= endOffset) latest.atMs = atMs;
    else this.sightings.push({ atMs, endOffset });
    if (this.sightings.length > SIGHTINGS_MAX) this.sightings = this.sightings.filter((_, at) => at % 2 === 0);
  }

  copied(sizeBytes: number, offsetCount: number, timestampMs: number): void {
    const kept = Math.min(1, RECENT_BYTES / (this.recentBytes + sizeBytes));
    this.recentBytes = this.recentBytes * kept + sizeBytes;
    this.recentOffsets = this.recentOffsets * kept + offsetCount;
    if (timestampMs >= 0) this.newestMs = timestampMs;
  }

  figures(nowMs: number, committedOffset: number): Figures {
    this.settle(committedOffset);
    const { last } = this;
    const heardMsAgo = last === undefined ? null : Math.max(0, nowMs - last.atMs);
    const recordsAtRisk = Math.max(0, (last?.endOffset ?? 0) - committedOffset);
    const isCurrent = recordsAtRisk === 0 && heardMsAgo !== null && heardMsAgo < CURRENT_MS;
    const safeMs = this.safeMs ?? Math.min(this.newestMs ?? Infinity, this.sinceMs);
    return {
      sourceEndOffset: last?.endOffset ?? null,
      heardMsAgo,
      recordsAtRisk,
      bytesAtRisk: Math.round((recordsAtRisk * this.recentBytes) / Math.max(this.recentOffsets, 1)),
      secondsAtRisk: isCurrent ? 0 : Math.max(0, nowMs - safeMs) / 1000,
    };
  }

  private settle(committedOffset: number): void {
    while (this.sightings.length > 0 && this.sightings[0]!.endOffset <= committedOffset)
      this.safeMs = this.sightings.shift()!.atMs;
  }
}
