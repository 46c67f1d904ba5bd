import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { Fetch } from '../wire/generated/fetch.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { QUICK_GROUPS, uniqueName, useDeployment } from './support/deployment.js';
import { batchesIn, fetchFrom, recordsIn, textsIn } from './support/requests.js';
import { batchOf, first, range, settlesWithin } from './support/values.js';

/** Longer than a test may take, so a fetch that returns was woken. */
const FOREVER_MS = 600_000;
const NO_RECORDS = Buffer.alloc(0);

const deployment = useDeployment(1, { settings: QUICK_GROUPS });

async function topicWith(...batches: Buffer[]) {
  const from = await deployment.probe.createTopic(uniqueName('fetch'));
  await deployment.probe.append(from, ...batches);
  return { from, client: await deployment.probe.connect() };
}

test.each([
  { how: 'without a session', sessionEpoch: -1 },
  { how: 'asking for a session', sessionEpoch: 0 },
])('an idle fetch $how waits out its time, then reports the watermarks', async ({ sessionEpoch }) => {
  const { from, client } = await topicWith(batchOf(['a', 'b']));
  const topics = [{ topic: from.topic, partitions: [{ partition: 0, fetchOffset: 2, partitionMaxBytes: 1000 }] }];

  const startMs = performance.now();
  const reply = await client.send(Fetch, 11, { maxWaitMs: 500, minBytes: 1, isolationLevel: 1, sessionEpoch, topics });

  expect(performance.now() - startMs).toBeGreaterThan(450);
  expect(first(reply.responses).partitions).toMatchObject([
    {
      errorCode: ErrorCode.None,
      highWatermark: 2,
      lastStableOffset: 2,
      logStartOffset: 0,
      preferredReadReplica: -1,
      records: NO_RECORDS,
    },
  ]);
});

test('a waiting fetch returns once enough bytes have arrived, and not before', async () => {
  const { from, client } = await topicWith();
  const waiting = fetchFrom(client, from, 0, { maxWaitMs: FOREVER_MS, minBytes: 1000 });

  await deployment.probe.append(from, batchOf(['small']));
  expect(await settlesWithin(waiting, 300)).toBe(false);
  await deployment.probe.append(from, batchOf(['x'.repeat(1000)]));
  expect(batchesIn(await waiting)).toHaveLength(2);
});

test('a fetch from the middle of a batch gets that whole batch', async () => {
  const { from, client } = await topicWith(batchOf(['a', 'b']), batchOf(['c', 'd', 'e']), batchOf(['f']));
  expect(await textsIn(batchesIn(await fetchFrom(client, from, 3)))).toEqual(['c', 'd', 'e', 'f']);
});

test.each(['partitionMaxBytes', 'maxBytes'])(
  '%s is kept to, in whole batches, but the first batch always comes',
  async (limit) => {
    const batch = batchOf(['x'.repeat(1000)]);
    const { from, client } = await topicWith(batch, batch, batch, batch);
    const sizeAt = async (limitBytes: number) =>
      (await fetchFrom(client, from, 0, { [limit]: limitBytes })).records?.length;

    expect(await sizeAt(1)).toBe(batch.length);
    expect(await sizeAt(3 * batch.length)).toBe(3 * batch.length);
    expect(await sizeAt(2 * batch.length + 10)).toBe(2 * batch.length);
  },
);

test('partitions are served in request order, and only the first with data may exceed the limit', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('order'), 3);
  for (const partition of [0, 1]) await probe.append({ topic, partition }, batchOf(['x'.repeat(1000)]));
  const partitions = [2, 1, 0].map((partition) => ({ partition, fetchOffset: 0, partitionMaxBytes: 1 << 20 }));

  const reply = await (await probe.connect()).send(Fetch, 11, { maxBytes: 100, topics: [{ topic, partitions }] });

  const served = reply.responses.flatMap((response) => response.partitions);
  expect(served.map((found) => [found.partitionIndex, found.highWatermark, batchesIn(found).length])).toEqual([
    [2, 0, 0],
    [1, 1, 1],
    [0, 1, 0],
  ]);
});

test('kafkajs with a one-byte limit still gets a 126 KB record', async () => {
  const value = Buffer.alloc(126_000, 'v');
  const { from } = await topicWith(batchOf([value]));
  const subscription = { addresses: deployment.addresses, topic: from.topic, groupId: uniqueName('group') };

  const consumer = await startKafkajsConsumer(subscription, { ...BRISK_KAFKAJS, maxBytesPerPartition: 1 });

  expect((await waitFor('the record', () => consumer.messages[0])).value?.equals(value)).toBe(true);
});

test('errors come at once, with empty records and never null', async () => {
  const { from, client } = await topicWith(batchOf(['a']));
  const { epoch } = await deployment.probe.leader(from);
  const options = { maxWaitMs: FOREVER_MS };

  const replies = [
    await fetchFrom(client, from, 2, options),
    await fetchFrom(client, from, -1, options),
    await fetchFrom(client, { ...from, partition: 1 }, 0, options),
    await fetchFrom(client, { topic: 'missing', partition: 0 }, 0, options),
    await fetchFrom(client, from, 0, { ...options, currentLeaderEpoch: epoch + 1 }),
  ];

  expect(replies).toMatchObject(
    [
      ErrorCode.OffsetOutOfRange,
      ErrorCode.OffsetOutOfRange,
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.UnknownLeaderEpoch,
    ].map((errorCode) => ({ errorCode, records: NO_RECORDS })),
  );
});

test('any offset can be fetched from disk after a restart', async () => {
  const sizes = range(200).map((index) => (index % 50 === 7 ? 600_000 : 1 + ((index * 997) % 9000)));
  const { from } = await topicWith(...sizes.map((sizeBytes) => batchOf([Buffer.alloc(sizeBytes)])));
  await deployment.node(0).terminate();
  await deployment.node(0).restart();

  const { client } = await deployment.probe.leader(from);
  for (const [offset, sizeBytes] of sizes.entries()) {
    const records = await recordsIn(batchesIn(await fetchFrom(client, from, offset, { partitionMaxBytes: 1 })));
    expect(records.map((record) => [record.offset, record.value?.length])).toEqual([[offset, sizeBytes]]);
  }
});
