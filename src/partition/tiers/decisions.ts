// What a tiered partition does next. Nothing here has an effect.
import type { TopicConfig } from '../../config/topic-config.js';
import { agedOffset, type CompactionProgress, withCleanOffset } from '../../storage/compaction/progress.js';
import { comparePositions, epochOfRecord, type Position } from '../../storage/epochs.js';
import type { LogStart, LogState } from '../../storage/log-state.js';
import type { RemoteSegment } from '../../storage/remote/remote-segment.js';
import { type Aging, newestMsOf, retentionOffset } from '../../storage/retention.js';
import { type Revision, SEGMENTS_AT_ONCE } from './segment-catalog.js';

/** A partition's remote segments, as the catalog has committed them. */
export interface Manifest {
  /** Oldest first. */
  readonly segments: readonly RemoteSegment[];
  readonly compaction: CompactionProgress;
}

export interface LocalFacts {
  readonly state: Pick<LogState, 'segments' | 'markers' | 'startOffset' | 'deletedOffset' | 'firstOffset'>;
  readonly commitOffset: number;
  readonly decidedOffset: number;
  readonly sealedOffset: number;
  readonly segmentBytes: number;
}

export type Step =
  | { readonly kind: 'expire' | 'trim'; readonly offset: number }
  | { readonly kind: 'upload' | 'compact'; readonly fromOffset: number; readonly toOffset: number };

export function endOffsetOf({ segments }: Manifest): number {
  return segments.at(-1)?.endOffset ?? 0;
}

export function revised({ segments, compaction }: Manifest, revision: Revision): Manifest {
  const { put, doom = [] } = revision;
  const gone = new Set([...doom, put?.key]);
  const kept = [...segments.filter(({ key }) => !gone.has(key)), ...(put === undefined ? [] : [put])];
  return {
    segments: kept.toSorted((a, b) => a.baseOffset - b.baseOffset),
    compaction: revision.compaction ?? compaction,
  };
}

/** Where a log that ends at `end` must begin anew, if the store has committed records that it lacks. */
export function startAfterStore(manifest: Manifest, end: Position): Pick<LogStart, 'marker' | 'offset'> | undefined {
  const markers = manifest.segments.flatMap(({ epochs }) => epochs);
  const marker = markers.find(({ epoch }) => epoch === markers.at(-1)!.epoch);
  const offset = endOffsetOf(manifest);
  return marker && comparePositions(end, { epoch: marker.epoch, offset }) < 0 ? { marker, offset } : undefined;
}

/** Only after an accepted loss does the store hold records that a leader's log has not. */
export function firstDisagreeing(
  { segments }: Manifest,
  { state, commitOffset }: LocalFacts,
): RemoteSegment | undefined {
  return segments.find(
    ({ endOffset, epochs }) =>
      endOffset > commitOffset ||
      (endOffset > state.startOffset &&
        epochOfRecord(epochs, endOffset - 1) !== epochOfRecord(state.markers, endOffset - 1)),
  );
}

/** The next revision that takes away what lies from `offset` on, last first. Undefined once nothing does. */
export function cutAt({ segments, compaction }: Manifest, offset: number): Revision | undefined {
  const last = segments.at(-1);
  if (last === undefined || last.endOffset <= offset) return undefined;
  const progress = withCleanOffset(compaction, Math.min(compaction.cleanOffset, offset));
  if (last.baseOffset < offset) {
    const epochs = last.epochs.filter((marker) => marker.offset < offset);
    return { put: { ...last, endOffset: offset, epochs }, compaction: progress };
  }
  const later = segments.filter(({ baseOffset }) => baseOffset >= offset).slice(-SEGMENTS_AT_ONCE);
  return { doom: later.map(({ key }) => key), compaction: progress };
}

