/** How far one copy of a log is compacted. docs/compaction.md says why these rules bring no deleted key back. */
export interface CompactionProgress {
  /**
   * Of a key whose latest record lies below this offset, the copy holds no other. No record below it needs a
   * transaction marker. A copy that is being filled from a compacted leader is clean beyond its own end.
   */
  readonly cleanOffset: number;
  /** Every copy is clean this far and has been for `delete.retention.ms`, so tombstones and markers below it may go. */
  readonly horizonOffset: number;
  /** Below this, they have gone. */
  readonly sweptOffset: number;
  /** When the copy had reached a few earlier clean offsets, oldest first. */
  readonly milestones: readonly Milestone[];
}

export interface Milestone {
  readonly offset: number;
  readonly wallMs: number;
}

export const UNCOMPACTED: CompactionProgress = { cleanOffset: 0, horizonOffset: 0, sweptOffset: 0, milestones: [] };

/** Milestones that lie closer together are joined, so a tombstone stays up to about an eighth longer than it must. */
const MILESTONES_PER_RETENTION = 8;

export function withCleanOffset(progress: CompactionProgress, cleanOffset: number): CompactionProgress {
  return {
    cleanOffset,
    horizonOffset: Math.min(progress.horizonOffset, cleanOffset),
    sweptOffset: Math.min(progress.sweptOffset, cleanOffset),
    milestones: progress.milestones.filter(({ offset }) => offset <= cleanOffset),
  };
}

/** The clean offset of a copy that takes batches from a leader which is clean to `leaderCleanOffset`. */
export function cleanOffsetAfterCopying(
  { cleanOffset }: CompactionProgress,
  { startOffset, endOffset }: { readonly startOffset: number; readonly endOffset: number },
  leaderCleanOffset: number,
): number {
  return startOffset === endOffset ? leaderCleanOffset : Math.min(cleanOffset, Math.max(leaderCleanOffset, endOffset));
}

/**
 * Whether one copy may fill a hole in another from `offset` on. It must not bring back what the borrower has
 * removed, nor leave out a tombstone that the borrower still counts on.
 */
export function mayLend(
  lender: CompactionProgress,
  borrower: Pick<CompactionProgress, 'cleanOffset' | 'horizonOffset'>,
  offset: number,
): boolean {
  return (
    borrower.cleanOffset <= Math.max(offset, lender.cleanOffset) &&
    lender.horizonOffset <= Math.max(offset, borrower.horizonOffset)
  );
}

/** Notes that the present clean offset has been reached by now. The list stays short. */
export function withMilestone(progress: CompactionProgress, nowMs: number, retentionMs: number): CompactionProgress {
  const { cleanOffset, milestones } = progress;
  const kept = milestones.slice(Math.max(0, lastAged(milestones, nowMs, retentionMs)));
  if (kept.length >= 2 && nowMs - kept.at(-2)!.wallMs < retentionMs / MILESTONES_PER_RETENTION) kept.pop();
  return { ...progress, milestones: [...kept, { offset: cleanOffset, wallMs: nowMs }] };
}

/** How far the copy has been clean for `retentionMs`. */
export function agedOffset({ milestones }: CompactionProgress, nowMs: number, retentionMs: number): number {
  return milestones[lastAged(milestones, nowMs, retentionMs)]?.offset ?? 0;
}

function lastAged(milestones: readonly Milestone[], nowMs: number, retentionMs: number): number {
  return milestones.findLastIndex(({ wallMs }) => nowMs - wallMs >= retentionMs);
}
