import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { type Child, waitFor } from '../../../scripts/cluster/index.js';
import { batchIsControl } from '../../../wire/batch.js';
import { setConfigs, topicResource } from '../../support/admin-requests.js';
import { startLibrdkafkaConsumer } from '../../support/clients/librdkafka.js';
import { BRISK_CLEANER } from '../../support/compaction.js';
import { QUICK_GROUPS, useDeployment } from '../../support/deployment.js';
import { succeeded } from '../../support/probe.js';
import { listOffset, SpecialTime, textsIn } from '../../support/requests.js';
import { batchOf, range } from '../../support/values.js';
import { spawnJava } from '../java.js';
import { supervised, testDir } from './process.js';

const PARTITIONS = range(3);
const WORDS = range(30).map((index) => `word${index}`);
const FEED_PAUSE_MS = 50;
// Streams derives these from the names in WordCount.java.
const [GROUP, REPARTITION, CHANGELOG] = ['count', 'count-words-repartition', 'count-counts-changelog'];

const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...BRISK_CLEANER } });

/** Each start has an empty state directory. */
async function startWordCount(): Promise<Child> {
  const words = ['-Dlog4j2.level=WARN', 'WordCount', deployment.addresses.join(), await testDir('streams')];
  const application = supervised(await spawnJava(words));
  await application.waitUntil('Streams to run', () => application.lines.includes('state RUNNING'));
  return application;
}

/** Resolves to a function that writes every word once, and exactly once although brokers die. */
async function lineWriter(): Promise<() => Promise<void>> {
  const { probe } = deployment;
  const producer = await probe.newProducer();
  let baseSequence = 0;
  return async () => {
    for (const partition of PARTITIONS) {
      const line = WORDS.filter((_, index) => index % PARTITIONS.length === partition).join(' ');
      const batch = batchOf([line], { ...producer, baseSequence });
      await waitFor('a line to be stored', async () =>
        succeeded(await probe.produce({ topic: 'lines', partition }, batch)),
      );
    }
    baseSequence++;
  };
}

/** Waits until every task that counts has committed words that it has not been sent yet. */
async function untilProgress(application: Child): Promise<void> {
  const { probe } = deployment;
  for (const partition of PARTITIONS) {
    const of = { topic: REPARTITION, partition };
    const endOffset = await probe.endOffset(of);
    await application.waitUntil(
      `task ${partition} to commit`,
      async () => (await probe.committedOffset(GROUP, of)) > endOffset,
    );
  }
}

/** Resolves to the number of rounds of words that were written meanwhile. */
async function killEachNodeUnderLoad(application: Child, writeRound: () => Promise<void>): Promise<number> {
  const feed = { isOn: true, roundCount: 0 };
  onTestFinished(() => void (feed.isOn = false));
  const write = async () => {
    for (; feed.isOn; feed.roundCount++) await Promise.all([writeRound(), sleep(FEED_PAUSE_MS)]);
  };
  const kill = async () => {
    await untilProgress(application);
    // In turn, so that every leader and both coordinators are hit.
    for (const node of deployment.nodes) {
      await node.kill();
      await untilProgress(application);
      await node.restart();
      await deployment.probe.waitUntilInSync(CHANGELOG);
    }
    feed.isOn = false;
  };
  await Promise.all([write(), kill()]);
  return feed.roundCount;
}

async function changelogRecordCount(): Promise<number> {
  let count = 0;
  for (const partition of PARTITIONS) {
    const batches = await deployment.probe.readBatches({ topic: CHANGELOG, partition });
    count += (await textsIn(batches.filter((batch) => !batchIsControl(batch, 0)))).length;
  }
  return count;
}

test('a Streams word count is exact through kill -9 of each broker, and restores from its compacted changelog', async () => {
  const { addresses, probe } = deployment;
  for (const topic of ['lines', 'totals']) await probe.createTopic(topic, PARTITIONS.length);
  const writeRound = await lineWriter();
  const original = await startWordCount();
  const roundCount = await killEachNodeUnderLoad(original, writeRound);

  const reader = { addresses, topic: 'totals', groupId: 'readers' };
  const { messages } = await startLibrdkafkaConsumer(reader, { 'isolation.level': 'read_committed' });
  const expectCountsUpTo = async (total: number, application: Child) => {
    await application.waitUntil(`counts up to ${total}`, () => messages.length >= total * WORDS.length);
    for (const word of WORDS) {
      const counts = messages.filter(({ key }) => key === word).map(({ value }) => Number(value));
      expect(counts, `the counts of ${word}`).toEqual(range(total).map((index) => index + 1));
    }
  };
  await expectCountsUpTo(roundCount, original);
  await original.end('SIGTERM');

  succeeded(await setConfigs(await probe.anyClient(), topicResource(CHANGELOG), { 'max.compaction.lag.ms': '20' }));
  await waitFor('one record for each word', async () => (await changelogRecordCount()) === WORDS.length);
  const successor = await startWordCount();
  await writeRound();
  await expectCountsUpTo(roundCount + 1, successor);
  const restored = PARTITIONS.map((partition) =>
    successor.lines.find((line) => line.startsWith(`restored ${partition} `)),
  );
  expect(restored.reduce((sum, line) => sum + Number(line?.split(' ')[2]), 0)).toBe(WORDS.length);

  const purged = { topic: REPARTITION, partition: 0 };
  const start = await listOffset((await probe.leader(purged)).client, purged, SpecialTime.Earliest);
  expect(start.offset, 'the first offset that Streams has not deleted').toBeGreaterThan(0);
}, 360_000);
