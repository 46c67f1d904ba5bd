import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { batchCompression, batchRecordCount } from '../wire/batch.js';
import { loadCodecs } from '../wire/compression/index.js';
import { ErrorCode } from '../wire/errors.js';
import { encodeBatch } from '../wire/records.js';
import { registerKafkajsCodecs } from './support/clients/kafkajs-codecs.js';
import { BRISK_KAFKAJS, kafkajsProducer, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { kcat } from './support/clients/kcat.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import {
  BRISK_CLEANER,
  EAGER,
  entriesOf,
  entryOf,
  fillWithHoles,
  keyedBatch,
  untilEntriesAre,
} from './support/compaction.js';
import { QUICK_GROUPS, SHAPES, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { ignoreClosedConnection } from './support/load.js';
import { scrape } from './support/metrics.js';
import { succeeded } from './support/probe.js';
import { batchesIn, commitOffset, fetchFrom, listOffset, recordsIn, SpecialTime } from './support/requests.js';
import { range } from './support/values.js';

const MiB = 1 << 20;
const DAY_MS = 86_400_000;
const SETTINGS = { ...BRISK_CLEANER, ...QUICK_GROUPS, ...STEADY_LEADERS, 'log.retention.check.interval.ms': 50 };

beforeAll(() => Promise.all([loadCodecs(), registerKafkajsCodecs()]));

async function passCount(node: BrokerNode): Promise<number> {
  return (await scrape(node)).get('quorate_compaction_passes_total')!;
}

/** Files come and go meanwhile. */
async function segmentBytes({ dataDir }: BrokerNode): Promise<number> {
  const directory = join(dataDir, 'segments');
  const sizeOf = (name: string) =>
    stat(join(directory, name)).then(
      ({ size }) => size,
      () => 0,
    );
  return (await Promise.all((await readdir(directory)).map(sizeOf))).reduce((sum, size) => sum + size, 0);
}

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: SETTINGS });

  test('kafkajs, librdkafka and kcat read a compacted log of every codec to its end, a batch at a time', async () => {
    const { addresses, probe } = deployment;
    const to = await probe.createTopic(uniqueName('holes'), 1, EAGER);
    const left = await fillWithHoles(probe, to);
    const stored = (await probe.readBatches(to)).filter((batch) => batchRecordCount(batch, 0) > 0);
    expect(stored.map((batch) => batchCompression(batch, 0))).toEqual([0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0]);

    const subscription = () => ({ addresses, topic: to.topic, groupId: uniqueName('group') });
    const consumers = await Promise.all([
      startKafkajsConsumer(subscription(), { ...BRISK_KAFKAJS, maxBytesPerPartition: 1 }),
      startLibrdkafkaConsumer(subscription(), { 'max.partition.fetch.bytes': 1, 'check.crcs': true }),
    ]);
    for (const { messages } of consumers) {
      await waitFor('the end of the log', () => messages.length >= left.length);
      expect(messages.map(entryOf)).toEqual(left);
    }
    const keys = await kcat(addresses, ['-C', '-t', to.topic, '-e', '-q', '-f', '%k,']);
    expect(String(keys)).toBe(left.map((entry) => `${entry.split('=')[0]},`).join(''));
  });

  test('a fetch and a search by time find the next record that is left', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('seek'), 1, EAGER);
    const batches = [['a=1'], ['b=1', 'a=2', 'a=3'], ['a=4'], ['a=5', 'c=1'], ['a=6']];
    for (const [index, texts] of batches.entries())
      await probe.append(to, keyedBatch(texts, { compression: 1, timestampMs: 1000 * (index + 1) }));
    await untilEntriesAre(probe, to, ['b=1', 'c=1', 'a=6']);
    const { client } = await probe.leader(to);
    const fetched = [];
    for (const offset of range(8)) {
      const reply = succeeded(await fetchFrom(client, to, offset, { partitionMaxBytes: 1 }));
      fetched.push((await recordsIn(batchesIn(reply))).map((record) => record.offset));
    }
    expect(fetched).toEqual([[1], [1], [6], [6], [6], [6], [6], [7]]);
    const times = [1, 2000, 2001, 4001, 5001, SpecialTime.Earliest];
    const found = await Promise.all(times.map(async (time) => (await listOffset(client, to, time)).offset));
    expect(found).toEqual([1, 1, 6, 7, -1, 0]);
  });

  test('a record without a key is refused', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('keyless'), 1, EAGER);
    const reply = await probe.produce(
      to,
      encodeBatch([{ key: null, value: Buffer.from('v'), timestampMs: Date.now() }]),
    );
    expect(reply).toMatchObject({
      errorCode: ErrorCode.InvalidRecord,
      errorMessage: expect.stringContaining('no key'),
    });
    expect(await probe.endOffset(to)).toBe(0);
  });

  test('retention takes old records under compact,delete, and never under compact alone', async () => {
    const { probe } = deployment;
    const kept = await probe.createTopic(uniqueName('kept'), 1, EAGER);
    const expiring = await probe.createTopic(uniqueName('expiring'), 1, {
      ...EAGER,
      'cleanup.policy': 'compact,delete',
    });
    for (const to of [kept, expiring])
      await probe.append(to, keyedBatch(['old=1'], { timestampMs: Date.now() - 2 * DAY_MS }));
    const { client } = await probe.leader(expiring);
    await waitFor('retention', async () => (await listOffset(client, expiring, SpecialTime.Earliest)).offset === 1);
    await probe.append(kept, keyedBatch(['new=1', 'new=2']));
    await untilEntriesAre(probe, kept, ['old=1', 'new=2']);
    expect(await listOffset((await probe.leader(kept)).client, kept, SpecialTime.Earliest)).toMatchObject({
      offset: 0,
    });
  });

  test('young records are left alone, and tombstones go once they are old', async () => {
    const { probe } = deployment;
    const config = { 'cleanup.policy': 'compact', 'segment.ms': 20, 'min.cleanable.dirty.ratio': 0 };
    const to = await probe.createTopic(uniqueName('lag'), 1, {
      ...config,
      'min.compaction.lag.ms': DAY_MS,
      'delete.retention.ms': 100,
    });
    await probe.append(to, keyedBatch(['a=1', 'b=1', 'a', 'b=2'], { timestampMs: Date.now() - 2 * DAY_MS }));
    await untilEntriesAre(probe, to, ['b=2']);
    await probe.append(to, keyedBatch(['c=1', 'c=2']));
    // Another topic shows that the cleaner has been round since.
    const witness = await probe.createTopic(uniqueName('witness'), 1, config);
    await probe.append(witness, keyedBatch(['c=1', 'c=2']));
    await untilEntriesAre(probe, witness, ['c=2']);
    expect(await entriesOf(probe, to)).toEqual(['b=2', 'c=1', 'c=2']);
  });

  test('aborted records go and hide nothing, and an open transaction holds compaction back', async () => {
    const { addresses, probe } = deployment;
    const to = await probe.createTopic(uniqueName('transactional'), 1, { ...EAGER, 'delete.retention.ms': 0 });
    const producer = await kafkajsProducer(addresses, { transactionalId: to.topic, maxInFlightRequests: 1 });
    const begin = async (value: string, ...keys: string[]) => {
      const transaction = await producer.transaction();
      await transaction.send({ topic: to.topic, messages: keys.map((key) => ({ key, value })) });
      return transaction;
    };
    const stored = async () => (await entriesOf(probe, to)).filter((entry) => /^[a-z]=/.test(entry));
    const untilStored = (wanted: string) => waitFor(wanted, async () => (await stored()).join() === wanted);
    await (await begin('1', 'a', 'b')).commit();
    await (await begin('2', 'b')).commit();
    await (await begin('3', 'a', 'c')).abort();
    const open = await begin('4', 'b', 'b');
    await untilStored('a=1,b=2,b=4,b=4');
    await open.commit();
    await untilStored('a=1,b=4');
    const subscription = () => ({ addresses, topic: to.topic, groupId: uniqueName('group') });
    const starting = [startKafkajsConsumer(subscription(), BRISK_KAFKAJS), startLibrdkafkaConsumer(subscription())];
    for (const { messages } of await Promise.all(starting)) {
      await waitFor('the end of the log', () => messages.length >= 2);
      expect(messages.map(entryOf)).toEqual(['a=1', 'b=4']);
    }
  });

  test("a coordinator's log stays small under heavy commits, and loads again", async () => {
    const { probe, nodes } = deployment;
    const of = await probe.createTopic(uniqueName('committed'));
    const { client } = await probe.coordinator('busy');
    const before = await Promise.all(nodes.map(segmentBytes));
    const metadata = 'm'.repeat(4000);
    for (const round of range(20))
      await Promise.all(range(200).map((index) => commitOffset(client, 'busy', of, 200 * round + index, { metadata })));
    for (const [index, node] of nodes.entries())
      await waitFor('16 MB of commits to shrink', async () => (await segmentBytes(node)) < before[index]! + 6 * MiB);
    await Promise.all(nodes.map((node) => node.kill()));
    await Promise.all(nodes.map((node) => node.restart()));
    expect(await probe.committedOffset('busy', of)).toBe(3999);
  });

  test('the latest acknowledged value of each key survives kill -9 in the middle of compaction', async () => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('crash'), 1, {
      ...EAGER,
      'segment.bytes': MiB,
      'delete.retention.ms': 0,
    });
    const padding = '.'.repeat(1000);
    /** A batch whose outcome is unknown is sent again. */
    const write = (texts: string[]) =>
      waitFor('an acknowledgement', async () => {
        const reply = await probe.produce(to, keyedBatch(texts)).catch(ignoreClosedConnection);
        return reply?.errorCode === ErrorCode.None;
      });
    const latest = new Map<number, string>();
    const writeRounds = async (from: number, count: number) => {
      for (const round of range(count).map((index) => from + index)) {
        const keys = range(300).map((index) => (round * 131 + index * 7) % 3000);
        const texts = keys.map((key) => ((key + round) % 5 === 0 ? `${key}` : `${key}=${round}${padding}`));
        await write(texts);
        for (const [index, key] of keys.entries()) {
          latest.delete(key);
          if (texts[index]!.includes('=')) latest.set(key, texts[index]!);
        }
      }
    };
    for (const kill of range(3)) {
      await writeRounds(30 * kill, 20);
      const victims = kill === 1 ? nodes : [deployment.node((await probe.leader(to)).nodeId)];
      const crash = async () => {
        await Promise.all(victims.map((node) => node.kill()));
        await Promise.all(victims.map((node) => node.restart()));
      };
      await Promise.all([writeRounds(30 * kill + 20, 10), crash()]);
    }
    await write(['last=1']);
    await untilEntriesAre(probe, to, [...latest.values(), 'last=1']);
    expect(await entriesOf(probe, to)).toHaveLength(latest.size + 1);
  });
});

