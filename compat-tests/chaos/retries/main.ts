// `npm run chaos:retries`. docs/retries.md describes it.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Command } from 'commander';
import { bundleBroker } from '../../../scripts/cluster/bundle.js';
import { enterWorkDir } from '../../../scripts/cluster/work-dir.js';
import { numberFrom } from '../../../scripts/tools/arguments.js';
import { runRetryChaos } from './run.js';

const { seed, rounds } = new Command('npm run chaos:retries --')
  .description('Checks that under pause-key no record is lost and none overtakes an earlier one of its key.')
  .option('--seed <text>', 'repeats the choices of a run, though not its timing', randomUUID().slice(0, 8))
  .option('--rounds <n>', 'each has every fault once', numberFrom(1, 1000), 8)
  .parse()
  .opts<{ seed: string; rounds: number }>();

console.log(`Seed ${seed}`);
const cli = await bundleBroker(join(await enterWorkDir('chaos'), 'bundle'));
const { problems, recordCount, groups } = await runRetryChaos({ seed, rounds, cli, log: console.log });
console.table(groups);
console.log(
  problems.length === 0
    ? `All ${recordCount} records succeeded in both groups, each key in order.`
    : problems.slice(0, 50).join('\n'),
);
process.exit(problems.length === 0 ? 0 : 1);
