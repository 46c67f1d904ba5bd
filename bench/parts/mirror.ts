// A backlog on one Kafka node is copied to three nodes: by a mirror to Quorate, and by MirrorMaker 2 to Kafka.
import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mirrorOf, putMirror } from '../../compat-tests/support/mirror-records.js';
import { Probe, succeeded } from '../../compat-tests/support/probe.js';
import { listOffset, produce, SpecialTime } from '../../compat-tests/support/requests.js';
import { range } from '../../compat-tests/support/values.js';
import { Child } from '../../scripts/cluster/child.js';
import { startKafka, writeProperties } from '../../scripts/cluster/kafka.js';
import { ensureJava } from '../../scripts/tools/java.js';
import { ensureMirrorMaker } from '../../scripts/tools/kafka.js';
import { Compression } from '../../wire/batch.js';
import { Admin } from '../driver/admin.js';
import { ReadyBatch } from '../driver/ready-batch.js';
import type { Part, PartContext, Row } from '../part.js';
import { PROMPT_DELETION, startQuorateCluster, startSystems, type System } from '../systems.js';
import { quiet } from '../topics.js';

const PARTITION_COUNT = 12;
const RECORD_COUNT = { full: 1_500_000, quick: 400_000 };
/** The clock starts here, so that neither is charged for starting up or for its first compilations. */
const WARM_SHARE = 1 / 3;
const POLL_MS = 50;
const TIMEOUT_MS = 180_000;
const RECORDS = { recordsPerBatch: 100, keyBytes: 0, valueBytes: 1000 };
const LOADS = [
  { name: 'plain', codec: 'none', shape: { ...RECORDS, content: 'random', compression: Compression.None } },
  { name: 'lz4', codec: 'lz4', shape: { ...RECORDS, content: 'json', compression: Compression.Lz4 } },
] as const;

type Load = (typeof LOADS)[number];

export const run: Part = async (context, onProgress) => {
  const { options, workDir } = context;
  const directory = await mkdtemp(join(workDir, 'source-'));
  const source = await startKafka({ nodeCount: 1, directory, overrides: PROMPT_DELETION });
  const { cluster, system: quorate } = await startQuorateCluster(context, {});
  const kafkas = options.systems.filter((name) => name === 'kafka');
  const [kafka] = await startSystems({ ...context, options: { ...options, systems: kafkas } });
  const rows: Row[] = [];
  try {
    for (const load of LOADS) {
      const recordCount = await fill(source.addresses, load, RECORD_COUNT[options.isQuick ? 'quick' : 'full']);
      await Promise.all([quorate, kafka].map(async (system) => system && quiet(system)));
      await putMirror(cluster.etcd, load.name, mirrorOf(source.addresses, load.name));
      const row: Row = { name: `${load.name} records of 1 KB`, unit: 'thousands/s' };
      row.quorate = await rateInto(quorate, load.name, recordCount);
      await putMirror(cluster.etcd, load.name, undefined);
      rows.push(row);
      if (kafka !== undefined) {
        await quiet(quorate);
        const mirrorMaker = await startMirrorMaker(context, source.addresses, kafka, load);
        row.kafka = await rateInto(kafka, load.name, recordCount, mirrorMaker).finally(() =>
          mirrorMaker.end('SIGKILL'),
        );
        rows.push({ name: `${load.name}, of MirrorMaker 2's rate`, unit: 'times', quorate: row.quorate / row.kafka });
      }
      onProgress(rows);
    }
    return rows;
  } finally {
    await Promise.all([quorate.stop(), kafka?.stop(), source.stop()]);
  }
};

