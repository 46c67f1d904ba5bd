// One node with one replica: its start, its memory at rest, and its speed beside the machine's own limits.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Part, PartContext, Row } from '../part.js';
import { comparePeaks } from '../peaks.js';
import { median } from '../report.js';
import { scenarioName, scenarioOf } from '../scenarios.js';
import { type Alone, startAlone } from '../single/alone.js';
import { diskBytesPerSecond, loopbackBytesPerSecond } from '../single/limits.js';
import { residentBytes } from '../usage.js';

const IDLE_MS = 6000;

export const run: Part = async (context) => {
  const { pace, systems: wanted } = context.options;
  const medianOf = async (measure: () => Promise<number>) => {
    const values: number[] = [];
    while (values.length < pace.runCount) values.push(await measure());
    return median(values);
  };
  const disk = await medianOf(() => diskBytesPerSecond(context.workDir, pace.runMs));
  const loopback = await medianOf(() => loopbackBytesPerSecond(pace.runMs / 3));
  const start: Row = { name: 'start to first acknowledged produce', unit: 'ms' };
  const idle: Row = { name: 'RSS at rest', unit: 'MB' };
  const rows: Row[] = [
    { name: "the machine's direct, synced writes", unit: 'MB/s', quorate: disk / 1e6 },
    { name: "the machine's loopback", unit: 'MB/s', quorate: loopback / 1e6 },
    start,
    idle,
  ];

  const running = new Map<string, Alone>();
  for (const name of wanted.filter((candidate) => candidate !== 'kafkaSync')) {
    start[name] = await medianOf(async () => {
      await running.get(name)?.stop();
      return running.set(name, await startAlone(context, name)).get(name)!.startMs;
    });
  }
  await sleep(IDLE_MS);
  for (const { name, pids } of running.values()) idle[name] = residentBytes(pids) / 1e6;
  const large = scenarioOf('a');
  rows.push(...(await comparePeaks(scenarioName(large), [...running.values()], large, pace)));
  for (const system of running.values()) await system.stop();
  return wanted.includes('quorate') ? [...rows, ...(await compareCores(context))] : rows;
};

/** Compressed batches are the load that one event loop limits most, and that leaves the driver least to do. */
async function compareCores(context: PartContext): Promise<Row[]> {
  const { pace } = context.options;
  const rows: Row[] = [];
  for (const cores of [1, 2]) {
    const system = await startAlone(context, 'quorate', cores);
    for (const scenario of ['b', 'e'].map(scenarioOf)) {
      const name = `${scenarioName(scenario)}, --cores ${cores}`;
      rows.push(...(await comparePeaks(name, [system], scenario, { ...pace, warmMsMax: 2 * pace.warmWindowMs })));
    }
    await system.stop();
  }
  return rows;
}
