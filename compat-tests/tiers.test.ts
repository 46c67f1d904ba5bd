// Tiered topics as clients see them: on three nodes over S3 with faults, and on one node over its own directory.
import { cp, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, removeDir, startNode, waitFor } from '../scripts/cluster/index.js';
import { SLOW_DOWN } from '../scripts/cluster/s3-proxy.js';
import { CORE_ID_STEP } from '../src/config/cores.js';
import { DirectoryStore } from '../src/objects/directory-store.js';
import { ElectionType } from '../src/service/moves.js';
import { ErrorCode } from '../wire/errors.js';
import { AlterPartitionReassignments } from '../wire/generated/alter-partition-reassignments.js';
import { CreateTopics } from '../wire/generated/create-topics.js';
import { DeleteTopics } from '../wire/generated/delete-topics.js';
import { DescribeConfigs } from '../wire/generated/describe-configs.js';
import { ElectLeaders } from '../wire/generated/elect-leaders.js';
import { Fetch } from '../wire/generated/fetch.js';
import { OffsetForLeaderEpoch } from '../wire/generated/offset-for-leader-epoch.js';
import { encodeBatch } from '../wire/records.js';
import { batchEndOffset, Compression } from '../wire/batch.js';
import { metric } from './chaos/rig/inspect.js';
import { brokerResource, deleteRecords, describeConfig, setConfigs, topicResource } from './support/admin-requests.js';
import { administer } from './support/administer.js';
import type { Subscription } from './support/clients/client.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { BRISK_CLEANER, EAGER, entryOf, keyedBatch, untilEntriesAre } from './support/compaction.js';
import { type Deployment, QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { keysIn, useS3 } from './support/object-store.js';
import { Probe, succeeded } from './support/probe.js';
import { quotasAt, setQuotas } from './support/quotas.js';
import { batchesIn, fetchFrom, listOffset, SpecialTime, textsIn, type TopicPartition } from './support/requests.js';
import { committedTextsIn, Transactor } from './support/transactor.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf, first, range } from './support/values.js';

const BRISK = {
  ...QUICK_GROUPS,
  ...STURDY_LEADERS,
  ...BRISK_CLEANER,
  'log.retention.check.interval.ms': 50,
  'remote.log.manager.task.interval.ms': 50,
  'object.store.grace.ms': 100,
  'object.catalog.num.partitions': 2,
};
/** Every record goes to the store, and leaves the disks, as soon as it can. */
const TIERED = { 'remote.storage.enable': 'true', 'local.retention.ms': 1 };

const startKafkajs = (subscription: Subscription) => startKafkajsConsumer(subscription, BRISK_KAFKAJS);

function offsetOf(probe: Probe, of: TopicPartition, timestamp: number) {
  return waitFor(`an offset of ${of.topic}`, async () =>
    succeeded(await listOffset((await probe.leader(of)).client, of, timestamp, 11)),
  );
}

async function untilAllRemote(probe: Probe, of: TopicPartition): Promise<void> {
  const endOffset = await probe.endOffset(of);
  await waitFor(
    `${of.topic} to leave the disks`,
    async () => (await offsetOf(probe, of, SpecialTime.EarliestLocal)).offset === endOffset,
  );
}

async function remoteTopic(probe: Probe, texts: readonly string[], settings = {}) {
  const to = await probe.createTopic(uniqueName('tiered'), 1, { ...TIERED, ...settings });
  for (const text of texts) await probe.append(to, batchOf([text]));
  await untilAllRemote(probe, to);
  return { ...to, topicId: (await probe.describeTopic(to.topic)).topicId };
}

async function createTopicOn(probe: Probe, nodeId: number, settings = {}): Promise<TopicPartition> {
  const name = uniqueName('placed');
  const assignments = [{ partitionIndex: 0, brokerIds: [nodeId] }];
  const configs = Object.entries(settings).map(([config, value]) => ({ name: config, value: String(value) }));
  const topics = [{ name, numPartitions: -1, replicationFactor: -1, assignments, configs }];
  succeeded(first((await (await probe.anyClient()).send(CreateTopics, 7, { topics, timeoutMs: 30_000 })).topics));
  await probe.waitUntilServed(name);
  return { topic: name, partition: 0 };
}

async function configure(probe: Probe, { topic }: TopicPartition, values: Record<string, string | null>) {
  return setConfigs(await probe.anyClient(), topicResource(topic), values);
}

async function leaderNode(deployment: Deployment, of: TopicPartition): Promise<BrokerNode> {
  return deployment.node((await deployment.probe.leader(of)).nodeId);
}

describe('three nodes over S3', () => {
  const settings = { ...BRISK, 'super.users': 'User:operations/olga' };
  const s3 = useS3(settings);
  const deployment = useDeployment(3, { settings, moreListeners: ['sasl_plaintext'] });
  const untilNoObjects = (topicId: string) =>
    waitFor('the objects to go', async () => (await keysIn(s3.store, topicId)).length === 0);

  test('real clients replay a topic from the store into its local tail', async () => {
    const { probe, addresses } = deployment;
    const to = await probe.createTopic(uniqueName('replayed'), 1, {
      'remote.storage.enable': 'true',
      'local.retention.bytes': 1 << 20,
    });
    const texts = range(120).map((index) => `${index} `.padEnd(50_000, String(index)));
    for (let at = 0; at < texts.length; at += 4) await probe.append(to, batchOf(texts.slice(at, at + 4)));
    await waitFor(
      'the disks to let go',
      async () => (await offsetOf(probe, to, SpecialTime.EarliestLocal)).offset > 30,
    );
    expect((await offsetOf(probe, to, SpecialTime.Earliest)).offset).toBe(0);

    for (const start of [startKafkajs, startLibrdkafkaConsumer]) {
      const consumer = await start({ addresses, topic: to.topic, groupId: uniqueName('replay') });
      await waitFor('every record', () => consumer.messages.length >= texts.length);
      expect(consumer.messages.map(({ value }, at) => String(value) === texts[at])).toEqual(texts.map(() => true));
      await consumer.stop();
    }
  });

  test('after an unclean election, empty replicas go on after the records in the store, and serve them', async () => {
    const { probe } = deployment;
    const to = await createTopicOn(probe, 2, TIERED);
    const texts = ['old', 'large'.padEnd(2_000_000, '.'), 'new'];
    // A client retries what the store or the catalog could not take just then.
    for (const text of texts.slice(0, 2))
      await waitFor('a value to be taken', async () => (await probe.produce(to, batchOf([text]))).errorCode === 0);
    await untilAllRemote(probe, to);
    await deployment.node(2).kill();

    const client = await probe.clientOf(0);
    const topics = [{ name: to.topic, partitions: [{ partitionIndex: 0, replicas: [0, 1] }] }];
    await waitFor('the partition to be reassigned', async () =>
      succeeded(first(first((await client.send(AlterPartitionReassignments, 0, { topics })).responses).partitions)),
    );
    const election = { electionType: ElectionType.Unclean, topicPartitions: [{ topic: to.topic, partitions: [0] }] };
    await waitFor('the election', async () => {
      // It is refused as not needed for as long as the dead node counts as alive.
      await client.send(ElectLeaders, 2, { ...election, timeoutMs: 20_000 });
      return [0, 1].includes((await probe.describePartition(to)).leaderId);
    });
    await probe.waitUntilServed(to.topic);
    expect(await probe.produce(to, batchOf(['new']))).toMatchObject({ errorCode: 0, baseOffset: 2 });
    await untilAllRemote(probe, to);
    expect((await probe.readTexts(to)).map((text, at) => text === texts[at])).toEqual([true, true, true]);
  });

  test('times and epochs of remote records outlast their leader and a wiped disk', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('history'), 1, TIERED);
    const baseMs = Date.now() - 60_000;
    const stamped = (...times: number[]) =>
      encodeBatch(times.map((ms) => ({ key: null, value: Buffer.from(`at ${ms}`), timestampMs: baseMs + ms })));
    await probe.append(to, stamped(10, 30), stamped(20, 50, 40));
    const { epoch: firstEpoch, nodeId } = await probe.leader(to);
    await untilAllRemote(probe, to);
    await deployment.node(nodeId).kill();
    await probe.append(to, stamped(45));
    await untilAllRemote(probe, to);
    await removeDir(deployment.node(nodeId).dataDir);
    await deployment.node(nodeId).restart();
    await probe.waitUntilInSync(to.topic);

    expect(await offsetOf(probe, to, baseMs + 25)).toMatchObject({ offset: 1, leaderEpoch: firstEpoch });
    expect(await offsetOf(probe, to, SpecialTime.MaxTimestamp)).toMatchObject({ offset: 3, timestamp: baseMs + 50 });
    expect((await offsetOf(probe, to, baseMs + 51)).offset).toBe(-1);
    expect((await offsetOf(probe, to, SpecialTime.LatestTiered)).offset).toBe(5);
    expect((await offsetOf(probe, to, SpecialTime.EarliestPendingUpload)).offset).toBe(6);

    const topics = [
      { topic: to.topic, partitions: [{ partition: 0, currentLeaderEpoch: -1, leaderEpoch: firstEpoch }] },
    ];
    const ended = await waitFor('the end of an epoch', async () => {
      const reply = await (await probe.leader(to)).client.send(OffsetForLeaderEpoch, 4, { replicaId: -1, topics });
      return succeeded(first(first(reply.topics).partitions));
    });
    expect(ended).toMatchObject({ leaderEpoch: firstEpoch, endOffset: 5 });
    expect(await probe.readTexts(to)).toEqual([10, 30, 20, 50, 40, 45].map((ms) => `at ${ms}`));
  });

  test('an outage stops neither writes nor tail reads, and nothing local goes meanwhile', async () => {
    const { probe } = deployment;
    const to = await remoteTopic(probe, ['old']);
    const leader = await leaderNode(deployment, to);
    const beside = await createTopicOn(probe, leader.nodeId);
    // It may be refused at the look for the store's mark, and so never name the topic.
    const failures = () => metric(leader, 'quorate_object_write_failures_total');
    const failuresBefore = await failures();
    s3.proxy.fault = () => SLOW_DOWN;

    await probe.append(to, batchOf(['new']));
    await waitFor('an upload to fail', async () => (await failures()) > failuresBefore);
    await probe.append(to, batchOf(['newer']));
    const { client } = await probe.leader(to);
    expect(await textsIn(batchesIn(await fetchFrom(client, to, 1)))).toContain('new');
    expect((await offsetOf(probe, to, SpecialTime.EarliestLocal)).offset).toBe(1);

    // A store that never answers holds up only the partition that needs it.
    let release = () => {};
    const released = new Promise<undefined>((resolve) => (release = () => resolve(undefined)));
    s3.proxy.fault = () => released;
    await probe.append(beside, batchOf(['beside']));
    const topics = [to, beside].map(({ topic, partition }) => ({
      topic,
      partitions: [{ partition, fetchOffset: 0, partitionMaxBytes: 1 << 20 }],
    }));
    const request = { replicaId: -1, maxWaitMs: 600_000, minBytes: 1, maxBytes: 1 << 20, topics };
    const { responses } = await client.send(Fetch, 12, request);
    const answers = responses.map(({ partitions }) => textsIn(batchesIn(succeeded(first(partitions)))));
    expect(await Promise.all(answers)).toEqual([[], ['beside']]);

    s3.proxy.heal();
    release();
    await untilAllRemote(probe, to);
    expect(await probe.readTexts(to)).toEqual(['old', 'new', 'newer']);
  });

  test('real clients wait out an outage where they stand', async () => {
    const { probe, addresses } = deployment;
    const to = await remoteTopic(probe, ['old']);
    const consumers = [];
    let refusedCount = 0;
    s3.proxy.fault = ({ key, headers }) => (key.includes(to.topicId) && headers.range && refusedCount++, SLOW_DOWN);
    await probe.append(to, batchOf(['new']));
    for (const start of [startLibrdkafkaConsumer, startKafkajs]) {
      const wantedCount = refusedCount + 4;
      const consumer = await start({ addresses, topic: to.topic, groupId: uniqueName('patient') });
      await waitFor('fetches to come back empty', () => refusedCount >= wantedCount);
      expect(consumer.messages).toEqual([]);
      consumers.push(consumer);
    }
    s3.proxy.heal();
    for (const consumer of consumers) {
      await waitFor('both records', () => consumer.messages.length >= 2);
      expect(consumer.messages.map(({ value }) => String(value))).toEqual(['old', 'new']);
    }
  });

  test('a damaged read is an error that clients retry, and an upload that reads back wrong is not used', async () => {
    const { probe } = deployment;
    const to = await remoteTopic(probe, ['old']);
    const readBack = new Set<string>();
    s3.proxy.fault = ({ method, key, headers }) => {
      if (method !== 'GET' || !key.includes(to.topicId)) return undefined;
      if (headers.range === undefined) readBack.add(key);
      return 'corrupt reply';
    };
    await probe.append(to, batchOf(['new']));
    await waitFor('a second attempt', () => readBack.size >= 2);
    expect((await offsetOf(probe, to, SpecialTime.EarliestLocal)).offset).toBe(1);
    await waitFor('the damage to be reported', async () => {
      const reply = await fetchFrom((await probe.leader(to)).client, to, 0);
      return batchesIn(reply).length === 0 && reply.errorCode === ErrorCode.KafkaStorageError;
    });
    const failures = await metric(await leaderNode(deployment, to), 'quorate_object_read_failures_total', {
      reason: 'damaged',
    });
    expect(failures).toBeGreaterThan(0);

    s3.proxy.heal();
    await untilAllRemote(probe, to);
    expect(await probe.readTexts(to)).toEqual(['old', 'new']);
    await waitFor('the bad uploads to go', async () => (await keysIn(s3.store, to.topicId)).length === 2);
  });

  test('an object that the store loses before the disks let go is uploaded again', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('lost'), 1, TIERED);
    const { topicId } = await probe.describeTopic(to.topic);
    let lostKey: string | undefined;
    s3.proxy.fault = async ({ method, key }) => {
      if (method === 'HEAD' && key.includes(topicId) && lostKey === undefined) await s3.store.delete((lostKey = key));
      return undefined;
    };
    await probe.append(to, batchOf(['kept']));
    await untilAllRemote(probe, to);
    expect(lostKey).toBeDefined();
    expect(await probe.readTexts(to)).toEqual(['kept']);
  });

  test('an upload that ends after its grace period is collected all the same', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('stalled'), 1, TIERED);
    const { topicId } = await probe.describeTopic(to.topic);
    let lateKey: string | undefined;
    let hasEnded = false;
    s3.proxy.fault = ({ method, key }) =>
      method === 'PUT' && key.includes(topicId) && (lateKey ??= key) === key ? SLOW_DOWN : undefined;
    // The object appears just after the collector's first visit.
    s3.proxy.afterwards = async ({ method, key }) => {
      if (key !== lateKey || method === 'PUT' || hasEnded) return;
      await s3.store.put(key, [Buffer.of(1)], 1);
      hasEnded = true;
    };
    await probe.append(to, batchOf(['kept']));
    await waitFor('the upload to end', () => hasEnded);
    await waitFor('its object to go', async () => (await s3.store.stat(lateKey!)) === undefined);
    expect(await probe.readTexts(to)).toEqual(['kept']);
  });

  test('a store without the mark is refused, and costs no local record', async () => {
    const { probe } = deployment;
    const to = await remoteTopic(probe, ['old']);
    const leader = await leaderNode(deployment, to);
    const refusals = (kind: string) => metric(leader, `quorate_object_${kind}_failures_total`, { reason: 'denied' });
    // As a node sees the bucket under a mistyped prefix.
    s3.proxy.fault = ({ method }) =>
      method === 'HEAD' || method === 'GET' ? { status: 404, code: 'NoSuchKey' } : undefined;
    await probe.append(to, batchOf(['new']));
    await waitFor('the store to be refused', async () => (await refusals('read')) + (await refusals('write')) > 0);
    expect((await offsetOf(probe, to, SpecialTime.EarliestLocal)).offset).toBe(1);
    s3.proxy.heal();
    await untilAllRemote(probe, to);
    expect(await probe.readTexts(to)).toEqual(['old', 'new']);
  });

  test('deleting a topic or a tenant deletes its objects', async () => {
    const { probe, nodes } = deployment;
    const own = await remoteTopic(probe, ['a']);
    const theirs = await remoteTopic(probeAs(nodes, await createUser(nodes, 'leaving', 'ann')), ['b']);
    expect(await keysIn(s3.store, theirs.topicId)).not.toEqual([]);
    await (await probe.anyClient()).send(DeleteTopics, 5, { topicNames: [own.topic], timeoutMs: 30_000 });
    await untilNoObjects(own.topicId);
    expect(await keysIn(s3.store, theirs.topicId)).not.toEqual([]);
    await administer(first(nodes), 'DELETE', 'tenants/leaving?force=true');
    await untilNoObjects(theirs.topicId);
  });

  test('no node logs or describes the credentials', async () => {
    const operator = probeAs(deployment.nodes, await createUser(deployment.nodes, 'operations', 'olga'));
    for (const node of deployment.nodes) {
      const resources = [{ ...brokerResource(node.nodeId), configurationKeys: null }];
      const client = await operator.clientOf(node.nodeId);
      const described = JSON.stringify(await client.send(DescribeConfigs, 4, { resources, includeSynonyms: true }));
      expect(described).toContain('object.store.secret.access.key');
      for (const secret of Object.values(s3.server.credentials))
        expect(described + node.logs.join()).not.toContain(secret);
    }
  });
});

