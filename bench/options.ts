import { Command } from 'commander';
import { listOf, numberFrom } from '../scripts/tools/arguments.js';
import { type Scenario, SCENARIOS } from './scenarios.js';

export const SYSTEM_NAMES = ['quorate', 'kafka', 'kafkaSync'] as const;
export type SystemName = (typeof SYSTEM_NAMES)[number];

/** Each but the first is a file in `parts/`. */
const PART_NAMES = ['scenarios', 'clients', 'timings', 'scaling', 'single', 'slow-sync', 'soak'] as const;
export type PartName = (typeof PART_NAMES)[number];

export interface Pace {
  runCount: number;
  runMs: number;
  /** Load that comes before each run on its new topic, and is not measured. */
  leadInMs: number;
  warmWindowMs: number;
  warmMsMax: number;
}

const FULL: Pace = { runCount: 3, runMs: 3000, leadInMs: 500, warmWindowMs: 1500, warmMsMax: 75_000 };
const QUICK: Pace = { runCount: 1, runMs: 1500, leadInMs: 300, warmWindowMs: 750, warmMsMax: 15_000 };
// For tuning, where no JVM has to be waited for.
const QUICK_ALONE: Pace = { ...QUICK, runMs: 2000, warmWindowMs: 500, warmMsMax: 3000 };

export interface Options {
  isQuick: boolean;
  pace: Pace;
  parts: readonly PartName[];
  scenarios: readonly Scenario[];
  systems: readonly SystemName[];
  /** Quorate's, as KEY=VALUE. */
  settings: string[];
  jsonFile: string | undefined;
  chartFile: string | undefined;
  profileDir: string | undefined;
}

interface Flags {
  quick?: true;
  json?: string;
  chart?: string;
  part?: PartName[];
  scenario?: string[];
  system?: SystemName[];
  seconds?: number;
  set?: string[];
  profile?: string;
}

/** Exits with a message if the arguments are wrong. */
export function parseOptions(args: readonly string[]): Options {
  const letters = SCENARIOS.map(({ letter }) => letter);
  const flags = new Command('npm run bench --')
    .description('Compares Quorate with Apache Kafka under the same load. See docs/performance.md.')
    .option('--quick', 'one short run each, in place of the median of three')
    .option('--json <file>', 'also write the results to a file')
    .option('--chart <file>', 'also draw the scenarios as SVG')
    .option('--part <list>', `some of ${PART_NAMES.join(',')} (default: scenarios)`, listOf(PART_NAMES))
    .option('--scenario <list>', `some of ${letters.join(',')}`, listOf(letters))
    .option('--system <list>', `some of ${SYSTEM_NAMES.join(',')}`, listOf(SYSTEM_NAMES))
    .option('--seconds <n>', 'the length of a measured trial', numberFrom(1, 3600))
    .option('--set <key=value>', 'a setting for Quorate (repeatable)', append)
    .option('--profile <dir>', 'write a CPU profile of each Quorate node')
    .parse(args, { from: 'user' })
    .opts<Flags>();
  const systems = SYSTEM_NAMES.filter((name) => flags.system?.includes(name) ?? true);
  const quick = systems.every((name) => name === 'quorate') ? QUICK_ALONE : QUICK;
  const pace = flags.quick ? quick : FULL;
  return {
    isQuick: flags.quick ?? false,
    parts: PART_NAMES.filter((name) => (flags.part ?? ['scenarios']).includes(name)),
    pace: flags.seconds === undefined ? pace : { ...pace, runMs: flags.seconds * 1000 },
    scenarios: SCENARIOS.filter(({ letter }) => flags.scenario?.includes(letter) ?? true),
    systems,
    settings: flags.set ?? [],
    jsonFile: flags.json,
    chartFile: flags.chart,
    profileDir: flags.profile,
  };
}

function append(item: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), item];
}
