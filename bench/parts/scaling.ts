// What ten times the partitions or connections does to the cost of a record.
import type { Part, Row } from '../part.js';
import { median } from '../report.js';
import { type Scenario, scenarioOf } from '../scenarios.js';
import { Stage } from '../stage.js';
import type { System } from '../systems.js';
import type { Pace } from '../options.js';
import { warmUp } from '../warm-up.js';

const CASES: Record<string, Scenario> = {
  '(b) with 100 partitions': { ...scenarioOf('b'), partitionCount: 100 },
  '(b) with 1,000 partitions': { ...scenarioOf('b'), partitionCount: 1000 },
  '(h) with 10,000 partitions': scenarioOf('h'),
  '(c) with 500 connections': scenarioOf('c'),
  '(c) with 5,000 connections': { ...scenarioOf('c'), connectionCount: 5000 },
};

export const run: Part = async (context, onProgress) => {
  const system = (await context.systems()).find(({ name }) => name === 'quorate');
  if (system === undefined) return [];
  const { pace } = context.options;
  const rows: Row[] = [];
  for (const [name, scenario] of Object.entries(CASES)) {
    if (scenario.letter !== 'h') await warmUp(system, scenario, { ...pace, warmMsMax: 2 * pace.warmWindowMs });
    rows.push({ name, unit: 'broker CPU µs a record', quorate: await costOf(system, scenario, pace) });
    onProgress(rows);
  }
  return rows;
};

function costOf(system: System, scenario: Scenario, pace: Pace): Promise<number | null> {
  return Stage.run(system, scenario, pace, async (stage) => {
    const costsUs: number[] = [];
    for (let round = 0; round < pace.runCount; round++) {
      const trial = await stage.trial({ bytesPerSecond: Infinity, durationMs: pace.runMs });
      const recordCount = trial.payloadBytes / (scenario.keyBytes + scenario.valueBytes);
      if (trial.laggard === undefined) costsUs.push((1e6 * trial.cpuSeconds) / recordCount);
    }
    return costsUs.length === 0 ? null : median(costsUs);
  });
}
