// `npm run chaos`. docs/faults.md says how to read its output.
import { randomInt } from 'node:crypto';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Command } from 'commander';
import { TOOLS_DIR } from '../../scripts/tools/folder.js';
import type { Violation } from './checkers/records.js';
import { FAULTS } from './faults/index.js';
import { listOf, numberFrom } from '../../scripts/tools/arguments.js';
import { bundleBroker } from '../../scripts/cluster/bundle.js';
import { Dice } from './rig/dice.js';
import { enterWorkDir } from '../../scripts/cluster/work-dir.js';
import { settle } from './settle.js';
import { type Fault, Stage } from './stage.js';
import { checkObservations, finish, summarize } from './verdict.js';

const SHOWN_PER_KIND = 5;

const names = FAULTS.map(({ name }) => name);
const flags = new Command('npm run chaos --')
  .description('Runs real clients against a real cluster through one fault after another. See docs/faults.md.')
  .option('--minutes <n>', 'go on for this long, in place of running each fault once', numberFrom(0.1, 120))
  .option('--seed <n>', 'repeat the choices of an earlier run', numberFrom(0, 2 ** 48))
  .option('--fault <list>', `some of ${names.join(', ')}`, listOf(names))
  .parse()
  .opts<{ minutes?: number; seed?: number; fault?: string[] }>();
const { minutes, seed = randomInt(1e9) } = flags;
const faults = FAULTS.filter(({ name }) => flags.fault?.includes(name) ?? true);

/** Every fault comes up once before any comes again. */
function* schedule(): Generator<Fault> {
  const endMs = performance.now() + (minutes ?? Infinity) * 60_000;
  const dice = new Dice(`${seed}/order`);
  do {
    for (const fault of dice.shuffle(faults)) if (performance.now() < endMs) yield fault;
  } while (minutes !== undefined && performance.now() < endMs);
}

const workDir = await enterWorkDir('chaos');
const logFile = join(TOOLS_DIR, `chaos-${seed}.log`);
const seconds = (durationMs: number) => (durationMs / 1000).toFixed(1);
const log = (source: string, line: string) =>
  appendFileSync(logFile, `${(performance.now() / 1000).toFixed(3)} ${source} ${line}\n`);
writeFileSync(logFile, '');
console.log(`seed ${seed}, log in ${logFile}`);

const stage = await Stage.prepare({ cli: await bundleBroker(join(workDir, 'bundle')), log });
const steps: { name: string; startMs: number }[] = [];
let violations: Violation[] = [];
const begin = (name: string) => {
  log('chaos', name);
  steps.push({ name, startMs: performance.now() });
  return performance.now();
};
try {
  begin('the start');
  await stage.start();
  await settle(stage);
  for (const fault of schedule()) {
    const startMs = begin(fault.name);
    process.stdout.write(`${seconds(startMs).padStart(7)} s  ${fault.name.padEnd(34)}`);
    stage.dice = new Dice(`${seed}/${steps.length}`);
    const story = await fault.run(stage);
    const healedMs = performance.now();
    log('chaos', 'healed');
    await settle(stage);
    console.log(`${story}; recovered in ${seconds(performance.now() - healedMs)} s`);
    if (stage.history.violations.length > 0) break;
  }
  begin('the end');
  violations = await finish(stage);
} catch (error) {
  stage.history.violated('failed', inspect(error));
}

violations = [...checkObservations(stage), ...violations];
console.log(`\n${summarize(stage).join('\n')}\n`);
for (const kind of new Set(violations.map((violation) => violation.kind))) {
  const found = violations.filter((violation) => violation.kind === kind);
  console.log(`${kind}: ${found.length}`);
  for (const { detail, atMs } of found.slice(0, SHOWN_PER_KIND)) {
    const step = steps.findLast(({ startMs }) => startMs <= (atMs ?? -1));
    console.log(`  ${step === undefined ? '' : `at ${seconds(atMs!)} s, in ${step.name}: `}${detail}`);
  }
}
console.log(violations.length === 0 ? `no violation in ${steps.length - 2} faults` : `FAILED with seed ${seed}`);
process.exit(violations.length === 0 ? 0 : 1);
