// `npm run bench`. docs/benchmark.md describes the method.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleBroker } from '../scripts/cluster/bundle.js';
import { enterWorkDir } from '../scripts/cluster/work-dir.js';
import { drawChart } from './chart.js';
import { compare } from './compare.js';
import { Fleet } from './fleet.js';
import { meansAgainst } from './means.js';
import { parseOptions } from './options.js';
import type { Part, PartContext, Row } from './part.js';
import {
  describeEnvironment,
  describeError,
  formatMeans,
  formatRows,
  formatTable,
  type ScenarioResult,
} from './report.js';

const options = parseOptions(process.argv.slice(2));
const workDir = await enterWorkDir('bench');
const environment = await describeEnvironment(options, workDir);
console.log(`${environment.join('\n')}\n`);
const own = { options, workDir, cli: await bundleBroker(join(workDir, 'bundle')) };
const fleet = new Fleet(own);
const context: PartContext = { ...own, systems: () => fleet.all(), fail };
const failures: Record<string, string> = {};
const scenarios: ScenarioResult[] = [];
const parts: Record<string, Row[]> = {};
const means = () => [...meansAgainst('kafka', scenarios), ...meansAgainst('kafkaSync', scenarios)];

function save(): void {
  const json = JSON.stringify({ environment, scenarios, means: means(), parts, failures }, null, 2);
  if (options.jsonFile !== undefined) writeFileSync(options.jsonFile, `${json}\n`);
  if (options.chartFile !== undefined) writeFileSync(options.chartFile, drawChart(scenarios));
}

async function fail(what: string, error: unknown): Promise<void> {
  failures[what] = describeError(error);
  console.log(`${what} failed: ${failures[what]}`);
  process.exitCode = 1;
  save();
  await fleet.discardAll();
}

async function runScenarios(): Promise<void> {
  for (const [index, scenario] of options.scenarios.entries()) {
    await fleet.clear();
    await compare(fleet, scenario, options, (result) => {
      scenarios[index] = result;
      save();
    });
    if (options.systems.some((name) => !scenarios[index]![name])) process.exitCode = 1;
  }
}

async function runPart(name: string): Promise<void> {
  await fleet.clear();
  const { run } = (await import(`./parts/${name}.js`)) as { run: Part };
  const record = (rows: Row[]) => {
    parts[name] = rows;
    if (rows.some((row) => Object.values(row).includes(null))) process.exitCode = 1;
    save();
  };
  try {
    record(await run(context, record));
  } catch (error) {
    await fail(name, error);
  }
}

try {
  for (const name of options.parts) await (name === 'scenarios' ? runScenarios() : runPart(name));
} finally {
  for (const result of scenarios) console.log(`\n${formatTable(result)}`);
  if (means().length > 0) console.log(`\n${formatMeans(means())}`);
  for (const [name, rows] of Object.entries(parts)) console.log(`\n${formatRows(name, rows)}`);
  for (const [what, reason] of Object.entries(failures)) console.log(`\n${what} failed: ${reason}`);
  await fleet.discardAll();
}
// A part that failed may have left servers of its own, which would keep this process alive.
process.exit();
