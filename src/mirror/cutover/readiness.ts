// What stands between a mirror and its promotion. No I/O.
import type { PromotionOutcome } from '../../control/mirror-records.js';
import type { SourceGroup } from '../source/groups.js';
import { placeOf } from '../source/survey.js';
import type { CopyStatus } from '../status.js';
import { some } from './parts.js';

const MISSING_LISTED_MAX = 500;

/** Both sides at about one moment. Partitions go by `placeOf`. */
export interface Sighting {
  /** Every partition that the pattern selects at the source. */
  readonly sourcePlaces: readonly string[];
  readonly sourceEnds: ReadonlyMap<string, number>;
  /** With only their positions in those partitions. */
  readonly groups: readonly SourceGroup[];
  /** Every partition of the mirror here. */
  readonly places: readonly string[];
  readonly copies: readonly CopyStatus[];
}

/** Empty if the copy holds all that the source had. */
export function obstaclesIn({ sourcePlaces, sourceEnds, groups, places, copies }: Sighting): string[] {
  const [here, there, led] = [new Set(places), new Set(sourcePlaces), new Set(copies.map(placeOf))];
  const where = (test: (copy: CopyStatus, sourceEnd: number) => boolean): string[] =>
    copies.filter((copy) => test(copy, sourceEnds.get(placeOf(copy)) ?? copy.endOffset)).map(placeOf);
  const lag = copies.reduce((sum, copy) => sum + Math.max(0, (sourceEnds.get(placeOf(copy)) ?? 0) - copy.endOffset), 0);
  const groupsWhere = (test: (group: SourceGroup) => boolean) => groups.filter(test).map(({ groupId }) => groupId);
  const kinds: [string, readonly string[]][] = [
    ['Not mirrored', sourcePlaces.filter((place) => !here.has(place))],
    ['Gone from the source, so delete the copy or use force', places.filter((place) => !there.has(place))],
    ['Without a leader here', places.filter((place) => !led.has(place))],
    ['The source does not say where these end', sourcePlaces.filter((place) => !sourceEnds.has(place))],
    ['Stopped', where(({ state }) => state === 'stopped')],
    ['Not yet compared with the source', where(({ state }) => state === 'checking')],
    [`${lag} records behind`, where(({ endOffset }, sourceEnd) => endOffset < sourceEnd)],
    ['Ahead of the source', where(({ endOffset }, sourceEnd) => endOffset > sourceEnd)],
    ['Open transactions', where(({ openTransactions }) => openTransactions > 0)],
    ['Open transactions hold offsets of groups', groupsWhere(({ isUnstable }) => isUnstable)],
  ];
  return kinds.filter(([, names]) => names.length > 0).map(([what, names]) => `${what}: ${some(names)}.`);
}

/** All that must stand still at a quiet source, by a name for people. */
export function activityIn({ sourceEnds, groups }: Sighting): Map<string, string> {
  const activity = new Map(Array.from(sourceEnds, ([place, offset]) => [place, String(offset)]));
  for (const { groupId, positions } of groups) {
    const offsets = positions.map((position) => `${placeOf(position)}@${position.offset}`);
    if (offsets.length > 0) activity.set(`group ${groupId}`, offsets.sort().join());
  }
  return activity;
}

export function changesBetween(before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].filter((name) => before.get(name) !== after.get(name));
}

/** `sourceEnds` is empty if the source is lost. What the leaders last heard from it counts then. */
export function lossesOf(
  copies: readonly CopyStatus[],
  sourceEnds: ReadonlyMap<string, number>,
): Pick<PromotionOutcome, 'abortedTransactions' | 'missingRecords' | 'secondsAtRisk' | 'missing'> {
  const losses = { abortedTransactions: 0, missingRecords: 0, secondsAtRisk: 0 };
  const missing: PromotionOutcome['missing'][number][] = [];
  for (const copy of copies) {
    const { topic, index: partition, endOffset, state } = copy;
    const sourceEndOffset = sourceEnds.get(placeOf(copy)) ?? copy.sourceEndOffset;
    losses.abortedTransactions += copy.openTransactions;
    losses.missingRecords += Math.max(0, (sourceEndOffset ?? 0) - endOffset);
    if (sourceEnds.get(placeOf(copy)) !== endOffset)
      losses.secondsAtRisk = Math.max(losses.secondsAtRisk, copy.secondsAtRisk);
    if (sourceEndOffset !== endOffset || state === 'stopped')
      missing.push({ topic, partition, endOffset, sourceEndOffset });
  }
  return { ...losses, missing: missing.slice(0, MISSING_LISTED_MAX) };
}
