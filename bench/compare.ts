import type { Pace } from './options.js';
import { formatNumber, formatRun, type ScenarioResult, summarize } from './report.js';
import { isSteady, lastThird, orderInRound, rateOf, type Window } from './rules.js';
import { measure, type Run, warmUp } from './run.js';
import { type Scenario, scenarioName } from './scenarios.js';
import type { System } from './systems.js';
import { sum } from './usage.js';

/** Warms the systems up, then runs them in turns. */
export async function compare(systems: readonly System[], scenario: Scenario, pace: Pace): Promise<ScenarioResult> {
  const name = scenarioName(scenario);
  const warmUps = new Map<string, Window[]>();
  for (const system of systems) {
    if (warmUps.has(system.directory)) continue;
    process.stdout.write(`${name}, ${system.name}, warm-up: `);
    const windows = await warmUp(system, scenario, pace);
    const seconds = sum(windows.map((window) => window.seconds)).toFixed(0);
    const rates = windows.map((window) => formatNumber(rateOf([window]) / 1e6)).join(' ');
    console.log(`${isSteady(windows) ? 'steady' : 'not steady'} after ${seconds} s (${rates} MB/s)`);
    warmUps.set(system.directory, windows);
  }
  const reference = systems.find((system) => system.name === 'kafka') ?? systems[0]!;
  const commonBytesPerSecond = rateOf(lastThird(warmUps.get(reference.directory)!)) / 2;

  const sides = systems.map((system) => ({ system, runs: [] as Run[] }));
  for (let round = 0; round < pace.runCount; round++) {
    for (const { system, runs } of orderInRound(sides, round)) {
      process.stdout.write(`${name}, ${system.name}, run ${round + 1}: `);
      // With a sync for each write, Kafka may not reach that rate at all.
      const run = await measure(system, scenario, pace, system.name === 'kafkaSync' ? undefined : commonBytesPerSecond);
      console.log(formatRun(run));
      runs.push(run);
    }
  }
  const result: ScenarioResult = { name, commonMbPerSecond: commonBytesPerSecond / 1e6 };
  for (const { system, runs } of sides) result[system.name] = summarize(runs, isSteady(warmUps.get(system.directory)!));
  return result;
}