describe('one node over its own directory', () => {
  const deployment = useDeployment(1, { settings: BRISK });
  const keysOf = (topicId: string) => keysIn(new DirectoryStore(join(deployment.node(0).dataDir, 'objects')), topicId);

  test('read_committed hides aborted records in the store, also after a restart', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('aborts'), 1, TIERED);
    const [kept, dropped] = [await Transactor.start(probe, 2), await Transactor.start(probe, 2)];
    await kept.write(to, 'kept');
    await dropped.write(to, 'dropped');
    succeeded({ errorCode: await kept.end(true) });
    succeeded({ errorCode: await dropped.end(false) });
    for (const producer of [kept, dropped]) await producer.untilComplete();
    await untilAllRemote(probe, to);
    await deployment.node(0).terminate();
    await deployment.node(0).restart();

    const texts: string[] = [];
    for (let offset = 0; offset < 4;) {
      const options = { isolationLevel: 1, partitionMaxBytes: 1, maxWaitMs: 30_000 };
      const reply = succeeded(await fetchFrom((await probe.leader(to)).client, to, offset, options));
      texts.push(...(await committedTextsIn(reply)));
      for (const batch of batchesIn(reply)) offset = batchEndOffset(batch, 0);
    }
    expect(texts).toEqual(['kept']);
  });

  test('a large payload outlasts the move of its reference to the store, and goes when that expires', async () => {
    const { probe } = deployment;
    const text = 'large'.padEnd(2_000_000, '.');
    const to = await remoteTopic(probe, [text]);
    await deployment.node(0).terminate();
    await deployment.node(0).restart();
    expect((await probe.readTexts(to)).map((read) => read === text)).toEqual([true]);
    expect(await keysOf(to.topicId)).toHaveLength(2);
    succeeded(await configure(probe, to, { 'retention.ms': '1' }));
    await waitFor('both objects to go', async () => (await keysOf(to.topicId)).length === 0);
  });

  test('a payload that the disks have compacted away stays until the store has too', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('photos'), 1, { ...EAGER, 'remote.storage.enable': 'true' });
    const { topicId } = await probe.describeTopic(to.topic);
    const payloadsOf = async (id: string) => (await keysOf(id)).filter((key) => key.endsWith('.payload'));
    const [stale, kept] = ['a', 'b'].map((key) => `${key}=${key.repeat(2_000_000)}`) as [string, string];
    for (const text of [stale, kept]) await probe.append(to, keyedBatch([text]));
    await waitFor('an upload', async () => (await offsetOf(probe, to, SpecialTime.LatestTiered)).offset === 1);
    succeeded(await configure(probe, to, { 'remote.log.copy.disable': 'true' }));
    await probe.append(to, keyedBatch(['a=new']));
    await untilEntriesAre(probe, to, [kept, 'a=new']);

    // The payloads of a plain topic show when reviews and the collector have had their turns.
    const plain = await probe.createTopic(uniqueName('plain'), 1, EAGER);
    for (const text of [stale, 'a=new']) await probe.append(plain, keyedBatch([text]));
    const plainId = (await probe.describeTopic(plain.topic)).topicId;
    await waitFor('the plain payload to go', async () => (await payloadsOf(plainId)).length === 0);
    expect(await payloadsOf(topicId)).toHaveLength(2);

    succeeded(await configure(probe, to, { 'remote.log.copy.disable': 'false', 'local.retention.ms': '1' }));
    await untilAllRemote(probe, to);
    await waitFor('the stale payload to go', async () => (await payloadsOf(topicId)).length === 1);
    await untilEntriesAre(probe, to, [kept, 'a=new']);
  });

  test('records in the store count towards the storage quota', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const usedBytes = async () => (await quotasAt(node)).usage['storage.bytes'] ?? 0;
    await setQuotas(node, { 'storage.bytes': '1GB' });
    onTestFinished(() => setQuotas(node, null));
    const to = await remoteTopic(
      probe,
      range(50).map(() => 'x'.repeat(200_000)),
    );
    await deployment.node(0).terminate();
    await deployment.node(0).restart();
    await waitFor('the remote bytes to be counted', async () => (await usedBytes()) >= 10_000_000);
    expect(await deleteRecords((await probe.leader(to)).client, to, 50)).toMatchObject({ errorCode: 0 });
    await waitFor('them to be given back', async () => (await usedBytes()) < 10_000_000);
  });

  test('DeleteRecords and retention reach into the store', async () => {
    const { probe } = deployment;
    const to = await remoteTopic(probe, ['a']);
    await probe.append(to, batchOf(['b', 'c']));
    await untilAllRemote(probe, to);
    const { client } = await probe.leader(to);
    expect(await deleteRecords(client, to, 2)).toMatchObject({ errorCode: 0, lowWatermark: 2 });
    expect((await fetchFrom(client, to, 1)).errorCode).toBe(ErrorCode.OffsetOutOfRange);
    expect((await offsetOf(probe, to, 0)).offset).toBe(2);
    await waitFor('the first object to go', async () => (await keysOf(to.topicId)).length === 1);

    succeeded(await configure(probe, to, { 'retention.ms': '1' }));
    await waitFor('the rest to go', async () => (await keysOf(to.topicId)).length === 0);
    expect((await offsetOf(probe, to, SpecialTime.Earliest)).offset).toBe(3);
  });

  test('compaction reaches into the store, and a deleted key stays deleted', async () => {
    const { probe, addresses } = deployment;
    const to = await probe.createTopic(uniqueName('table'), 1, { ...TIERED, ...EAGER, 'delete.retention.ms': 0 });
    for (const texts of [['a=1', 'b=1', 'c=1'], ['b=2', 'a'], ['d=1']]) {
      await probe.append(to, keyedBatch(texts, { compression: Compression.Gzip }));
      await untilAllRemote(probe, to);
    }
    await untilEntriesAre(probe, to, ['c=1', 'b=2', 'd=1']);
    const consumer = await startKafkajs({ addresses, topic: to.topic, groupId: uniqueName('table') });
    await waitFor('the table', () => consumer.messages.length >= 3);
    expect(consumer.messages.map(entryOf)).toEqual(['c=1', 'b=2', 'd=1']);
  });

  test('tiering keeps 30 days by default, and is turned off only by asking for the deletion', async () => {
    const { probe } = deployment;
    const to = await remoteTopic(probe, ['old']);
    const { value } = await describeConfig(await probe.anyClient(), topicResource(to.topic), 'retention.ms');
    expect(Number(value)).toBe(30 * 86_400_000);
    expect(await configure(probe, to, { 'remote.storage.enable': null })).toMatchObject({
      errorCode: ErrorCode.InvalidConfig,
      errorMessage: expect.stringContaining('remote.log.delete.on.disable') as string,
    });
    expect(await probe.readTexts(to)).toEqual(['old']);

    succeeded(await configure(probe, to, { 'remote.storage.enable': 'false', 'remote.log.delete.on.disable': 'true' }));
    await waitFor('the objects to go', async () => (await keysOf(to.topicId)).length === 0);
    expect((await offsetOf(probe, to, SpecialTime.Earliest)).offset).toBe(1);
  });
});

