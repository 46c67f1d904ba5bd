// What the mirror commands print for people.
import type { PromotionOutcome } from '../control/mirror-records.js';
import type { CheckReport } from '../mirror/cutover/check.js';
import type { Stranded } from '../mirror/cutover/stranded.js';
import type { MirrorStatus } from '../mirror/cutover/views.js';
import type { CopyStatus } from '../mirror/status.js';
import type { VerificationReport } from '../mirror/verify/verification.js';
import { counted, sizeText, timeText } from './format.js';
import { type Cell, table } from './output.js';

const PLACES_SHOWN_MAX = 5;

function tableIfAny(headings: readonly string[], rows: readonly Cell[][]): string[] {
  return rows.length === 0 ? [] : table([headings, ...rows]);
}

export function checkLines({ topics, partitions, groups, findings }: CheckReport): string[] {
  const blockers = findings.filter(({ severity }) => severity === 'blocker').length;
  return [
    ...tableIfAny(
      ['SEVERITY', 'SUBJECT', 'FINDING'],
      findings.map(({ severity, subject, message }) => [severity, subject, message]),
    ),
    `${counted(topics, 'topic')}, ${counted(partitions, 'partition')} and ${counted(groups, 'group')}: ` +
      `${counted(blockers, 'blocker')}, ${counted(findings.length - blockers, 'warning')}.`,
  ];
}

export function rangeLines(ranges: readonly Stranded[]): string[] {
  const rows = ranges.map(({ topic, partition, fromOffset, endOffset }) => [topic, partition, fromOffset, endOffset]);
  return tableIfAny(['TOPIC', 'PARTITION', 'FROM', 'END'], rows);
}

export function outcomeLines(outcome: PromotionOutcome): string[] {
  const { isSourceFenced, hasFinalOffsets, abortedTransactions, missingRecords, secondsAtRisk, missing } = outcome;
  const rows = missing.map((each) => [each.topic, each.partition, each.endOffset, each.sourceEndOffset ?? 'unknown']);
  const remarks = [
    missingRecords > 0 && `Known to be missing: ${counted(missingRecords, 'record')}.`,
    secondsAtRisk > 0 && `Whatever the source took in the last ${timeText(secondsAtRisk)} before this may be missing.`,
    abortedTransactions > 0 && `Aborted ${counted(abortedTransactions, 'open transaction')}, counted by partition.`,
    !hasFinalOffsets && 'Groups without their final offsets start from those copied last, and may repeat records.',
    isSourceFenced ? 'The source is fenced.' : 'The source is not fenced. Keep its producers stopped.',
  ];
  return [
    ...tableIfAny(['TOPIC', 'PARTITION', 'COPIED TO', 'SOURCE ENDED AT'], rows),
    ...outcome.notes,
    ...remarks.filter((remark) => remark !== false),
  ];
}

function rowOf(copies: readonly CopyStatus[]): Cell[] {
  const sum = (of: (copy: CopyStatus) => number): number => copies.reduce((total, copy) => total + of(copy), 0);
  const [held, lacking] = [sum((copy) => copy.endOffset - copy.startOffset), sum((copy) => copy.recordsAtRisk)];
  const isKnown = copies.every(({ sourceEndOffset }) => sourceEndOffset !== null);
  return [
    [...new Set(copies.map(({ state }) => state))].join(),
    isKnown ? `${lacking === 0 ? 100 : Math.floor((100 * held) / (held + lacking))}%` : null,
    lacking,
    sizeText(sum((copy) => copy.bytesAtRisk)),
    timeText(copies.reduce((most, copy) => Math.max(most, copy.secondsAtRisk), 0)),
  ];
}

/** One cause often holds up every partition. */
function problemLines(copies: readonly CopyStatus[], namesAll: boolean): string[] {
  const places = new Map<string, string[]>();
  for (const { topic, index, problem } of copies)
    if (problem !== null) (places.get(problem) ?? places.set(problem, []).get(problem)!).push(`${topic}/${index}`);
  return Array.from(places, ([problem, all]) => {
    const shown = namesAll ? all : all.slice(0, PLACES_SHOWN_MAX);
    return `${shown.join(', ')}${shown.length < all.length ? ` and ${all.length - shown.length} more` : ''}: ${problem}`;
  });
}

export function statusLines(status: MirrorStatus, byPartition: boolean): string[] {
  const { name, state, from, partitions, groups, promotion, strandedRecords } = status;
  const rows = new Map<string, CopyStatus[]>();
  for (const copy of partitions) {
    const key = byPartition ? `${copy.topic}/${copy.index}` : copy.topic;
    (rows.get(key) ?? rows.set(key, []).get(key)!).push(copy);
  }
  const risk = `${counted(status.recordsAtRisk, 'record')}, ${sizeText(status.bytesAtRisk)}, ${timeText(status.secondsAtRisk)}`;
  return [
    `Mirror ${name} of ${from.join()} is ${state}.${state === 'promoted' ? '' : ` At risk: ${risk}.`}`,
    ...tableIfAny(
      ['TOPIC', 'STATE', 'COPIED', 'RECORDS', 'BYTES', 'TIME'],
      Array.from(rows, ([key, copies]) => [key, ...rowOf(copies)]),
    ),
    ...(groups === null || state === 'promoted'
      ? []
      : [
          `Offsets follow for ${counted(groups.copied, 'group')}. Groups with their own positions here: ${groups.moved}.`,
        ]),
    ...problemLines(partitions, byPartition),
    ...status.problems,
    ...(promotion?.waitingFor.map((reason) => `The promotion waits. ${reason}`) ?? []),
    ...(promotion?.outcome === undefined
      ? []
      : ['At the promotion:', ...outcomeLines(promotion.outcome).map((line) => `  ${line}`)]),
    ...(strandedRecords ? [`The source has ${counted(strandedRecords, 'record')} that this cluster lacks:`] : []),
    ...rangeLines(status.stranded),
  ];
}

export function verificationLines(report: VerificationReport): string[] {
  const { state, records, partitions, positions, movedPositions, discrepancies, discrepancyCount } = report;
  const rows = discrepancies.map((each) => [
    each.kind,
    each.topic,
    each.partition,
    each.offset,
    each.group,
    each.message,
  ]);
  const compared = `${counted(records, 'record')} in ${counted(partitions, 'partition')}, and ${counted(positions, 'group position')}`;
  return [
    ...tableIfAny(['RESULT', 'TOPIC', 'PARTITION', 'OFFSET', 'GROUP', 'DETAIL'], rows),
    ...(movedPositions > 0 ? [`Groups have read on here from ${counted(movedPositions, 'position')}.`] : []),
    state === 'passed'
      ? `Both sides agree on ${compared}.`
      : `Failed, with ${counted(discrepancyCount, 'finding')}. Compared ${compared}.`,
  ];
}
