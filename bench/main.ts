// `npm run bench`. docs/benchmark.md describes the method.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleBroker } from '../scripts/cluster/bundle.js';
import { enterWorkDir } from '../scripts/cluster/work-dir.js';
import { drawChart } from './chart.js';
import { compare } from './compare.js';
import { meansAgainst } from './means.js';
import { parseOptions } from './options.js';
import type { Part, PartContext, Row } from './part.js';
import { describeEnvironment, formatMeans, formatRows, formatTable, type ScenarioResult } from './report.js';
import { startSystems, type System } from './systems.js';
import { deleteKeptTopics } from './topics.js';

const options = parseOptions(process.argv.slice(2));
const workDir = await enterWorkDir('bench');
const environment = await describeEnvironment(options, workDir);
console.log(`${environment.join('\n')}\n`);
const own = { options, workDir, cli: await bundleBroker(join(workDir, 'bundle')) };
let shared: Promise<System[]> | undefined;
const context: PartContext = { ...own, systems: () => (shared ??= startSystems(own)) };
const scenarios: ScenarioResult[] = [];
const parts: Record<string, Row[]> = {};
const means = () => [...meansAgainst('kafka', scenarios), ...meansAgainst('kafkaSync', scenarios)];

function save(): void {
  const json = JSON.stringify({ environment, scenarios, means: means(), parts }, null, 2);
  if (options.jsonFile !== undefined) writeFileSync(options.jsonFile, `${json}\n`);
  if (options.chartFile !== undefined) writeFileSync(options.chartFile, drawChart(scenarios));
}

async function runScenarios(): Promise<void> {
  const systems = await context.systems();
  for (const scenario of options.scenarios) {
    const result = await compare(systems, scenario, options.pace);
    if (systems.some(({ name }) => result[name] === null)) process.exitCode = 1;
    scenarios.push(result);
    save();
  }
}

async function runPart(name: string): Promise<void> {
  await deleteKeptTopics();
  const { run } = (await import(`./parts/${name}.js`)) as { run: Part };
  const rows = (parts[name] = await run(context));
  if (rows.some((row) => Object.values(row).includes(null))) process.exitCode = 1;
  save();
}

try {
  for (const name of options.parts) await (name === 'scenarios' ? runScenarios() : runPart(name));
} finally {
  for (const result of scenarios) console.log(`\n${formatTable(result)}`);
  if (means().length > 0) console.log(`\n${formatMeans(means())}`);
  for (const [name, rows] of Object.entries(parts)) console.log(`\n${formatRows(name, rows)}`);
  for (const system of (await shared) ?? []) await system.stop();
}
