// A topic ten times its local retention, replayed whole, beside plain reads of the same objects from the same store.
import { cpus } from 'node:os';
import { join } from 'node:path';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { call } from '../../compat-tests/chaos/rig/call.js';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { listOffset, produce, SpecialTime } from '../../compat-tests/support/requests.js';
import { range } from '../../compat-tests/support/values.js';
import { type BrokerNode, startNode, waitFor } from '../../scripts/cluster/index.js';
import { BUCKET, type S3Server, startS3 } from '../../scripts/cluster/s3.js';
import type { ObjectFacts } from '../../src/objects/store.js';
import { Compression } from '../../wire/batch.js';
import { Admin } from '../driver/admin.js';
import { ReadyBatch } from '../driver/ready-batch.js';
import { Tally, Verifier } from '../driver/verifier.js';
import { readTo } from '../features/read.js';
import type { Part, PartContext, Row } from '../part.js';
import { median } from '../report.js';

const MIB = 1024 * 1024;
/** Of all of a topic's partitions together. Ten times this is far more than the node's cache. */
const LOCAL_BYTES = { full: 128 * MIB, quick: 32 * MIB };
const TIMES_LOCAL = 10;
const PARTITION_COUNTS = [1, 8];
/** One alone is no faster. */
const STREAM_COUNT = 4;
const SHAPE = {
  recordsPerBatch: 250,
  keyBytes: 0,
  valueBytes: 1000,
  content: 'random',
  compression: Compression.None,
} as const;

export const run: Part = async (context, onProgress) => {
  const server = await startS3();
  const args = context.options.settings.flatMap((setting) => ['--set', setting]);
  const { profileDir } = context.options;
  const node = await startNode({
    cli: context.cli,
    dataDir: join(context.workDir, 'tiers'),
    settings: { ...server.settings(), 'remote.log.manager.task.interval.ms': 200 },
    args,
    nodeFlags: profileDir === undefined ? [] : ['--cpu-prof', `--cpu-prof-dir=${profileDir}`],
  });
  const rows: Row[] = [];
  try {
    for (const partitionCount of PARTITION_COUNTS) {
      rows.push(...(await measure(context, node, server, partitionCount)));
      onProgress(rows);
    }
    return rows;
  } finally {
    await node.terminate();
    await server.stop();
  }
};

async function measure(
  { options }: PartContext,
  node: BrokerNode,
  server: S3Server,
  partitionCount: number,
): Promise<Row[]> {
  const localBytes = LOCAL_BYTES[options.isQuick ? 'quick' : 'full'] / partitionCount;
  const admin = new Admin([node.address], 1);
  const config = { 'remote.storage.enable': 'true', 'local.retention.bytes': String(localBytes) };
  const topic = await admin.createTopic(`tiers-${partitionCount}`, partitionCount, config);
  const batch = new ReadyBatch(SHAPE);
  const producer = await admin.newProducer();
  const acknowledged = new Tally(partitionCount);
  const batchCount = Math.ceil((TIMES_LOCAL * localBytes) / batch.bytes.length);
  const probe = new Probe([node.address]);
  const client = await probe.connect();
  const copy = batch.copyFor(producer);
  for (const sequence of range(batchCount).map((index) => index * batch.recordCount)) {
    batch.stamp(copy, 0, producer, sequence);
    const write = async (partition: number) => {
      const { baseOffset } = succeeded(await produce(client, { topic: topic.name, partition }, copy));
      acknowledged.add(partition, producer.id, sequence, baseOffset);
    };
    await Promise.all(range(partitionCount).map(write));
  }
  const endOffsets = await admin.endOffsets(topic);
  const landmark = async (partition: number, time: number) =>
    succeeded(await call(node.address, (own) => listOffset(own, { topic: topic.name, partition }, time, 9))).offset;
  for (const [partition, endOffset] of endOffsets.entries()) {
    const isTiered = async () =>
      (await landmark(partition, SpecialTime.EarliestLocal)) >= 0.85 * endOffset &&
      (await landmark(partition, SpecialTime.LatestTiered)) >= 0.95 * endOffset;
    await waitFor('the uploads to catch up', isTiered, 180_000, 200);
  }
  const { topicId } = await probe.describeTopic(topic.name);
  probe.close();
  const store = server.openStore();
  const sdk = server.openClient();
  const objects: ObjectFacts[] = [];
  for await (const object of store.list('')) if (object.key.includes(topicId)) objects.push(object);

  const replay = async (): Promise<number> => {
    const verifier = new Verifier(
      [batch],
      [producer],
      endOffsets.map(() => 0),
    );
    await readTo(topic, endOffsets, verifier);
    verifier.finish(acknowledged);
    return batchCount * partitionCount * batch.bytes.length;
  };
  const getWithSdk = async (Key: string) =>
    (await sdk.send(new GetObjectCommand({ Bucket: BUCKET, Key }))).Body as AsyncIterable<Buffer>;
  const readers = [replay, () => readPlainly(objects, getWithSdk), () => readPlainly(objects, (key) => store.get(key))];
  const speeds = readers.map((): number[] => []);
  const busyShares: number[] = [];
  // In turns, so that the machine's moods touch both alike. The first round only warms up.
  for (let round = 0; round <= options.pace.runCount; round++) {
    for (const [at, read] of readers.entries()) {
      const startMs = performance.now();
      const idleBefore = idleMs();
      const bytes = await read();
      if (round > 0 && read === replay)
        busyShares.push(1 - (idleMs() - idleBefore) / cpus().length / (performance.now() - startMs));
      if (round > 0) speeds[at]!.push(bytes / 1000 / (performance.now() - startMs));
    }
  }
  store.close();
  sdk.destroy();
  const [replayed = 0, plain = 0, tuned = 0] = speeds.map(median);
  const name = `${partitionCount} ${partitionCount === 1 ? 'partition' : 'partitions'}`;
  return [
    { name: `${name}: plain reads from ${server.tool.kind}`, unit: 'MB/s', quorate: plain },
    { name: `${name}: the same over a node's tuned connections`, unit: 'MB/s', quorate: tuned },
    { name: `${name}: replay`, unit: 'MB/s', quorate: replayed },
    { name: `${name}: replay, the machine's CPU`, unit: '%', quorate: 100 * median(busyShares) },
    { name: `${name}: replay, of plain reads`, unit: '%', quorate: (100 * replayed) / plain },
    { name: `${name}: replay, of tuned reads`, unit: '%', quorate: (100 * replayed) / tuned },
  ];
}

async function readPlainly(
  objects: readonly ObjectFacts[],
  get: (key: string) => AsyncIterable<Buffer> | Promise<AsyncIterable<Buffer>>,
): Promise<number> {
  const left = [...objects];
  let bytes = 0;
  const stream = async () => {
    for (let object; (object = left.pop()) !== undefined;)
      for await (const chunk of await get(object.key)) bytes += chunk.length;
  };
  await Promise.all(range(STREAM_COUNT).map(stream));
  return bytes;
}

function idleMs(): number {
  return cpus().reduce((sum, { times }) => sum + times.idle, 0);
}
