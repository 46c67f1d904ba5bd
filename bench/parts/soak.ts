// A long peak with retention deleting, at the end of which one consumer stalls and must then catch up from disk.
import type { Part, Row } from '../part.js';
import { median } from '../report.js';
import { type Scenario, scenarioOf } from '../scenarios.js';
import { Stage } from '../stage.js';
import { startSystems, type System } from '../systems.js';
import { deleteKeptTopics, diskBytes } from '../topics.js';
import { residentBytes } from '../usage.js';

const STEADY_BYTES_PER_SECOND = 20e6;
const PEAK_BYTES_PER_SECOND = 3 * STEADY_BYTES_PER_SECOND;
const PEAK_WINDOW_COUNT = 15;
const MIB = 1024 * 1024;

/** Retention keeps about 70 s of the peak. */
const SCENARIO: Scenario = {
  ...scenarioOf('b'),
  batchesPerRequest: 4,
  recordsPerBatch: 16,
  topicSettings: { 'retention.bytes': String(32 * MIB), 'segment.bytes': String(8 * MIB) },
};

export const run: Part = async (context) => {
  const windowMs = context.options.isQuick ? 4000 : 60_000;
  const options = { ...context.options, systems: context.options.systems.filter((name) => name !== 'kafkaSync') };
  const settings = { 'log.retention.check.interval.ms': '5000' };
  const rows = new Map<string, Row>();
  for (const system of await startSystems({ ...context, options }, { settings })) {
    const figures = await Stage.run(system, SCENARIO, options.pace, (stage) => soak(system, stage, windowMs));
    await deleteKeptTopics();
    await system.stop();
    for (const [name, unit, value] of figures) rows.set(name, { ...rows.get(name), name, unit, [system.name]: value });
  }
  return [...rows.values()];
};

async function soak(system: System, stage: Stage, windowMs: number): Promise<[string, string, number | null][]> {
  const { load } = stage;
  const staller = load.addReader();
  load.offer(STEADY_BYTES_PER_SECOND);
  await load.runFor(windowMs / 2);

  const windows: { p99Ms: number; rssMb: number }[] = [];
  const batchesBefore = load.acknowledgedBatches;
  const startMs = performance.now();
  while (windows.length < PEAK_WINDOW_COUNT) {
    load.offer(PEAK_BYTES_PER_SECOND);
    await load.runFor(windowMs / 4);
    if (windows.length === PEAK_WINDOW_COUNT - 1) staller.limitTo(0);
    await load.runFor((windowMs * 3) / 4);
    windows.push({ p99Ms: load.latenciesUs.percentile(99) / 1000, rssMb: residentBytes(system.pids) / 1e6 });
    console.log(`soak, ${system.name}, ${windows.length} of ${PEAK_WINDOW_COUNT}: ${JSON.stringify(windows.at(-1))}`);
  }
  const writtenBytes = (load.acknowledgedBatches - batchesBefore) * load.payloadBytes;
  const peakEndMs = performance.now();
  const backlogBytes = (load.acknowledgedBatches - staller.batchCount) * load.payloadBytes;

  load.offer(STEADY_BYTES_PER_SECOND);
  staller.limitTo(Infinity);
  await load.until('the stalled reader caught up', () => staller.batchCount >= load.verifiedBatches);
  const catchUpSeconds = (performance.now() - peakEndMs) / 1000;
  const catchUpP99Ms = load.latenciesUs.percentile(99) / 1000;
  await load.finish(staller);
  const hasKeptUp = ((await stage.findLaggard()) ?? (await stage.findStray())) === undefined;
  return [
    ['rate during the peak', 'MB/s', hasKeptUp ? writtenBytes / 1000 / (peakEndMs - startMs) : null],
    ['p99 of the median window', 'ms', median(windows.map(({ p99Ms }) => p99Ms))],
    ['p99 of the worst window', 'ms', Math.max(...windows.map(({ p99Ms }) => p99Ms))],
    ['RSS after the second window', 'MB', windows[1]!.rssMb],
    ['RSS after the last window', 'MB', windows.at(-1)!.rssMb],
    ['written in the peak, all replicas', 'GB', (3 * writtenBytes) / 1e9],
    ['left on disk, all replicas', 'GB', diskBytes(system.directory) / 1e9],
    ['backlog of the stalled reader', 'GB', backlogBytes / 1e9],
    ['catching up', 's', catchUpSeconds],
    ['p99 while catching up', 'ms', catchUpP99Ms],
  ];
}
