// Ten transfers of 100 MB at a time, half of them in and half out, beside a producer of small records on the same leader.
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { produce, type TopicPartition } from '../../compat-tests/support/requests.js';
import { batchOf } from '../../compat-tests/support/values.js';
import { type BrokerNode, type NodeOptions, startCluster, startNode, waitFor } from '../../scripts/cluster/index.js';
import { startS3 } from '../../scripts/cluster/s3.js';
import { SCHEMA } from '../../src/config/schema.js';
import type { Part, PartContext, Row } from '../part.js';
import type { Load } from '../payload-load.js';
import { lowerPriority } from '../priority.js';
import { residentBytes } from '../usage.js';

const VALUE_BYTES = 100_000_000;
const RUN_MS = { full: 30_000, quick: 8000 };
const SMALL_RECORDS_PER_SECOND = 200;
const MB = 1e6;
/** Keeps the store to a few gigabytes. */
const SETTINGS = {
  'object.store.grace.ms': 1000,
  'log.retention.check.interval.ms': 500,
  'auto.leader.rebalance.enable': false,
};

export const run: Part = async (context, onProgress) => {
  const { cli, workDir, options } = context;
  const shared: NodeOptions = {
    cli,
    args: options.settings.flatMap((setting) => ['--set', setting]),
    nodeFlags: options.profileDir === undefined ? [] : ['--cpu-prof', `--cpu-prof-dir=${options.profileDir}`],
  };
  const alone = await startNode({ ...shared, dataDir: join(workDir, 'payloads'), settings: SETTINGS });
  const rows = await measure(context, 'one node, directory', [alone]).finally(() => alone.terminate());
  onProgress(rows);

  // A real store does not write to the brokers' disk, where the kernel's flushes of its files would hold up their syncs.
  const server = await startS3('/dev/shm');
  try {
    lowerPriority(server.child.pid);
    const cluster = await startCluster({ ...shared, settings: { ...SETTINGS, ...server.settings() } });
    const name = `three nodes, ${server.tool.kind}`;
    return [...rows, ...(await measure(context, name, cluster.nodes).finally(() => cluster.stop()))];
  } finally {
    await server.stop();
  }
};

async function measure({ options }: PartContext, name: string, nodes: readonly BrokerNode[]): Promise<Row[]> {
  const probe = new Probe(nodes.map(({ address }) => address));
  const leader = nodes[0]!;
  const ledByFirst = async (topic: string, config = {}): Promise<TopicPartition> => {
    await probe.createTopic(topic, nodes.length, config);
    return waitFor(`a partition of ${topic} on node 0`, async () => {
      const found = (await probe.describeTopic(topic)).partitions.find(({ leaderId }) => leaderId === leader.nodeId);
      return found && { topic, partition: found.partitionIndex };
    });
  };
  const [small, written, read] = [
    await ledByFirst('small'),
    await ledByFirst('written', { 'retention.bytes': VALUE_BYTES }),
    await ledByFirst('read'),
  ];
  const batch = batchOf([Buffer.alloc(VALUE_BYTES, randomBytes(1_000_003))]);
  const client = await probe.connect(leader.nodeId);
  const sendSmall = async (): Promise<void> =>
    void succeeded(await produce(client, small, batchOf([randomBytes(1000)])));
  const quietMs = await latenciesOf(sendSmall, 3000);
  const pids = [leader.child.pid];
  const restingBytes = residentBytes(pids);
  succeeded(await produce(await probe.connect(leader.nodeId), read, batch, { timeoutMs: 120_000 }));

  const load: Load = { host: leader.host, port: leader.port, valueBytes: VALUE_BYTES, written, read };
  const mover = fork(new URL('../payload-load.ts', import.meta.url), [JSON.stringify(load)]);
  const ended = once(mover, 'exit').then(() => Promise.reject(new Error('the large transfers failed')));
  const nextMessage = async (): Promise<unknown> => (await Promise.race([once(mover, 'message'), ended]))[0];
  await nextMessage();
  lowerPriority(mover.pid!);
  const startMs = performance.now();
  mover.send('start');
  let peakBytes = 0;
  const watch = setInterval(() => (peakBytes = Math.max(peakBytes, residentBytes(pids))), 50);
  const busy = latenciesOf(sendSmall, RUN_MS[options.isQuick ? 'quick' : 'full']).finally(() => mover.send('stop'));
  const [busyMs, count] = await Promise.all([busy, nextMessage()]).finally(() => {
    clearInterval(watch);
    mover.kill();
  });
  const movedBytes = Number(count) * VALUE_BYTES;
  const elapsedMs = performance.now() - startMs;
  probe.close();
  const rows: [string, string, number][] = [
    ['payloads moved', 'MB/s', movedBytes / 1000 / elapsedMs],
    ['small records alone, p99', 'ms', quantile(quietMs, 0.99)],
    ['small records beside them, p50', 'ms', quantile(busyMs, 0.5)],
    ['small records beside them, p99', 'ms', quantile(busyMs, 0.99)],
    ["the leader's RSS before", 'MB', restingBytes / MB],
    ["the leader's RSS grew by at most", 'MB', (peakBytes - restingBytes) / MB],
    ['the default of payload.memory.bytes', 'MB', SCHEMA['payload.memory.bytes'].fallback / MB],
  ];
  return rows.map(([figure, unit, quorate]) => ({ name: `${name}: ${figure}`, unit, quorate }));
}

/** Sends on a schedule, and times each record from when it was due, so a stall counts for all that it delays. */
async function latenciesOf(send: () => Promise<void>, durationMs: number): Promise<number[]> {
  const startMs = performance.now();
  const sent: Promise<number>[] = [];
  for (let dueMs = startMs; dueMs < startMs + durationMs; dueMs += 1000 / SMALL_RECORDS_PER_SECOND) {
    if (dueMs > performance.now()) await sleep(dueMs - performance.now());
    const fromMs = Math.min(dueMs, performance.now());
    const latency = send().then(() => performance.now() - fromMs);
    latency.catch(() => undefined);
    sent.push(latency);
  }
  return Promise.all(sent);
}

function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1]!;
}