test('a copy of a data directory changes nothing in the store until it is told to take it over', async () => {
  const root = await mkdtemp(join(tmpdir(), 'quorate-twins-'));
  onTestFinished(() => removeDir(root));
  const store = new DirectoryStore(join(root, 'store'));
  const start = async (name: string) => {
    const settings = { ...BRISK, 'object.store.url': pathToFileURL(join(root, 'store')).href };
    const node = await startNode({ dataDir: join(root, name), settings });
    const probe = new Probe([node.address]);
    onTestFinished(() => node.stop().finally(() => probe.close()));
    return { node, probe };
  };
  const original = await start('original');
  const to = await remoteTopic(original.probe, ['old']);
  await original.node.terminate();
  await cp(join(root, 'original'), join(root, 'copy'), { recursive: true });
  await original.node.restart();
  await original.probe.append(to, batchOf(['new']));
  await untilAllRemote(original.probe, to);

  const copy = await start('copy');
  await (await copy.probe.anyClient()).send(DeleteTopics, 5, { topicNames: [to.topic], timeoutMs: 30_000 });
  await waitFor(
    'the copy to be refused',
    async () => (await metric(copy.node, 'quorate_object_delete_failures_total', { reason: 'denied' })) > 0,
  );
  const markKey = await waitFor(
    'it to say why',
    () => /an empty object at (\S+\.mark)/.exec(copy.node.logs.join())?.[1],
  );
  expect(await original.probe.readTexts(to)).toEqual(['old', 'new']);

  await original.node.terminate();
  await store.put(markKey, [], 0);
  await waitFor('the one object that the copy knows to go', async () => (await keysIn(store, to.topicId)).length === 1);
});

describe('two cores over a directory', () => {
  const deployment = useDeployment(1, { settings: BRISK, args: ['--cores', '2'] });

  test('both tier their partitions, and collect their objects', async () => {
    const node = deployment.node(0);
    const addresses = [node.address];
    addresses[CORE_ID_STEP] = node.address.replace(/\d+$/, (port) => String(Number(port) + 1));
    const probe = new Probe(addresses);
    onTestFinished(() => probe.close());
    const { topic } = await probe.createTopic(uniqueName('spread'), 2, TIERED);
    const partitions = range(2).map((partition) => ({ topic, partition }));
    for (const to of partitions) await probe.append(to, batchOf([`to ${to.partition}`]));
    for (const to of partitions) await untilAllRemote(probe, to);
    await node.terminate();
    await node.restart();
    expect(await Promise.all(partitions.map((to) => probe.readTexts(to)))).toEqual([['to 0'], ['to 1']]);
    const store = new DirectoryStore(join(node.dataDir, 'objects'));
    expect(await keysIn(store)).toHaveLength(2);
    await (await probe.anyClient()).send(DeleteTopics, 5, { topicNames: [topic], timeoutMs: 30_000 });
    await waitFor('the objects to go', async () => (await keysIn(store)).length === 0);
  });
});
