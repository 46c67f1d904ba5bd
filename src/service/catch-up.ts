/** Seconds; `never` while the backlog does not shrink; null until it has been seen twice. */
export type CatchUp = number | 'never' | null;

export interface Sighting {
  readonly atMs: number;
  readonly committedOffset: number;
  readonly endOffset: number;
}

/** Rates are taken over one to two of these. Consumers commit every few seconds, so less would be noise. */
const WINDOW_MS = 30_000;
const SPAN_MS_MIN = 1000;
const SPAN_MS_MAX = 600_000;

/** Follows one group in one partition. */
export class Trend {
  private older: Sighting | undefined;
  private newer: Sighting | undefined;
  private firstEndOffset: number | undefined;

  /** A member that has not committed may have begun at the end. So it is known to be behind only once more has come. */
  seeUncommitted(endOffset: number, lagRecords: number): CatchUp {
    this.firstEndOffset ??= endOffset;
    if (lagRecords === 0) return 0;
    return endOffset > this.firstEndOffset ? 'never' : null;
  }

  /** When the backlog will be gone, if producers and the group keep their rates. */
  see(now: Sighting, lagRecords: number): CatchUp {
    const { newer } = this;
    // Rates from before a reset to an earlier offset, or a long silence, say nothing.
    if (newer === undefined || now.committedOffset < newer.committedOffset || now.atMs - newer.atMs > SPAN_MS_MAX)
      this.older = this.newer = now;
    else if (now.atMs - newer.atMs >= WINDOW_MS) [this.older, this.newer] = [newer, now];
    if (lagRecords === 0) return 0;
    const then = this.older!;
    const spanMs = now.atMs - then.atMs;
    if (spanMs < SPAN_MS_MIN) return null;
    const consumed = now.committedOffset - then.committedOffset;
    // A group that has dealt with all there was keeps up. Its lag is only what is in flight, and goes up and down.
    const keepsUp = now.committedOffset >= then.endOffset;
    const gained = keepsUp ? consumed : consumed - (now.endOffset - then.endOffset);
    return gained > 0 ? ((now.endOffset - now.committedOffset) * spanMs) / gained / 1000 : 'never';
  }
}

/** A group has caught up once its slowest partition has. */
export function slower(a: CatchUp, b: CatchUp): CatchUp {
  if (a === 'never' || b === 'never') return 'never';
  return a === null || b === null ? null : Math.max(a, b);
}
