// `npm run bench`. docs/performance.md describes the method.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleBroker } from '../scripts/cluster/bundle.js';
import { enterWorkDir } from '../scripts/cluster/work-dir.js';
import { type Pace, parseOptions } from './options.js';
import type { Part, PartContext, Row } from './part.js';
import {
  describeEnvironment,
  formatNumber,
  formatRows,
  formatRun,
  formatTable,
  type ScenarioResult,
  summarize,
} from './report.js';
import { measure, type Run, warmUp } from './run.js';
import { type Scenario, scenarioName } from './scenarios.js';
import { startSystems, type System } from './systems.js';
import { sum } from './usage.js';

async function compare(systems: readonly System[], scenario: Scenario, pace: Pace): Promise<ScenarioResult> {
  const name = scenarioName(scenario);
  const sides: { system: System; isWarm: boolean; runs: Run[] }[] = [];
  for (const system of systems) {
    process.stdout.write(`${name}, ${system.name}, warm-up: `);
    const { windows, isSteady } = await warmUp(system, scenario, pace);
    const seconds = sum(windows.map((window) => window.seconds)).toFixed(0);
    const rates = windows.map((window) => formatNumber(window.payloadBytes / 1e6 / window.seconds)).join(' ');
    console.log(`${isSteady ? 'steady' : 'not steady'} after ${seconds} s (${rates} MB/s)`);
    sides.push({ system, isWarm: isSteady, runs: [] });
  }
  for (let round = 0; round < pace.runCount; round++) {
    // Each round starts with another system, so that none always goes first.
    const shift = round % sides.length;
    for (const { system, runs } of [...sides.slice(shift), ...sides.slice(0, shift)]) {
      process.stdout.write(`${name}, ${system.name}, run ${round + 1}: `);
      const run = await measure(system, scenario, pace);
      console.log(formatRun(run));
      runs.push(run);
    }
  }
  const result: ScenarioResult = { name };
  for (const { system, isWarm, runs } of sides) result[system.name] = summarize(runs, isWarm);
  return result;
}

const options = parseOptions(process.argv.slice(2));
const workDir = await enterWorkDir('bench');
const environment = await describeEnvironment(options, workDir);
console.log(`${environment.join('\n')}\n`);
const own = { options, workDir, cli: await bundleBroker(join(workDir, 'bundle')) };
let shared: Promise<System[]> | undefined;
const context: PartContext = { ...own, systems: () => (shared ??= startSystems(own)) };
const scenarios: ScenarioResult[] = [];
const parts: Record<string, Row[]> = {};
const save = (): void => {
  if (options.jsonFile === undefined) return;
  writeFileSync(options.jsonFile, `${JSON.stringify({ environment, scenarios, parts }, null, 2)}\n`);
};
try {
  for (const name of options.parts) {
    if (name === 'scenarios') {
      const systems = await context.systems();
      for (const scenario of options.scenarios) {
        const result = await compare(systems, scenario, options.pace);
        if (systems.some((system) => result[system.name] === null)) process.exitCode = 1;
        scenarios.push(result);
        save();
      }
    } else {
      const { run } = (await import(`./parts/${name}.js`)) as { run: Part };
      parts[name] = await run(context);
      if (parts[name].some((row) => Object.values(row).includes(null))) process.exitCode = 1;
      save();
    }
  }
} finally {
  for (const result of scenarios) console.log(`\n${formatTable(result)}`);
  for (const [name, rows] of Object.entries(parts)) console.log(`\n${formatRows(name, rows)}`);
  for (const system of (await shared) ?? []) await system.stop();
}
