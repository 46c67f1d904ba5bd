import { type Command, Option } from 'commander';
import { byteRate, duration, integer, LONG_MAX, size, withoutPerSecond } from '../config/quantities.js';
import type { ValueType } from '../config/values.js';
import { parsed } from './arguments.js';
import { planCapacity, type Workload } from './capacity.js';
import { counted, rateText, sizeText, timeText } from './format.js';
import { fields } from './output.js';
import { examples, local, type Report } from './remote.js';

const SCALES: Readonly<Record<string, number>> = { '': 1, k: 1e3, m: 1e6, million: 1e6 };

const RECORD_RATE = decimal(
  'records a second, such as 2500, 50k or 1M',
  (text) => {
    const [, digits, scale = ''] =
      /^(\d[\d_]*(?:\.\d+)?(?:e\d{1,2})?|\d{1,3}(?:,\d{3}){2,})\s?(k|m|million)?$/i.exec(withoutPerSecond(text)) ?? [];
    // "1.000" is a thousand to half the world, as "1,000" is one to the other half.
    if (digits === undefined || (scale === '' && /^[1-9]\d{0,2}\.\d{3}$/.test(digits))) return NaN;
    return Number(digits.replaceAll(/[_,]/g, '')) * SCALES[scale.toLowerCase()]!;
  },
  Number.MIN_VALUE,
  1e12,
);
const FACTOR = decimal(
  'a factor of at least 1, such as 3x',
  (text) => Number(/^(\d+(?:\.\d+)?)\s?[x×]?$/i.exec(text)?.[1]),
  1,
  1e6,
);
// A bare 0.5 may be meant as half, so a fraction needs its sign.
const PERCENT = decimal(
  'a percentage, such as 50%',
  (text) => Number(/^(\d+(?=$)|\d+(?:\.\d+)?(?=\s?%$))/.exec(text)?.[1]),
  0,
  10_000,
);
const RATE = byteRate(1, LONG_MAX);
const TIME = duration(1, LONG_MAX);
const SIZE = size(1, LONG_MAX);

/** Those with neither a default nor `optional` must be given. */
const FLAGS: readonly (readonly [usage: string, help: string, type: ValueType<number>, fallback?: string])[] = [
  ['--rate <records>', 'records a second at ordinary times', RECORD_RATE],
  ['--record-size <size>', 'average size of a record, as compressed', SIZE],
  ['--peak <factor>', 'how many times that rate a peak brings', FACTOR, '1x'],
  ['--peak-duration <time>', 'how long a peak lasts', TIME, '15m'],
  ['--retention <time>', "how long records stay on brokers' disks", TIME, '24h'],
  ['--replicas <count>', 'copies of each record', integer(1, 255), '3'],
  ['--catch-up <time>', "how soon a peak's backlog must be gone", TIME, '1h'],
  ['--drain-rate <rate>', 'in place of --catch-up: how fast consumers can read', RATE, 'optional'],
  ['--partition-rate <rate>', 'what one partition and its consumer sustain; measure it', RATE, '10MB/s'],
  ['--broker-rate <rate>', 'what one broker can write, replicas included; measure it', RATE, '200MB/s'],
  ['--broker-disk <size>', 'usable disk of one broker', SIZE, '8TB'],
  ['--headroom <percent>', 'spare capacity', PERCENT, '50%'],
];

/** Their defaults are round numbers, which say nothing of anyone's hardware. */
const UNMEASURED = ['--partition-rate', '--broker-rate', '--broker-disk'];

type Flag = 'rate' | 'recordSize' | 'peak' | 'peakDuration' | 'retention' | 'replicas' | 'catchUp';
type PlanOptions = Record<Flag | 'partitionRate' | 'brokerRate' | 'brokerDisk' | 'headroom', number> & {
  drainRate?: number;
};

