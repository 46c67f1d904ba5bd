import { arch, cpus, release, totalmem, type } from 'node:os';
import { runCommand } from '../scripts/tools/command.js';
import { ensureEtcd } from '../scripts/tools/index.js';
import { KAFKA_VERSION } from '../scripts/tools/kafka.js';
import type { Mean } from './means.js';
import { type Options, SYSTEM_NAMES, type SystemName } from './options.js';
import type { Row } from './part.js';
import type { Figures, Run } from './run.js';

/** Each figure is the median of the runs that counted. */
export interface Summary extends Figures {
  countedRuns: number;
  isWarm: boolean;
}

/** A system is absent until it has run, and null if it failed or none of its runs counted. */
export type ScenarioResult = {
  name: string;
  commonMbPerSecond?: number;
  /** Why a system failed. */
  failures?: { [Name in SystemName]?: string };
} & { [Name in SystemName]?: Summary | null };

const LABELS: Record<keyof Figures, string> = {
  mbPerSecond: 'MB/s',
  p99Ms: 'ms p99',
  peakMbPerSecond: 'peak MB/s',
  commonP99Ms: 'ms p99 at the common rate',
  cpuSecondsPerGb: 'broker CPU s/GB',
  rssMb: 'MB RSS',
  driverCpuSecondsPerGb: 'driver CPU s/GB',
  otherCpuSecondsPerGb: 'other CPU s/GB',
};
const FIGURE_KEYS = Object.keys(LABELS) as (keyof Figures)[];

function keysOf(figures: Figures): (keyof Figures)[] {
  return FIGURE_KEYS.filter((key) => key in figures);
}

export function summarize(runs: readonly Run[], isWarm: boolean): Summary | null {
  const counted = runs.filter(({ laggard }) => laggard === undefined).map(({ figures }) => figures);
  if (counted[0] === undefined) return null;
  const summary = { ...counted[0], countedRuns: counted.length, isWarm };
  for (const key of keysOf(summary)) summary[key] = median(counted.map((figures) => figures[key]!));
  // A latency belongs with its rate.
  summary.p99Ms = counted.toSorted((left, right) => left.mbPerSecond - right.mbPerSecond)[counted.length >> 1]!.p99Ms;
  return summary;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((left, right) => left - right);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export function formatNumber(value: number): string {
  return value >= 100 ? value.toFixed(0) : value >= 10 ? value.toFixed(1) : value.toFixed(2);
}

export function formatRun({ figures, laggard }: Run): string {
  const line = keysOf(figures)
    .map((key) => `${formatNumber(figures[key]!)} ${LABELS[key]}`)
    .join(', ');
  return laggard === undefined ? line : `${line}. Does not count: ${laggard}`;
}

export function formatTable(result: ScenarioResult): string {
  const names = SYSTEM_NAMES.filter((name) => name in result);
  const rivals = 'quorate' in result ? names.slice(1) : [];
  const cells = (format: (summary: Summary) => string) =>
    names.map((name) => (result[name] ? format(result[name]) : '-'));
  const ratios = (key: keyof Figures) =>
    rivals.map((name) => {
      const [ours, theirs] = [result.quorate?.[key], result[name]?.[key]];
      return ours && theirs ? `${formatNumber(ours / theirs)}x` : '-';
    });
  const rows = [
    [result.name, ...names, ...rivals.map((name) => `vs ${name}`)],
    ...FIGURE_KEYS.map((key) => [
      `  ${LABELS[key]}`,
      ...cells((side) => (key in side ? formatNumber(side[key]!) : '-')),
      ...ratios(key),
    ]),
    ['  runs that count', ...cells(({ countedRuns }) => String(countedRuns))],
    ['  steady after warm-up', ...cells(({ isWarm }) => (isWarm ? 'yes' : 'no'))],
  ];
  const failures = Object.entries(result.failures ?? {}).map(([name, reason]) => `  ${name} failed: ${reason}`);
  return [align(rows), ...failures].join('\n');
}

export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause === undefined ? error.message : `${error.message}: ${describeError(error.cause)}`;
}

export function formatMeans(means: readonly Mean[]): string {
  const rows = means.map(({ name, ...ratios }) => [
    `  ${name}`,
    ...Object.values(ratios).map((ratio) => `${formatNumber(ratio)}x`),
  ]);
  return align([['Quorate over all scenarios', 'geom. mean', 'lowest', 'highest'], ...rows]);
}

export function formatRows(title: string, rows: readonly Row[]): string {
  const names = SYSTEM_NAMES.filter((name) => rows.some((row) => name in row));
  const cell = (value: number | null | undefined) =>
    value === null ? 'failed' : value === undefined ? '' : formatNumber(value);
  return align([
    [title, ...names],
    ...rows.map((row) => [`  ${row.name}, ${row.unit}`, ...names.map((name) => cell(row[name]))]),
  ]);
}

function align(rows: readonly string[][]): string {
  const width = Math.max(...rows.map(([label]) => label!.length));
  return rows
    .map((row) => row.map((cell, at) => (at === 0 ? cell.padEnd(width) : cell.padStart(14))).join(''))
    .join('\n');
}

export async function describeEnvironment({ systems, settings }: Options, workDir: string): Promise<string[]> {
  const firstLine = async (command: string, ...args: string[]) => (await runCommand(command, args)).split('\n')[0];
  const disk = await firstLine('findmnt', '--noheadings', '--output=SOURCE,FSTYPE', '--target', workDir);
  const memory = `${(totalmem() / 2 ** 30).toFixed(0)} GiB`;
  const lines = [
    `${cpus().length} cores (${arch()}, ${cpus()[0]?.model}), ${memory}, ${disk}, ${type()} ${release()}`,
    `Node.js ${process.versions.node}`,
  ];
  if (systems.includes('quorate')) {
    const { command, env } = await ensureEtcd();
    const etcd = await firstLine('env', ...Object.entries(env).map((pair) => pair.join('=')), command, '--version');
    const revision = await firstLine('git', 'describe', '--always', '--dirty').catch(() => 'outside git');
    lines.push(`Quorate ${revision} with ${settings.join(' ') || 'its defaults'}, ${etcd}`);
  }
  if (systems.some((name) => name !== 'quorate')) {
    lines.push(`Apache Kafka ${KAFKA_VERSION}, ${await firstLine('java', '--version')}`);
  }
  return lines;
}
