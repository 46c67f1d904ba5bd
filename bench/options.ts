import { Command } from 'commander';
import { listOf, numberFrom } from '../scripts/tools/arguments.js';
import { FLOOD_NAMES, type FloodName } from './neighbours/floods.js';
import { type Scenario, SCENARIOS } from './scenarios.js';

export const SYSTEM_NAMES = ['quorate', 'kafka', 'kafkaSync'] as const;
export type SystemName = (typeof SYSTEM_NAMES)[number];

/** Each but the first is a file in `parts/`. */
const PART_NAMES = [
  'scenarios',
  'clients',
  'timings',
  'features',
  'scaling',
  'single',
  'slow-sync',
  'tls',
  'http',
  'quotas',
  'retries',
  'neighbours',
  'tenants',
  'scrape',
  'tiers',
  'payloads',
  'threshold',
  'mirror',
  'soak',
] as const;
export type PartName = (typeof PART_NAMES)[number];

const QUOTA_MODES = ['off', 'on'] as const;
type QuotaMode = (typeof QUOTA_MODES)[number];

export interface Pace {
  runCount: number;
  /** Of the step in which Quorate and Kafka are offered the same rate. */
  commonRunCount: number;
  runMs: number;
  /** Load that comes before each run, and is not measured. */
  leadInMs: number;
  /** And for each new partition. Kafka makes a partition's indexes only at its first few batches. */
  leadInBatches: number;
  warmWindowMs: number;
  /** By the clock, so with the pauses between windows. */
  warmMsMax: number;
  /** For a JVM's first load, in which it has all of its code to compile. */
  primeMsMax: number;
  /** The shares of its own peak that a system is offered, until it sustains one. */
  offeredShares: readonly number[];
}

const FULL: Pace = {
  runCount: 3,
  commonRunCount: 3,
  runMs: 3000,
  leadInMs: 500,
  leadInBatches: 8,
  warmWindowMs: 1200,
  warmMsMax: 35_000,
  primeMsMax: 100_000,
  offeredShares: [0.95, 0.88, 0.8, 0.72, 0.64, 0.56, 0.48, 0.4, 0.32, 0.24, 0.16],
};
const QUICK: Pace = {
  runCount: 1,
  commonRunCount: 0,
  runMs: 1000,
  leadInMs: 200,
  leadInBatches: 4,
  warmWindowMs: 400,
  warmMsMax: 4500,
  primeMsMax: 40_000,
  offeredShares: [0.9, 0.72, 0.56, 0.36, 0.16],
};

export interface Options {
  isQuick: boolean;
  pace: Pace;
  parts: readonly PartName[];
  scenarios: readonly Scenario[];
  systems: readonly SystemName[];
  /** These two are for the part `neighbours`. */
  floods: readonly FloodName[];
  quotaModes: readonly QuotaMode[];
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
  flood?: FloodName[];
  quotas?: QuotaMode[];
  seconds?: number;
  set?: string[];
  profile?: string;
}

/** Exits with a message if the arguments are wrong. */
export function parseOptions(args: readonly string[]): Options {
  const letters = SCENARIOS.map(({ letter }) => letter);
  const flags = new Command('npm run bench --')
    .description('Compares Quorate with Apache Kafka under the same load. See docs/benchmark.md.')
    .option('--quick', 'one short run each, in place of the median of three')
    .option('--json <file>', 'also write the results to a file')
    .option('--chart <file>', 'also draw the scenarios as SVG')
    .option('--part <list>', `some of ${PART_NAMES.join(',')} (default: scenarios)`, listOf(PART_NAMES))
    .option('--scenario <list>', `some of ${letters.join(',')}`, listOf(letters))
    .option('--system <list>', `some of ${SYSTEM_NAMES.join(',')}`, listOf(SYSTEM_NAMES))
    .option('--flood <list>', `for neighbours, some of ${FLOOD_NAMES.join(',')}`, listOf(FLOOD_NAMES))
    .option('--quotas <list>', 'for neighbours, off, on or both', listOf(QUOTA_MODES))
    .option('--seconds <n>', 'the length of a measured trial', numberFrom(1, 3600))
    .option('--set <key=value>', 'a setting for Quorate (repeatable)', append)
    .option('--profile <dir>', 'write a CPU profile of each Quorate node')
    .parse(args, { from: 'user' })
    .opts<Flags>();
  const systems = SYSTEM_NAMES.filter((name) => flags.system?.includes(name) ?? true);
  const pace = flags.quick ? QUICK : FULL;
  return {
    isQuick: flags.quick ?? false,
    parts: PART_NAMES.filter((name) => (flags.part ?? ['scenarios']).includes(name)),
    pace: flags.seconds === undefined ? pace : { ...pace, runMs: flags.seconds * 1000 },
    scenarios: SCENARIOS.filter(({ letter }) => flags.scenario?.includes(letter) ?? true),
    systems,
    floods: FLOOD_NAMES.filter((name) => flags.flood?.includes(name) ?? true),
    quotaModes: QUOTA_MODES.filter((mode) => flags.quotas?.includes(mode) ?? true),
    settings: flags.set ?? [],
    jsonFile: flags.json,
    chartFile: flags.chart,
    profileDir: flags.profile,
  };
}

function append(item: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), item];
}
