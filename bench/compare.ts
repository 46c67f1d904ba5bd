import type { Fleet } from './fleet.js';
import type { Options, SystemName } from './options.js';
import { describeError, formatNumber, formatRun, median, type ScenarioResult, summarize } from './report.js';
import { isSteady, orderInRound, rateOf } from './rules.js';
import { measure, measureAtRate, type Run } from './run.js';
import { type Scenario, scenarioName } from './scenarios.js';
import type { System } from './systems.js';
import { sum } from './usage.js';
import { warmUp } from './warm-up.js';

interface Side {
  name: SystemName;
  runs: Run[];
  commonP99sMs: number[];
  isWarm: boolean;
  failure?: string;
}

/** Warms the systems up, then runs them in turns. `onProgress` gets the result so far after every run. */
export async function compare(
  fleet: Fleet,
  scenario: Scenario,
  { systems, pace }: Options,
  onProgress: (result: ScenarioResult) => void,
): Promise<void> {
  const title = scenarioName(scenario);
  const sides = systems.map((name): Side => ({ name, runs: [], commonP99sMs: [], isWarm: true }));
  const steadyByDirectory = new Map<string, boolean>();
  let commonMbPerSecond: number | undefined;

  /** A side that fails takes no more turns. The other side of its cluster goes on with a new one, warmed anew. */
  async function takeTurn(side: Side, use?: (system: System) => Promise<void>): Promise<void> {
    if (side.failure !== undefined) return;
    try {
      const system = await fleet.get(side.name);
      if (!steadyByDirectory.has(system.directory)) {
        const windows = await warmUp(system, scenario, pace);
        const verdict = isSteady(windows) ? 'steady' : 'not steady';
        const seconds = sum(windows.map((window) => window.seconds)).toFixed(0);
        const rates = windows.map((window) => formatNumber(rateOf([window]) / 1e6)).join(' ');
        console.log(`${title}, ${side.name}, warm-up: ${verdict} after ${seconds} s (${rates} MB/s)`);
        steadyByDirectory.set(system.directory, isSteady(windows));
      }
      side.isWarm &&= steadyByDirectory.get(system.directory)!;
      await use?.(system);
    } catch (error) {
      side.failure = describeError(error);
      console.log(`${title}, ${side.name} failed: ${side.failure}`);
      await fleet.discard(side.name);
    }
    onProgress(resultOf(title, sides, commonMbPerSecond));
  }

  async function findPeaks(group: readonly Side[]): Promise<void> {
    for (const side of group) await takeTurn(side);
    for (let round = 0; round < pace.runCount; round++) {
      for (const side of orderInRound(group, round)) {
        await takeTurn(side, async (system) => {
          const run = await measure(system, scenario, pace);
          console.log(`${title}, ${side.name}, run ${round + 1}: ${formatRun(run)}`);
          side.runs.push(run);
        });
      }
    }
  }

  async function offerCommonRate(group: readonly Side[]): Promise<void> {
    const reference = summaryOf(sides.find(({ name }) => name === 'kafka') ?? sides[0]!);
    if (reference === null || pace.commonRunCount === 0) return;
    const mbPerSecond = (commonMbPerSecond = reference.peakMbPerSecond / 2);
    // With a sync for each write, Kafka may not reach that rate at all.
    const offered = group.filter(({ name }) => name !== 'kafkaSync');
    for (let round = 0; round < pace.commonRunCount; round++) {
      for (const side of orderInRound(offered, round)) {
        await takeTurn(side, async (system) => {
          const { p99Ms, laggard } = await measureAtRate(system, scenario, pace, mbPerSecond * 1e6);
          const outcome = laggard === undefined ? `${formatNumber(p99Ms)} ms p99` : `does not count: ${laggard}`;
          console.log(`${title}, ${side.name}, run ${round + 1} at ${formatNumber(mbPerSecond)} MB/s: ${outcome}`);
          if (laggard === undefined) side.commonP99sMs.push(p99Ms);
        });
      }
    }
  }

  // Kafka goes first, because its peak sets the common rate.
  const isOurs = ({ name }: Side) => name === 'quorate';
  const groups = scenario.isExclusive ? [sides.filter((side) => !isOurs(side)), sides.filter(isOurs)] : [sides];
  for (const group of groups) {
    await findPeaks(group);
    await offerCommonRate(group);
    // Stopping a cluster is far quicker than having it delete that many partitions.
    if (scenario.isExclusive) for (const { name } of group) await fleet.discard(name);
  }
}

/** A failure voids a side's earlier runs too: it may be a failed verification. */
function summaryOf({ runs, commonP99sMs, isWarm, failure }: Side) {
  const summary = failure === undefined ? summarize(runs, isWarm) : null;
  return summary && commonP99sMs.length > 0 ? { ...summary, commonP99Ms: median(commonP99sMs) } : summary;
}

function resultOf(name: string, sides: readonly Side[], commonMbPerSecond: number | undefined): ScenarioResult {
  const result: ScenarioResult = { name, ...(commonMbPerSecond !== undefined && { commonMbPerSecond }) };
  for (const side of sides) {
    if (side.failure !== undefined) result.failures = { ...result.failures, [side.name]: side.failure };
    if (side.failure !== undefined || side.runs.length > 0) result[side.name] = summaryOf(side);
  }
  return result;
}
