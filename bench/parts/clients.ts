// Real client libraries against every system. docs/benchmark-clients.md describes the method.
import type { Lane, Load, Run } from '../clients/lane.js';
import { withLanes } from '../clients/lanes.js';
import { RECORD_BYTES } from '../clients/ledger.js';
import { ensureLibraries } from '../clients/libraries.js';
import type { Options, SystemName } from '../options.js';
import type { Part, Row } from '../part.js';
import { formatNumber, median } from '../report.js';
import { orderInRound } from '../rules.js';

const FULL = { runMs: 3000, warmMs: 1500, coldMs: 8000 };
const QUICK = { runMs: 2000, warmMs: 750, coldMs: 4000 };
/** Makes many small requests, and leaves the compilers a core. */
const WARM_RECORDS_PER_SECOND = 5000;

type Figure = Exclude<keyof Run, 'laggard'>;
/** The runs that count. */
type Results = Map<SystemName, Run[]>;

export const run: Part = async (context) => {
  const { options } = context;
  const libraries = await ensureLibraries();
  const systems = await context.systems();
  const { warmMs, coldMs } = options.isQuick ? QUICK : FULL;
  const hasColdJvms = !options.parts.includes('scenarios') && systems.some(({ name }) => name !== 'quorate');
  const rows: Row[] = [];
  for (const [index, library] of libraries.entries()) {
    const gentleMs = warmMs + (hasColdJvms && index === 0 ? coldMs : 0);
    await withLanes(library, systems, context.workDir, async (lanes) => {
      for (const lane of lanes) await lane.run({ durationMs: gentleMs, recordsPerSecond: WARM_RECORDS_PER_SECOND });
      for (const lane of lanes) await lane.run({ durationMs: warmMs });
      rows.push(...(await compare(library.name, lanes, options)));
    });
  }
  return rows;
};

async function compare(library: string, lanes: readonly Lane[], { isQuick, pace }: Options): Promise<Row[]> {
  const durationMs = (isQuick ? QUICK : FULL).runMs;
  const row = (name: string, unit: string, valueOf: (system: SystemName) => number | null): Row => ({
    name: `${library}, ${name}`,
    unit,
    ...Object.fromEntries(lanes.map(({ system }) => [system.name, valueOf(system.name)])),
  });

  const peak = await alternate(`${library}, saturated`, lanes, pace.runCount, { durationMs });
  const reference = lanes.find(({ system }) => system.name === 'kafka') ?? lanes[0]!;
  const peakMbPerSecond = medianOf(peak, reference.system.name, 'mbPerSecond');
  const offeredMbPerSecond = peakMbPerSecond === null ? null : peakMbPerSecond / 2;
  let paced: Results = new Map();
  if (offeredMbPerSecond !== null) {
    const recordsPerSecond = (offeredMbPerSecond * 1e6) / RECORD_BYTES;
    paced = await alternate(`${library}, fixed rate`, lanes, pace.runCount, { durationMs, recordsPerSecond });
  }
  return [
    row('throughput', 'MB/s', (system) => medianOf(peak, system, 'mbPerSecond')),
    row('broker CPU', 's/GB', (system) => medianOf(peak, system, 'brokerCpuSecondsPerGb')),
    row('client CPU', 's/GB', (system) => medianOf(peak, system, 'clientCpuSecondsPerGb')),
    row('JVM compilers within both', 's/GB', (system) => medianOf(peak, system, 'compilerSecondsPerGb')),
    row('offered rate', 'MB/s', () => offeredMbPerSecond),
    row('p99 acknowledgement at that rate', 'ms', (system) => medianOf(paced, system, 'p99Ms')),
  ];
}

async function alternate(title: string, lanes: readonly Lane[], runCount: number, load: Load): Promise<Results> {
  const results: Results = new Map(lanes.map(({ system }) => [system.name, []]));
  for (let round = 0; round < runCount; round++) {
    for (const lane of orderInRound(lanes, round)) {
      process.stdout.write(`${title}, ${lane.system.name}, run ${round + 1}: `);
      const result = await lane.run(load);
      console.log(describe(result));
      if (result.laggard === undefined) results.get(lane.system.name)!.push(result);
    }
  }
  return results;
}

function medianOf(results: Results, system: SystemName, figure: Figure): number | null {
  const values = (results.get(system) ?? []).flatMap((result) => result[figure] ?? []);
  return values.length === 0 ? null : median(values);
}

function describe(result: Run): string {
  const figures = [
    `${formatNumber(result.mbPerSecond)} MB/s`,
    ...(result.p99Ms === undefined ? [] : [`${formatNumber(result.p99Ms)} ms p99 acknowledgement`]),
    `${formatNumber(result.brokerCpuSecondsPerGb)} broker CPU s/GB`,
    `${formatNumber(result.clientCpuSecondsPerGb)} client CPU s/GB`,
    `${formatNumber(result.compilerSecondsPerGb)} of both in JVM compilers`,
  ].join(', ');
  return result.laggard === undefined ? figures : `${figures}. Does not count: ${result.laggard}`;
}
