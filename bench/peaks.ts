import type { Pace } from './options.js';
import type { Row } from './part.js';
import { median } from './report.js';
import { orderInRound, rateOf } from './rules.js';
import { type Scenario, trialMsOf } from './scenarios.js';
import { Stage, type Trial } from './stage.js';
import type { System } from './systems.js';
import { deleteKeptTopics } from './topics.js';
import { warmUp } from './warm-up.js';

/** Warms the systems up, then saturates them in turns. */
export async function peakTrials(
  name: string,
  systems: readonly System[],
  scenario: Scenario,
  pace: Pace,
): Promise<{ system: System; trials: Trial[] }[]> {
  for (const [index, system] of systems.entries()) {
    if (systems.findIndex(({ directory }) => directory === system.directory) === index)
      await warmUp(system, scenario, pace);
  }
  const sides = systems.map((system) => ({ system, trials: [] as Trial[] }));
  for (let round = 0; round < pace.runCount; round++) {
    for (const { system, trials } of orderInRound(sides, round)) {
      const offer = { bytesPerSecond: Infinity, durationMs: trialMsOf(scenario, pace) };
      const trial = await Stage.run(system, scenario, pace, (stage) => stage.trial(offer));
      if (trial.laggard === undefined) trials.push(trial);
      else console.log(`${name}, ${system.name}: a run does not count: ${trial.laggard}`);
    }
  }
  await deleteKeptTopics();
  return sides;
}

/** Each system's median rate and cost. */
export async function comparePeaks(...given: Parameters<typeof peakTrials>): Promise<Row[]> {
  const [name] = given;
  const sides = await peakTrials(...given);
  const row = (unit: string, figure: (trial: Trial) => number): Row => ({
    name,
    unit,
    ...Object.fromEntries(
      sides.map(({ system, trials }) => [system.name, trials.length === 0 ? null : median(trials.map(figure))]),
    ),
  });
  return [
    row('peak MB/s', (trial) => rateOf([trial]) / 1e6),
    row('broker CPU s/GB', ({ cpuSeconds, payloadBytes }) => (1e9 * cpuSeconds) / payloadBytes),
  ];
}
