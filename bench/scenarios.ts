import { Compression } from '../wire/batch.js';

/** One shape of load. The closed loop's window is `connectionCount` times `requestsInFlight` requests per topic. */
export interface Scenario {
  /** What `--scenario` selects. */
  letter: string;
  title: string;
  topicCount: number;
  /** Per topic. */
  partitionCount: number;
  /** Per topic. A producer has one connection to each leader, so 150 connections to three are 50 producers. */
  connectionCount: number;
  /** Per connection. Idempotent clients allow at most five. */
  requestsInFlight: 1 | 2 | 3 | 4 | 5;
  /** Each for another partition: a connection takes its leader's partitions in turn. */
  batchesPerRequest: number;
  recordsPerBatch: number;
  keyBytes: number;
  valueBytes: number;
  content: 'random' | 'json';
  /** A connection's requests take these in turn. */
  compressions: readonly Compression[];
  /** How many consumers each read and verify everything. */
  readerCount: number;
  /** If set, the figures are those of one more reader, which reads this from disk. */
  backlog?: Backlog;
  topicSettings?: Record<string, string>;
  /** Kafka uses CPU merely to hold these topics, so the clusters have them one after the other. */
  isExclusive?: boolean;
  /** Lengthens trials, for a load that takes seconds to go once round Quorate's memory. */
  trialFactor?: number;
}

export interface Backlog {
  bytes: number;
  /** What the producers go on writing meanwhile. */
  producedBytesPerSecond: number;
}

const LARGE_BATCHES = {
  topicCount: 1,
  partitionCount: 16,
  connectionCount: 12,
  requestsInFlight: 2,
  batchesPerRequest: 1,
  recordsPerBatch: 500,
  keyBytes: 0,
  valueBytes: 1000,
  content: 'random',
  compressions: [Compression.None],
  readerCount: 1,
} as const;

// Keys scatter a producer's records over all partitions, so a request holds a few records for each of many.
const KEYED = {
  ...LARGE_BATCHES,
  partitionCount: 128,
  connectionCount: 150,
  requestsInFlight: 1,
  batchesPerRequest: 16,
  recordsPerBatch: 2,
  keyBytes: 16,
  valueBytes: 984,
} as const;

export const SCENARIOS: readonly Scenario[] = [
  { ...LARGE_BATCHES, letter: 'a', title: 'large batches' },
  { ...KEYED, letter: 'b', title: 'keyed, 50 producers' },
  {
    ...LARGE_BATCHES,
    letter: 'c',
    title: 'unbatched, 500 connections',
    connectionCount: 500,
    requestsInFlight: 1,
    recordsPerBatch: 1,
    valueBytes: 100,
  },
  { ...LARGE_BATCHES, letter: 'd', title: 'one hot partition', partitionCount: 1, connectionCount: 8 },
  {
    ...LARGE_BATCHES,
    letter: 'e',
    title: 'lz4 and zstd JSON',
    content: 'json',
    recordsPerBatch: 250,
    compressions: [Compression.Lz4, Compression.Zstd],
  },
  { ...LARGE_BATCHES, letter: 'f', title: 'four readers', readerCount: 4 },
  {
    ...LARGE_BATCHES,
    letter: 'g',
    title: 'draining a backlog',
    backlog: { bytes: 1.2e9, producedBytesPerSecond: 50e6 },
  },
  {
    ...KEYED,
    letter: 'h',
    isExclusive: true,
    trialFactor: 4,
    title: '10,000 partitions',
    topicCount: 10,
    partitionCount: 1000,
    connectionCount: 15,
    // Kafka maps two sparse indexes of 10 MiB for each replica, and Linux fills a whole read-ahead window of each at
    // its first entry: 30 GB of page cache at 512 KiB. These hold the entries for 5 MB, ten times what a partition gets.
    topicSettings: { 'segment.index.bytes': '16384' },
  },
];

export function scenarioOf(letter: string): Scenario {
  return SCENARIOS.find((scenario) => scenario.letter === letter)!;
}

export function scenarioName(scenario: Scenario): string {
  return `(${scenario.letter}) ${scenario.title}`;
}

export function trialMsOf({ trialFactor = 1 }: Scenario, { runMs }: { runMs: number }): number {
  return trialFactor * runMs;
}