describe('in a cluster', () => {
  const deployment = useDeployment(3, { settings: SETTINGS });

  test('a tombstone waits for a voter that is away, which then leads without the key', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('away'), 1, { ...EAGER, 'delete.retention.ms': 0 });
    await probe.append(to, keyedBatch(['gone=1', 'a=0', 'a=1']));
    await untilEntriesAre(probe, to, ['gone=1', 'a=1']);
    const leader = deployment.node((await probe.leader(to)).nodeId);
    const [away, other] = deployment.othersThan(leader) as [BrokerNode, BrokerNode];
    await away.kill();
    await probe.append(to, keyedBatch(['gone', 'a=2']));
    await untilEntriesAre(probe, to, ['gone', 'a=2']);
    await waitFor('the other follower to compact', async () => (await passCount(other)) > 0);
    await probe.append(to, keyedBatch(['a=3']));
    await untilEntriesAre(probe, to, ['gone', 'a=3']);

    await away.restart();
    await untilEntriesAre(probe, to, ['a=3']);
    // Whoever lacks the last record cannot be elected.
    await other.kill();
    await probe.append(to, keyedBatch(['b=1']));
    await leader.kill();
    await other.restart();
    expect((await probe.leader(to)).nodeId).toBe(away.nodeId);
    expect((await entriesOf(probe, to)).filter((entry) => entry !== 'gone')).toEqual(['a=3', 'b=1']);
  });
});
