// Real client libraries against every system. docs/benchmark-clients.md describes the method.
import type { Lane, Load, Run } from '../clients/lane.js';
import { withLanes } from '../clients/lanes.js';
import { RECORD_BYTES } from '../clients/ledger.js';
import { ensureLibraries } from '../clients/libraries.js';
import type { Options, SystemName } from '../options.js';
import type { Part, Row } from '../part.js';
import { formatNumber, median } from '../report.js';
import { orderInRound } from '../rules.js';
import { prime, untilCompiled } from '../warm-up.js';

const FULL = { runMs: 3000, warmMs: 1500, warmMsMax: 20_000 };
const QUICK = { runMs: 2000, warmMs: 750, warmMsMax: 3000 };
/** Makes many small requests, and leaves the compilers a core. */
const WARM_RECORDS_PER_SECOND = 5000;
const SATURATED_WARM_RUNS = 2;

type Figure = Exclude<keyof Run, 'laggard'>;
/** The runs that count. */
type Results = Map<SystemName, Run[]>;

export const run: Part = async (context, onProgress) => {
  const { options } = context;
  const rows: Row[] = [];
  for (const library of await ensureLibraries()) {
    try {
      const systems = await context.systems();
      for (const system of systems) await prime(system, options.pace);
      const compared = await withLanes(library, systems, context.workDir, async (lanes) => {
        for (const lane of lanes) await warmUp(lane, options);
        return compare(library.name, lanes, options);
      });
      rows.push(...compared);
      onProgress(rows);
    } catch (error) {
      await context.fail(`clients, ${library.name}`, error);
    }
  }
  return rows;
};

/** A library has request versions and a group of its own for the brokers to compile, and Java's client is a JVM too. */
async function warmUp(lane: Lane, { isQuick }: Options): Promise<void> {
  const { warmMs: durationMs, warmMsMax } = isQuick ? QUICK : FULL;
  const watched = { name: `${lane.system.name} and its clients`, pids: lane.pids };
  await untilCompiled(watched, warmMsMax, () => lane.run({ durationMs, recordsPerSecond: WARM_RECORDS_PER_SECOND }));
  // Not until compiled, since the topic keeps all that is written.
  for (let count = 0; count < SATURATED_WARM_RUNS; count++) await lane.run({ durationMs });
}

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