export function addPlanCommand(program: Command): void {
  const command = program.command('plan').description('work out disk, backlog, partitions and brokers for a load');
  for (const [usage, help, type, fallback] of FLAGS) {
    const option = new Option(usage, help);
    const parse = parsed(type, option.long!);
    if (fallback === undefined) option.makeOptionMandatory();
    else if (fallback === 'optional') option.conflicts('catchUp');
    else option.default(parse(fallback), fallback);
    command.addOption(option.argParser(parse));
  }
  const example = 'quorate plan --rate 1M --record-size 1KB --peak 3x --partition-rate 40MB/s';
  local(
    command.addHelpText(
      'after',
      `\nKB, MB, GB and TB are powers of 1000; KiB and so on, of 1024.\n${examples(example)}`,
    ),
    (_: [], options: PlanOptions) =>
      reportOn(
        UNMEASURED.filter((flag) => isDefault(command, flag)),
        {
          recordsPerSecond: options.rate,
          recordBytes: options.recordSize,
          peakFactor: options.peak,
          peakSeconds: options.peakDuration / 1000,
          retentionSeconds: options.retention / 1000,
          replicas: options.replicas,
          catchUp:
            options.drainRate === undefined
              ? { seconds: options.catchUp / 1000 }
              : { bytesPerSecond: options.drainRate },
          partitionBytesPerSecond: options.partitionRate,
          brokerBytesPerSecond: options.brokerRate,
          brokerDiskBytes: options.brokerDisk,
          headroomPercent: options.headroom,
        },
      ),
  );
}

function isDefault(command: Command, flag: string): boolean {
  return command.getOptionValueSource(command.options.find(({ long }) => long === flag)!.attributeName()) === 'default';
}

function reportOn(assumed: readonly string[], load: Workload): Report {
  const plan = planCapacity(load);
  const { catchUpSeconds } = plan;
  const headroom = `${load.headroomPercent}% headroom`;
  const replicas = counted(load.replicas, 'replica');
  // The oldest waiting record has waited for as long as the backlog would take at the ordinary rate.
  const outlivesRetention = plan.backlogBytes / plan.bytesPerSecond > load.retentionSeconds;
  const lines = fields({
    writes: `${rateText(plan.bytesPerSecond)}, and ${rateText(plan.peakBytesPerSecond)} at the peak`,
    'a day': `${sizeText(plan.bytesPerDay)}, and ${sizeText(plan.replicatedBytesPerDay)} with ${replicas}`,
    disk: `${sizeText(plan.diskBytes)} for ${timeText(load.retentionSeconds)}, and ${sizeText(plan.diskBytesWithHeadroom)} with a peak and ${headroom}`,
    backlog: `${sizeText(plan.backlogBytes)} after a ${load.peakFactor}x peak of ${timeText(load.peakSeconds)}`,
    'catch-up': `${catchUpSeconds === null ? 'never' : timeText(catchUpSeconds)} at ${rateText(plan.drainBytesPerSecond)}`,
    partitions: `${plan.partitions} at ${rateText(load.partitionBytesPerSecond)} each, and ${plan.partitionsWithHeadroom} with ${headroom}`,
    brokers: `${plan.brokers} (${plan.brokersForThroughput} for writes at ${rateText(load.brokerBytesPerSecond)} each, ${plan.brokersForDisk} for disk at ${sizeText(load.brokerDiskBytes)} each)`,
    ...(assumed.length > 0 && { assumed: `${assumed.join(', ')}: placeholders, not measurements; give your own` }),
    ...(outlivesRetention && { warning: 'the backlog is more than retention keeps at the ordinary rate' }),
  });
  return { json: { ...plan, workload: load, assumed }, lines };
}

function decimal(allowed: string, read: (text: string) => number, min: number, max: number): ValueType<number> {
  const parse = (text: string): number | undefined => [read(text)].find((value) => value >= min && value <= max);
  return { configType: 'double', allowed, parse, format: String };
}