/** Freeing comes before copying, and compaction last, so that the local disk is relieved first. */
export function nextStep(manifest: Manifest, local: LocalFacts, config: TopicConfig, nowMs: number): Step | undefined {
  const { state, decidedOffset } = local;
  const remoteEnd = endOffsetOf(manifest);
  const expired = retentionOffset(
    [...manifest.segments, ...notUploaded(manifest, local)],
    config,
    nowMs,
    decidedOffset,
  );
  const deleted = Math.max(expired, state.deletedOffset);
  if (deleted > state.deletedOffset || (manifest.segments[0]?.endOffset ?? Infinity) <= deleted)
    return { kind: 'expire', offset: deleted };

  const unwanted = (limit: number): number => retentionOffset(state.segments, config.localRetention, nowMs, limit);
  const trimmable = unwanted(Math.min(remoteEnd, decidedOffset));
  if (trimmable > state.startOffset) return { kind: 'trim', offset: trimmable };

  const fromOffset = Math.max(remoteEnd, state.firstOffset);
  // A quiet partition's growing segment is never sealed, so it goes up when local retention is done with it.
  const goalOffset = Math.max(Math.min(local.sealedOffset, decidedOffset), unwanted(decidedOffset));
  let toOffset = fromOffset;
  let sizeBytes = 0;
  for (const { endOffset, dataBytes } of config.isCopyDisabled ? [] : notUploaded(manifest, local)) {
    if (endOffset > goalOffset || sizeBytes >= local.segmentBytes / 2) break;
    toOffset = endOffset;
    sizeBytes += dataBytes;
  }
  if (toOffset > fromOffset) return { kind: 'upload', fromOffset, toOffset };
  return config.isCompacted ? compactionStep(manifest, local, config, nowMs) : undefined;
}

/** The last record stays, so that a client which follows records alone gets to the end. */
export function horizonOf({ compaction }: Manifest, commitOffset: number, config: TopicConfig, nowMs: number): number {
  return Math.min(agedOffset(compaction, nowMs, config.deleteRetentionMs), commitOffset - 1);
}

/** Each copy cuts its segments in its own places, so the first may be partly uploaded. It is taken to be even. */
export function notUploaded(manifest: Manifest, { state }: Pick<LocalFacts, 'state'>): Aging[] {
  const from = Math.max(endOffsetOf(manifest), state.firstOffset);
  return state.segments
    .filter(({ endOffset }) => endOffset > from)
    .map((segment) => {
      const share = (segment.endOffset - from) / (segment.endOffset - segment.baseOffset);
      return share >= 1 ? segment : { ...segment, dataBytes: Math.ceil(segment.dataBytes * share) };
    });
}

function compactionStep(manifest: Manifest, local: LocalFacts, config: TopicConfig, nowMs: number): Step | undefined {
  const { segments, compaction } = manifest;
  if (segments.length === 0) return undefined;
  const fromOffset = Math.max(compaction.cleanOffset, segments[0]!.baseOffset);
  const ageMs = (segment: RemoteSegment): number => nowMs - Math.min(newestMsOf(segment), segment.writtenMs);
  const firstYoung = segments.findIndex(
    (each) => each.endOffset > fromOffset && ageMs(each) < config.minCompactionLagMs,
  );
  const ripe = firstYoung === -1 ? segments : segments.slice(0, firstYoung);
  const dirty = ripe.filter(({ endOffset }) => endOffset > fromOffset);
  const bytesOf = (some: readonly RemoteSegment[]): number => some.reduce((sum, { dataBytes }) => sum + dataBytes, 0);
  const isDirty =
    dirty.length > 0 &&
    (bytesOf(dirty) >= config.minCleanableDirtyRatio * bytesOf(ripe) || ageMs(dirty[0]!) >= config.maxCompactionLagMs);
  if (isDirty) return { kind: 'compact', fromOffset, toOffset: dirty.at(-1)!.endOffset };
  const hasTombstonesDue = horizonOf(manifest, local.commitOffset, config, nowMs) > compaction.sweptOffset;
  return hasTombstonesDue ? { kind: 'compact', fromOffset, toOffset: fromOffset } : undefined;
}
