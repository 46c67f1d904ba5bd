// The rates that clients measure under a quota, and how soon they follow a change. docs/quotas.md describes the method.
import { setTimeout as sleep } from 'node:timers/promises';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { setQuotas } from '../../compat-tests/support/quotas.js';
import { produce } from '../../compat-tests/support/requests.js';
import { batchOf, range } from '../../compat-tests/support/values.js';
import { type Cluster, startCluster } from '../../scripts/cluster/index.js';
import type { Part, Row } from '../part.js';
import { type Flood, floodWithKafkajs, floodWithLibrdkafka, VALUE } from '../quotas/floods.js';

const MB = 1e6;
const SMALL_BATCH_BYTES = 20_000;
const BACKLOG_BYTES = 75 * MB;
const LEAD_IN_MS = 3000;
const SAMPLE_MS = 100;
/** A change has been followed once every later window of this length is within the tolerance. */
const WINDOW_MS = 2000;
const CHANGE_MS = 6000;
const TOLERANCE = 0.1;
const DIRECTIONS = ['produce', 'fetch'] as const;

const SMALL = { batchBytes: SMALL_BATCH_BYTES, quota: 2 * MB, steadyMs: 8000, changes: [4 * MB, 1 * MB] };
const CASES = [
  { client: 'kafkajs', flood: floodWithKafkajs, partitionCount: 1, ...SMALL },
  { client: 'kafkajs', flood: floodWithKafkajs, partitionCount: 3, ...SMALL },
  { client: 'librdkafka', flood: floodWithLibrdkafka, partitionCount: 1, ...SMALL },
  { client: 'librdkafka', flood: floodWithLibrdkafka, partitionCount: 3, ...SMALL },
  // Its default batches, each of which is more than a node's share of a second. They are too coarse to time a change.
  {
    client: 'librdkafka, 1 MB batches',
    flood: floodWithLibrdkafka,
    partitionCount: 3,
    batchBytes: MB,
    quota: 2 * MB,
    steadyMs: 24_000,
    changes: [],
  },
];

type Sample = Flood['bytes'] & { readonly atMs: number };

export const run: Part = async ({ cli, options }, onProgress) => {
  if (!options.systems.includes('quorate')) return [];
  const cluster = await startCluster({ cli, settings: { 'group.initial.rebalance.delay.ms': 0 } });
  const probe = new Probe(cluster.addresses);
  const rows: Row[] = [];
  try {
    for (const partitionCount of [1, 3]) await fillBacklog(probe, partitionCount);
    for (const [index, each] of CASES.entries()) {
      await createSpread(probe, `sink-${index}`, each.partitionCount);
      rows.push(...(await measure(cluster, each, `sink-${index}`)));
      onProgress(rows);
    }
  } finally {
    probe.close();
    await cluster.stop();
  }
  return rows;
};

async function measure({ nodes, addresses }: Cluster, given: (typeof CASES)[number], sink: string): Promise<Row[]> {
  const { client, partitionCount, batchBytes, quota, steadyMs, changes } = given;
  const limit = (rate: number) => setQuotas(nodes[0]!, { 'produce.bytes': rate, 'fetch.bytes': rate });
  const rows: Row[] = [];
  const record = (what: string, unit: string, figure: (direction: keyof Flood['bytes']) => number | null): void => {
    for (const direction of DIRECTIONS)
      rows.push({
        name: `${client}, ${partitionCount} node(s), ${direction}, ${what}`,
        unit,
        quorate: figure(direction),
      });
  };
  await limit(quota);
  const flood = await given.flood({ addresses, sink, source: `backlog-${partitionCount}`, partitionCount, batchBytes });
  try {
    await sleep(LEAD_IN_MS);
    const steady = await watch(flood, steadyMs);
    record('rate', '% of quota', (direction) => (100 * rateOf(steady[0]!, steady.at(-1)!, direction)) / quota);
    for (const rate of changes) {
      const [samples] = await Promise.all([watch(flood, CHANGE_MS), limit(rate)]);
      record(`to follow ${rate / MB} MB/s`, 'ms', (direction) => followMs(samples, direction, rate));
    }
  } finally {
    await flood.stop();
  }
  return rows;
}

async function watch({ bytes }: Flood, durationMs: number): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (const startMs = performance.now(); performance.now() - startMs <= durationMs; await sleep(SAMPLE_MS))
    samples.push({ ...bytes, atMs: performance.now() - startMs });
  return samples;
}

function rateOf(from: Sample, to: Sample, direction: keyof Flood['bytes']): number {
  return (1000 * (to[direction] - from[direction])) / (to.atMs - from.atMs);
}

/** When the first of the windows that stay within the tolerance begins. Null if even the last is outside. */
function followMs(samples: readonly Sample[], direction: keyof Flood['bytes'], quota: number): number | null {
  let sinceMs: number | null = null;
  for (const from of samples) {
    const to = samples.find(({ atMs }) => atMs >= from.atMs + WINDOW_MS);
    if (to === undefined) break;
    sinceMs =
      Math.abs(rateOf(from, to, direction) / quota - 1) <= TOLERANCE ? (sinceMs ?? Math.round(from.atMs)) : null;
  }
  return sinceMs;
}

async function createSpread(probe: Probe, topic: string, partitionCount: number): Promise<void> {
  await probe.createTopic(topic, partitionCount);
  const leaders = new Set((await probe.describeTopic(topic)).partitions.map(({ leaderId }) => leaderId));
  if (leaders.size < partitionCount) throw new Error(`two partitions of ${topic} have the same leader`);
}

async function fillBacklog(probe: Probe, partitionCount: number): Promise<void> {
  const topic = `backlog-${partitionCount}`;
  await createSpread(probe, topic, partitionCount);
  const batch = batchOf(range(SMALL_BATCH_BYTES / VALUE.length).map(() => VALUE));
  for (const to of await probe.partitionsOf(topic)) {
    const { client } = await probe.leader(to);
    const replies = await Promise.all(
      range(BACKLOG_BYTES / SMALL_BATCH_BYTES / partitionCount).map(() => produce(client, to, batch)),
    );
    replies.forEach(succeeded);
  }
}