/** Resolves to the number of records. */
async function fill(addresses: readonly string[], { name, shape }: Load, wantedCount: number): Promise<number> {
  const admin = new Admin(addresses, 1);
  await admin.createTopic(name, PARTITION_COUNT, {});
  const batch = new ReadyBatch(shape);
  const producer = await admin.newProducer();
  const probe = new Probe(addresses);
  const client = await probe.connect();
  const bytes = batch.copyFor(producer);
  const roundCount = Math.ceil(wantedCount / batch.recordCount / PARTITION_COUNT);
  for (const round of range(roundCount)) {
    batch.stamp(bytes, 0, producer, round * batch.recordCount);
    const write = async (partition: number) => succeeded(await produce(client, { topic: name, partition }, bytes));
    await Promise.all(range(PARTITION_COUNT).map(write));
  }
  probe.close();
  return roundCount * batch.recordCount * PARTITION_COUNT;
}

/** Thousands of committed records a second. The copy must end with exactly the source's count. */
async function rateInto({ addresses }: System, topic: string, recordCount: number, copier?: Child): Promise<number> {
  const probe = new Probe(addresses);
  const copiedCount = async (): Promise<number> => {
    const ends = (await probe.describeTopic(topic)).partitions.map(async ({ leaderId, partitionIndex: partition }) =>
      succeeded(await listOffset(await probe.clientOf(leaderId), { topic, partition }, SpecialTime.Latest)),
    );
    return (await Promise.all(ends)).reduce((sum, { offset }) => sum + offset, 0);
  };
  let warm: { atMs: number; count: number } | undefined;
  try {
    await Promise.all(range(addresses.length).map((nodeId) => probe.clientOf(nodeId)));
    for (const deadlineMs = performance.now() + TIMEOUT_MS; performance.now() < deadlineMs; await sleep(POLL_MS)) {
      if (copier?.isRunning === false) break;
      const count = await copiedCount().catch(() => 0);
      if (count > recordCount) throw new Error(`${topic} has ${count} records, and its source ${recordCount}`);
      if (count === recordCount && warm === undefined) throw new Error(`${topic} was copied too quickly to be timed`);
      if (count === recordCount) return (count - warm!.count) / (performance.now() - warm!.atMs);
      if (count >= WARM_SHARE * recordCount) warm ??= { atMs: performance.now(), count };
    }
    throw new Error(`${topic} was not copied\n${copier?.tail() ?? ''}`);
  } finally {
    probe.close();
  }
}

/** Tuned for throughput, which its defaults are not, and with all its side work turned off. */
async function startMirrorMaker(
  { workDir }: PartContext,
  sourceAddresses: readonly string[],
  target: System,
  { name, codec }: Load,
): Promise<Child> {
  const file = join(workDir, `mirror-maker-${name}.properties`);
  // Each run has its own alias, and so its own internal topics.
  const from = `from-${name}`;
  await writeProperties(file, {
    clusters: `${from},to`,
    [`${from}.bootstrap.servers`]: sourceAddresses.join(),
    'to.bootstrap.servers': target.addresses.join(),
    [`${from}->to.enabled`]: 'true',
    topics: name,
    'replication.policy.class': 'org.apache.kafka.connect.mirror.IdentityReplicationPolicy',
    'replication.factor': 3,
    'tasks.max': 2,
    'offset-syncs.topic.location': 'target',
    'offset.lag.max': 1_000_000,
    'offset.storage.partitions': 1,
    'status.storage.partitions': 1,
    'emit.heartbeats.enabled': 'false',
    'emit.checkpoints.enabled': 'false',
    'sync.topic.acls.enabled': 'false',
    [`${from}.consumer.max.poll.records`]: 5000,
    [`${from}.consumer.receive.buffer.bytes`]: -1,
    'to.producer.batch.size': 512 * 1024,
    'to.producer.linger.ms': 20,
    'to.producer.send.buffer.bytes': -1,
    'to.producer.compression.type': codec,
  });
  const java = await ensureJava();
  const flags = ['-Xms1G', '-Xmx2G', '-Dlog4j2.level=WARN', '-cp', await ensureMirrorMaker()];
  const main = ['org.apache.kafka.connect.mirror.MirrorMaker', file, '--clusters', 'to'];
  return new Child([java.command, ...flags, ...main], { env: java.env });
}
