import { afterAll, beforeAll, expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { type KafkaCluster, QUICK_START_FLAGS, startKafka } from '../../scripts/cluster/kafka.js';
import { committedBatches } from '../../scripts/cluster/read-committed.js';
import { Compression } from '../../wire/batch.js';
import { OffsetCommit } from '../../wire/generated/offset-commit.js';
import { encodeBatch } from '../../wire/records.js';
import { deleteRecords } from '../support/admin-requests.js';
import { startLibrdkafkaConsumer } from '../support/clients/librdkafka.js';
import { expectExactCopy, untilCopied } from '../support/copies.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../support/deployment.js';
import { markPromoted, mirrorOf, putMirror, topicRecord } from '../support/mirror-records.js';
import { Probe, succeeded } from '../support/probe.js';
import { batchesIn, fetchFrom, recordsIn, type TopicPartition } from '../support/requests.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf, bulkOf, first, range } from '../support/values.js';
import { runJava, toolWords } from './java.js';

const copy = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });
let kafka: KafkaCluster;
let source: Probe;

beforeAll(async () => {
  const overrides = {
    'log.cleaner.backoff.ms': '100',
    'transaction.state.log.num.partitions': '1',
    'broker.heartbeat.interval.ms': '500',
  };
  kafka = await startKafka({ nodeCount: 1, overrides, jvmFlags: ['-Xmx512m', ...QUICK_START_FLAGS] });
  source = new Probe(kafka.addresses);
});
afterAll(async () => {
  source?.close();
  await kafka?.stop();
});

const mirror = (topics: string) => putMirror(copy.etcd!, topics, mirrorOf(kafka.addresses, `${topics}|__.*`));

/** Kafka refuses a transaction's first write until the one before it has ended. */
async function transact(producer: Transactor, to: TopicPartition, text: string, commits?: boolean): Promise<void> {
  await waitFor('the partition to join the transaction', async () => (await producer.add(to)) === 0);
  await waitFor('the write', async () => (await producer.produce(to, text)) === 0);
  if (commits === undefined) return;
  succeeded({ errorCode: await producer.end(commits) });
  await producer.untilComplete();
}

test("compaction's holes and tombstones arrive, and the broker's times", async () => {
  const config = { 'cleanup.policy': 'compact', 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0 };
  const to = await source.createTopic('compacted', 1, { ...config, 'message.timestamp.type': 'LogAppendTime' });
  const keyed = (keys: string, value: string | null, compression: Compression = Compression.None) =>
    encodeBatch(
      keys.split('').map((key) => ({
        key: Buffer.from(key),
        value: value === null ? null : Buffer.from(value),
        timestampMs: Date.now() + 1000,
      })),
      { compression },
    );
  await source.append(to, keyed('abc', 'old', Compression.Lz4), keyed('de', 'old'), keyed('fgh', 'old'));
  await source.append(to, keyed('bde', 'new'), keyed('g', null));
  const read = async (probe: Probe) => {
    const found = [];
    for (let offset = 0; offset < (await probe.endOffset(to)); offset = found.at(-1)!.offset + 1) {
      const reply = succeeded(await fetchFrom((await probe.leader(to)).client, to, offset));
      found.push(...(await recordsIn(committedBatches(batchesIn(reply), []))).filter((each) => each.offset >= offset));
    }
    return found;
  };
  let rollCount = 0;
  // Each record has a key of its own, and closes the segment before it.
  const isCompacted = async () => {
    await source.append(to, keyed(String.fromCodePoint(0x100 + rollCount++), 'roll'));
    return (await read(source)).filter(({ offset }) => offset < 8).length === 4;
  };
  await waitFor('Kafka to compact', isCompacted, 120_000, 200);

  await mirror('compacted');
  await untilCopied(source, copy.probe, to);
  expect(await read(copy.probe)).toEqual(await read(source));
  expect((await topicRecord(copy.etcd!, to.topic)).config).toMatchObject({ 'cleanup.policy': 'compact' });
});

test("a trimmed, transactional topic is copied through kills, and clients resume with Kafka's epochs", async () => {
  const to = await source.createTopic('orders', 1, { 'max.message.bytes': 5_000_000 });
  for (const compression of Object.values(Compression)) await source.append(to, batchOf(['a', 'b'], { compression }));
  await source.append(to, bulkOf(3_000_000));
  succeeded(await deleteRecords(await source.anyClient(), to, 3));
  const producer = await Transactor.start(source, 1, 'orders', 600_000);
  for (const round of range(4)) await transact(producer, to, `round ${round}`, round % 2 === 0);
  await mirror('orders');
  await expectExactCopy(source, copy.probe, to);
  const { config } = await topicRecord(copy.etcd!, to.topic);
  expect(config).toMatchObject({ 'retention.ms': '604800000', 'max.message.bytes': '5000000' });

  await transact(producer, to, 'open');
  const position = await source.endOffset(to);
  await copy.node((await copy.probe.leader(to)).nodeId).kill();
  await kafka.nodes[0]!.restart();
  await source.append(to, batchOf(['x', 'y', 'z']));
  // Kafka saves a log's start only once a minute, so the kill may have undone the deletion.
  succeeded(await deleteRecords(await source.anyClient(), to, 5));
  await expectExactCopy(source, copy.probe, to);
  expect(await readCommitted(copy.probe, to, position)).toEqual([]);
  await producer.locate();
  await waitFor('the abort', async () => (await producer.end(false)) === 0);
  await producer.untilComplete();
  await expectExactCopy(source, copy.probe, to);
  expect((await copy.probe.metadata(['__transaction_state'])).topics[0]!.partitions).toEqual([]);

  const { epoch } = await source.leader(to);
  const resumed = async (suffix: string, count: number) => {
    for (const groupId of [`java-${suffix}`, `librdkafka-${suffix}`]) {
      const partitions = [{ partitionIndex: 0, committedOffset: position + 1, committedLeaderEpoch: epoch }];
      await waitFor('a commit', async () => {
        const { client } = await copy.probe.coordinator(groupId);
        const reply = await client.send(OffsetCommit, 8, { groupId, topics: [{ name: to.topic, partitions }] });
        return succeeded(first(first(reply.topics).partitions));
      });
    }
    const addresses = copy.nodes.filter(({ isRunning }) => isRunning).map(({ address }) => address);
    const subscription = { addresses, topic: to.topic, groupId: `librdkafka-${suffix}` };
    const consumer = await startLibrdkafkaConsumer(subscription, { 'auto.offset.reset': 'error' });
    const printed = await runJava(
      ...toolWords('consumer.ConsoleConsumer', addresses),
      ...`--topic ${to.topic} --group java-${suffix} --max-messages ${count}`.split(' '),
      ...'--command-property auto.offset.reset=none'.split(' '),
    );
    await waitFor('librdkafka to read', () => consumer.messages.length >= count);
    await consumer.stop();
    return [printed.match(/^\w$/gm), consumer.messages.map(({ value }) => String(value))];
  };
  expect(await resumed('before', 2)).toEqual(range(2).map(() => ['y', 'z']));
  const copyEpoch = (await copy.probe.leader(to)).epoch;
  await markPromoted(copy.etcd!, to.topic);
  await waitFor('the promotion', async () => (await copy.probe.leader(to)).epoch > copyEpoch + 1000);
  await copy.probe.append(to, batchOf(['q']));
  expect(await resumed('after', 3)).toEqual(range(2).map(() => ['y', 'z', 'q']));
});
