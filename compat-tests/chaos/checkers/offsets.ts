// Judges the committed and latest offsets that nodes reported. Two requests are ordered only if one had ended before
// the other began: a commit that the network delayed may rightly land on top of a later one.
import { groupBy } from '../../../src/platform/lists.js';
import type { Violation } from './records.js';

interface Span {
  startMs: number;
  endMs: number;
}

export interface Reading extends Span {
  partition: number;
  /** -1 if the group has committed nothing. */
  offset: number;
}

export interface GroupReading extends Reading {
  groupId: string;
}

export interface Commit extends GroupReading {
  generationId: number;
  outcome: 'acknowledged' | 'refused' | 'unknown';
}

/** Every reading must come from a commit that could still have been the last one. */
export function checkCommittedOffsets(commits: readonly Commit[], readings: readonly GroupReading[]): Violation[] {
  const placeOf = ({ groupId, partition }: GroupReading) => `group ${groupId}, partition ${partition}`;
  const possible = groupBy(
    commits.filter(({ outcome }) => outcome !== 'refused'),
    (commit) => `${placeOf(commit)}, offset ${commit.offset}`,
  );
  const sourcesOf = (reading: GroupReading): readonly Span[] =>
    reading.offset < 0
      ? [{ startMs: -Infinity, endMs: -Infinity }]
      : (possible.get(`${placeOf(reading)}, offset ${reading.offset}`) ?? []).filter(
          ({ startMs }) => startMs <= reading.endMs,
        );
  const acknowledged = groupBy(commits.filter(isAcknowledged), placeOf);

  return [...groupBy(readings, placeOf)].flatMap(([place, seen]) => {
    // A commit is known to have been applied once it was acknowledged, or once a reading showed it.
    const applied = (acknowledged.get(place) ?? []).map(({ startMs, endMs }) => ({ endMs, value: startMs }));
    for (const reading of seen) {
      const starts = sourcesOf(reading).map(({ startMs }) => startMs);
      if (starts.length > 0) applied.push({ endMs: reading.endMs, value: Math.min(...starts) });
    }
    return withEarlierMax(seen, applied).flatMap(([reading, newestStartMs]) => {
      const sources = sourcesOf(reading);
      if (sources.some(({ endMs }) => endMs >= newestStartMs)) return [];
      const kind = sources.length === 0 ? 'phantom commit' : 'committed offset moved back';
      return [{ kind, detail: `${place} was at ${reading.offset}`, atMs: reading.endMs }];
    });
  });
}

/** Once a generation has committed, no older one may. */
export function checkGenerations(commits: readonly Commit[]): Violation[] {
  return [...groupBy(commits.filter(isAcknowledged), ({ groupId }) => groupId)].flatMap(([groupId, accepted]) => {
    const generations = accepted.map(({ endMs, generationId }) => ({ endMs, value: generationId }));
    return withEarlierMax(accepted, generations)
      .filter(([{ generationId }, newest]) => generationId < newest)
      .map(([{ generationId, endMs }, newest]) => ({
        kind: 'stale commit accepted',
        detail: `group ${groupId} took a commit of generation ${generationId} after one of ${newest}`,
        atMs: endMs,
      }));
  });
}

export function checkLatestOffsets(readings: readonly Reading[]): Violation[] {
  return [...groupBy(readings, ({ partition }) => `partition ${partition}`)].flatMap(([place, seen]) => {
    const offsets = seen.map(({ endMs, offset }) => ({ endMs, value: offset }));
    return withEarlierMax(seen, offsets)
      .filter(([{ offset }, highest]) => offset < highest)
      .map(([{ offset, endMs }, highest]) => ({
        kind: 'latest offset moved back',
        detail: `${place} ended at ${offset} after ${highest}`,
        atMs: endMs,
      }));
  });
}

function isAcknowledged({ outcome }: Commit): boolean {
  return outcome === 'acknowledged';
}

/** Pairs each span with the largest value of the facts that were complete before it began. */
function withEarlierMax<T extends Span>(
  spans: readonly T[],
  facts: readonly { endMs: number; value: number }[],
): [T, number][] {
  const sorted = facts.toSorted((a, b) => a.endMs - b.endMs);
  let next = 0;
  let largest = -Infinity;
  return spans
    .toSorted((a, b) => a.startMs - b.startMs)
    .map((span) => {
      while ((sorted[next]?.endMs ?? Infinity) < span.startMs) largest = Math.max(largest, sorted[next++]!.value);
      return [span, largest];
    });
}
