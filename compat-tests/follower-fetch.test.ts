import { describe, expect, test } from 'vitest';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import type { Subscription } from './support/clients/client.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { QUICK_GROUPS, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { batchesIn, fetchFrom, textsIn } from './support/requests.js';
import { batchOf, range } from './support/values.js';

const ZONES = ['zone-a', 'zone-b', 'zone-c'];

describe('a consumer that names its zone', () => {
  const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });

  async function prepare() {
    const { probe } = deployment;
    const partition = await probe.createTopic(uniqueName('zoned'), 1);
    await probe.append(partition, batchOf(['0']));
    const leader = deployment.node((await probe.describePartition(partition)).leaderId);
    const [near, far] = deployment.othersThan(leader) as [BrokerNode, BrokerNode];
    const rackId = ZONES[near.nodeId]!;
    const fetchAt = async ({ nodeId }: BrokerNode, offset: number, options = {}) =>
      fetchFrom(await probe.connect(nodeId), partition, offset, { rackId, ...options });
    await waitFor('the redirect', async () => (await fetchAt(leader, 1)).preferredReadReplica === near.nodeId);
    return { probe, partition, leader, near, far, rackId, fetchAt };
  }

  const fetchedBytes = async (node: BrokerNode) =>
    (await scrape(node)).get('quorate_fetched_bytes_total{tenant="default"}') ?? 0;

  test('is sent to the replica there, and only that one serves it', async () => {
    const { leader, near, far, fetchAt } = await prepare();
    const redirected = await fetchAt(leader, 0, { maxWaitMs: 600_000 });
    expect([redirected.errorCode, redirected.preferredReadReplica, batchesIn(redirected)]).toEqual([
      0,
      near.nodeId,
      [],
    ]);
    expect(await textsIn(batchesIn(await fetchAt(near, 0, { maxWaitMs: 600_000 })))).toEqual(['0']);
    expect((await fetchAt(far, 0)).errorCode).toBe(ErrorCode.NotLeaderOrFollower);
    expect((await fetchAt(near, 0, { rackId: '' })).errorCode).toBe(ErrorCode.NotLeaderOrFollower);
    expect(await textsIn(batchesIn(await fetchAt(leader, 0, { version: 11 })))).toEqual(['0']);
    for (const rackId of [ZONES[leader.nodeId], 'elsewhere']) {
      expect(await textsIn(batchesIn(await fetchAt(leader, 0, { rackId })))).toEqual(['0']);
    }
  });

  test('is woken by a commit that no later append announces', async () => {
    const { probe, partition, near, fetchAt } = await prepare();
    for (const offset of [1, 2, 3]) {
      const waiting = fetchAt(near, offset, { maxWaitMs: 600_000 });
      await probe.append(partition, batchOf([String(offset)]));
      expect(await textsIn(batchesIn(await waiting))).toEqual([String(offset)]);
      await waitFor(
        'the same offset at the follower',
        async () => (await fetchAt(near, offset + 1)).highWatermark > offset,
      );
    }
  });

  test('hears from the leader alone that an offset is out of range', async () => {
    const { leader, near, fetchAt } = await prepare();
    expect(await fetchAt(near, 5)).toMatchObject({ errorCode: ErrorCode.None, preferredReadReplica: leader.nodeId });
    expect((await fetchAt(leader, 5)).errorCode).toBe(ErrorCode.OffsetOutOfRange);
  });

  const CONSUMERS = {
    kafkajs: (subscription: Subscription, rackId: string) =>
      startKafkajsConsumer(subscription, { ...BRISK_KAFKAJS, sessionTimeout: 6000, rackId }),
    librdkafka: (subscription: Subscription, rackId: string) =>
      startLibrdkafkaConsumer(subscription, { 'client.rack': rackId }),
  };

  test.each([
    { client: 'librdkafka', source: 'near', victim: 'leader' },
    { client: 'librdkafka', source: 'near', victim: 'near' },
    { client: 'kafkajs', source: 'leader', victim: 'near' },
  ] as const)('$client reads from $source, and carries on when $victim dies', async ({ client, source, victim }) => {
    const prepared = await prepare();
    const { probe, partition, leader, near, rackId } = prepared;
    const before = await Promise.all([leader, near].map(fetchedBytes));
    const subscription = { addresses: deployment.addresses, topic: partition.topic, groupId: uniqueName(client) };
    const consumer = await CONSUMERS[client](subscription, rackId);
    const texts = () => consumer.messages.map(({ value }) => String(value));
    await probe.append(partition, batchOf(['1']));
    await waitFor('two records', () => texts().length >= 2);
    const after = await Promise.all([leader, near].map(fetchedBytes));
    expect(after.map((bytes, at) => bytes > before[at]!)).toEqual([source === 'leader', source === 'near']);

    await prepared[victim].kill();
    await waitFor('a leader', async () => (await probe.produce(partition, batchOf(['2']))).errorCode === 0);
    await waitFor('the third record', () => texts().includes('2'));
    // Offsets that were not committed yet may be read again.
    expect([...new Set(texts())]).toEqual(range(3).map(String));
  });
});
