// `npm run bench:failover`. docs/faults.md describes the method.
import { join } from 'node:path';
import { Command } from 'commander';
import { listOf, numberFrom } from '../../scripts/tools/arguments.js';
import { bundleBroker } from '../../scripts/cluster/bundle.js';
import { enterWorkDir } from '../../scripts/cluster/work-dir.js';
import { runBusy } from './busy.js';
import { type Case, CASES } from './cases.js';
import { startSystem, type System, SYSTEM_NAMES, type SystemName } from './systems.js';
import { type Result, runTrial } from './trial.js';

const caseNames = [...new Set(CASES.map(({ name }) => name))];
const flags = new Command('npm run bench:failover --')
  .description("Times the longest gap in a client's acknowledgements, beside Apache Kafka. See docs/faults.md.")
  .option('--system <list>', `some of ${SYSTEM_NAMES.join(',')}`, listOf(SYSTEM_NAMES))
  .option('--case <list>', `some of ${caseNames.join(',')}`, listOf(caseNames))
  .option('--partitions <n>', 'for the wide case', numberFrom(3, 100_000), 10_000)
  .option('--busy <minutes>', 'instead, count elections under load at full CPU', numberFrom(0.05, 120))
  .option('--verbose', "print the client's log")
  .parse()
  .opts<{ system?: SystemName[]; case?: string[]; partitions: number; busy?: number; verbose?: true }>();

const cli = await bundleBroker(join(await enterWorkDir('failover'), 'bundle'));
if (flags.busy !== undefined) process.exit((await runBusy(flags.busy, cli)) ? 0 : 1);

const systemNames = SYSTEM_NAMES.filter((name) => flags.system?.includes(name) ?? true);
const cases = CASES.filter(({ name }) => flags.case?.includes(name) ?? true);
const titleOf = ({ title, isWide }: Case) => (isWide ? title.replace('many', String(flags.partitions)) : title);
const formatGap = (result: Result | undefined) =>
  result === undefined ? 'failed' : `${result.isOpen ? 'over ' : ''}${result.longestGapMs.toFixed(0)}`;

/** Cases share a cluster where they can. One that fails leaves its cluster in doubt, so the next gets a new one. */
async function measure(name: SystemName): Promise<Map<Case, Result>> {
  const results = new Map<Case, Result>();
  const log = (line: string) => flags.verbose && console.error(line);
  let system: System | undefined;
  for (const [at, trial] of cases.entries()) {
    process.stdout.write(`${name}, ${titleOf(trial)}: `);
    try {
      system ??= await startSystem(name, trial.isProxied ?? false, cli);
      const result = await runTrial(system, trial, { widePartitionCount: flags.partitions, log });
      const errors = Object.entries(result.errors).map(([error, count]) => `, ${count} records failed with ${error}`);
      console.log(`${formatGap(result)} ms (${result.calmGapMs.toFixed(0)} ms before the fault)${errors.join('')}`);
      results.set(trial, result);
    } catch (error) {
      console.log(error);
    }
    const next = cases[at + 1];
    if (results.has(trial) && !trial.isWide && next !== undefined && next.isProxied === trial.isProxied) continue;
    await system?.stop();
    system = undefined;
  }
  return results;
}

const bySystem = new Map<SystemName, Map<Case, Result>>();
for (const name of systemNames) bySystem.set(name, await measure(name));

const isMet = (trial: Case) => {
  const result = bySystem.get('quorate')?.get(trial);
  return result !== undefined && result.longestGapMs <= trial.targetMs && Object.keys(result.errors).length === 0;
};
const isJudged = bySystem.has('quorate');
const rows = [
  ['longest gap, ms', ...systemNames, 'target', ''],
  ...cases.map((trial) => [
    titleOf(trial),
    ...systemNames.map((name) => formatGap(bySystem.get(name)!.get(trial))),
    String(trial.targetMs),
    !isJudged ? '' : isMet(trial) ? 'met' : 'MISSED',
  ]),
];
console.log();
for (const row of rows) console.log(row.map((cell, at) => (at === 0 ? cell.padEnd(38) : cell.padStart(12))).join(''));
const isComplete = [...bySystem.values()].every((results) => results.size === cases.length);
process.exit(isComplete && (!isJudged || cases.every(isMet)) ? 0 : 1);
