// `npm run simulate`.
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { type Failure, runBatch, type Tally } from './batch.js';
import { bundleSimulation } from './bundle.js';
import { PLANTED_BUGS } from './planted-bugs.js';

const SEED_MAX = 2 ** 31 - 1;

interface Options {
  seeds?: number;
  from?: number;
  minutes?: number;
  jobs: number;
  seed?: number;
  trace?: true;
  plant?: keyof typeof PLANTED_BUGS;
}

function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

function printFailure({ seed, rule, detail, atMs }: Failure): void {
  console.log(`seed ${seed} breaks "${rule}" at ${atMs.toFixed(1)} ms: ${detail}`);
}

function printTally({ seedCount, eventCount, simulatedMs, cpuMs, reached }: Tally): void {
  console.log('\n   seeds  reached');
  for (const [state, count] of Object.entries(reached).sort(([, a], [, b]) => b - a))
    console.log(`${String(count).padStart(8)}  ${state}`);
  const each = (total: number): string => (total / seedCount).toFixed(1);
  console.log(
    `\n${seedCount} seeds. Each took ${each(cpuMs)} ms of CPU for ${each(eventCount)} events ` +
      `and ${each(simulatedMs)} simulated ms.`,
  );
}

const program = new Command('npm run simulate --')
  .description('Runs the broker under simulated faults, and checks the contract.')
  .option(
    '--seeds <count>',
    'how many seeds to run (default: 1000, or no limit with --minutes)',
    wholeNumber(1, SEED_MAX),
  )
  .option('--from <seed>', 'the first seed (default: random)', wholeNumber(0, SEED_MAX))
  .option('--minutes <count>', 'stop after this long', wholeNumber(1, 100_000))
  .option('--jobs <count>', 'processes to run at once', wholeNumber(1, 256), 1)
  .addOption(
    new Option('--seed <seed>', 'run this seed alone').argParser(wholeNumber(0, SEED_MAX)).conflicts(['seeds', 'from']),
  )
  .option('--trace', 'print every step of the seed')
  .addOption(new Option('--plant <bug>', 'break the broker on purpose').choices(Object.keys(PLANTED_BUGS)))
  .parse();
const options = program.opts<Options>();
if (options.trace && options.seed === undefined) program.error('error: --trace needs --seed');

const from = options.seed ?? options.from ?? randomInt(SEED_MAX / 2 + 0.5);
const seedCount = options.seed === undefined ? (options.seeds ?? (options.minutes ? Infinity : 1000)) : 1;
const bundle = await bundleSimulation(options.plant && PLANTED_BUGS[options.plant].substitutions);
process.once('exit', () => bundle.remove());
process.once('SIGINT', () => process.exit(130));
console.log(`Starting from seed ${from}.`);
const result = await runBatch(bundle, {
  from,
  seedCount,
  jobCount: Math.min(options.jobs, seedCount),
  durationMs: (options.minutes ?? Infinity) * 60_000,
  onFailure: printFailure,
  onTrace: options.trace && ((lines) => console.log(lines.join('\n'))),
});
if (options.seed === undefined) printTally(result);
const [first] = result.failures;
console.log(first ? `${result.failures.length} failed. To see why: --seed ${first.seed} --trace` : 'No violation.');
process.exitCode = first ? 1 : 0;
