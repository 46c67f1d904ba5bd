// `npm run bench`. docs/performance.md describes the method.
import { rmSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { makeScratchDir } from '../scripts/cluster/scratch.js';
import { type Pace, parseOptions } from './options.js';
import { describeEnvironment, formatNumber, formatRun, formatTable, type ScenarioResult, summarize } from './report.js';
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
const workDir = await makeScratchDir('bench');
// The launchers' own exit hook was added first, so the servers have been killed by the time this one runs.
process.on('exit', () => rmSync(workDir, { recursive: true, force: true, maxRetries: 10 }));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const environment = await describeEnvironment(options, workDir);
console.log(`${environment.join('\n')}\n`);
const systems = await startSystems(options, workDir);
const scenarios: ScenarioResult[] = [];
try {
  for (const scenario of options.scenarios) {
    const result = await compare(systems, scenario, options.pace);
    if (systems.some(({ name }) => result[name] === null)) process.exitCode = 1;
    scenarios.push(result);
    if (options.jsonFile !== undefined) {
      writeFileSync(options.jsonFile, `${JSON.stringify({ environment, scenarios }, null, 2)}\n`);
    }
  }
} finally {
  for (const result of scenarios) console.log(`\n${formatTable(result)}`);
  for (const system of systems) await system.stop();
}
