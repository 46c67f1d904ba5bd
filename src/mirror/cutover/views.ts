// What operators are shown of a mirror. Nothing here may take a secret from its record.
import { formatAddress } from '../../config/address.js';
import type { MirrorRecord, Promotion } from '../../control/mirror-records.js';
import type { TopicInfo } from '../../control/view.js';
import { placeOf } from '../source/survey.js';
import type { CopyStatus, MirrorReport } from '../status.js';
import type { Oversight } from './overseer.js';
import { some } from './parts.js';
import { placesIn } from './promoter.js';
import { countStranded, type Stranded } from './stranded.js';

export interface MirrorSummary {
  readonly name: string;
  readonly state: 'copying' | 'promoting' | 'promoted' | 'deleting';
  readonly from: readonly string[];
  readonly tls: boolean;
  readonly mechanism: string | null;
  readonly topics: string;
  readonly topicCount: number;
  readonly bytesPerSecond: number | null;
  readonly acls: boolean;
}

export interface MirrorStatus extends MirrorSummary {
  readonly healthy: boolean;
  readonly recordsAtRisk: number;
  readonly bytesAtRisk: number;
  readonly secondsAtRisk: number;
  readonly partitions: readonly CopyStatus[];
  readonly groups: Oversight['groups'];
  readonly problems: readonly string[];
  readonly promotion: (Promotion & { readonly waitingFor: readonly string[] }) | null;
  /** Null until the source has been seen after the promotion. */
  readonly strandedRecords: number | null;
  readonly stranded: readonly Stranded[];
}

export function summarize(name: string, record: MirrorRecord, topics: readonly TopicInfo[]): MirrorSummary {
  const { source, promotion } = record;
  const state = promotion === undefined ? 'copying' : promotion.stage === 'done' ? 'promoted' : 'promoting';
  return {
    name,
    state: record.isDeleting === true ? 'deleting' : state,
    from: source.bootstrap.map(formatAddress),
    tls: source.tls !== undefined,
    mechanism: (source.sealed ?? source.sasl)?.mechanism ?? null,
    topics: record.topics,
    topicCount: topics.length,
    bytesPerSecond: record.bytesPerSecond ?? null,
    acls: record.copiesAcls === true,
  };
}

export function statusOf(
  name: string,
  record: MirrorRecord,
  topics: readonly TopicInfo[],
  report: MirrorReport,
  { groups, stranded, waitingFor, problems: overseen }: Oversight,
): MirrorStatus {
  const partitions = report.partitions.toSorted((a, b) => a.topic.localeCompare(b.topic) || a.index - b.index);
  const led = new Set(partitions.map(placeOf));
  const silent = record.isHalted === true ? [] : placesIn(topics).filter((place) => !led.has(place));
  const problems = [
    ...report.problems.map(({ topic, message }) => (topic === null ? message : `${topic}: ${message}`)),
    ...overseen,
    ...(silent.length > 0 ? [`No leader reports on ${some(silent)}.`] : []),
  ];
  const summary = summarize(name, record, topics);
  const sum = (of: (copy: CopyStatus) => number): number => partitions.reduce((total, copy) => total + of(copy), 0);
  return {
    ...summary,
    // After the promotion, a source that has been switched off is as it should be.
    healthy:
      summary.state === 'promoted'
        ? !stranded?.length
        : problems.length === 0 && partitions.every(({ problem }) => problem === null),
    recordsAtRisk: sum(({ recordsAtRisk }) => recordsAtRisk),
    bytesAtRisk: sum(({ bytesAtRisk }) => bytesAtRisk),
    secondsAtRisk: partitions.reduce((most, { secondsAtRisk }) => Math.max(most, secondsAtRisk), 0),
    partitions,
    groups,
    problems: [...new Set(problems)],
    promotion: record.promotion === undefined ? null : { ...record.promotion, waitingFor },
    strandedRecords: stranded && countStranded(stranded),
    stranded: stranded ?? [],
  };
}
