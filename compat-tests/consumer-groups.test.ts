import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { encodeBatch } from '../wire/records.js';
import type { Subscription } from './support/clients/client.js';
import { BRISK_KAFKAJS, kafkajsAdmin, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { evenlyShared, sharingSteps, textsOf } from './support/clients/sharing.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from './support/deployment.js';
import { describeGroup } from './support/member.js';
import { range } from './support/values.js';

const BRISK_LIBRDKAFKA = { 'heartbeat.interval.ms': 200, 'fetch.wait.max.ms': 100 };

const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });

const kafkajs = (subscription: Subscription) => startKafkajsConsumer(subscription, BRISK_KAFKAJS);
const librdkafka = (subscription: Subscription, config = {}) =>
  startLibrdkafkaConsumer(subscription, { ...BRISK_LIBRDKAFKA, ...config });
const { subscribe, deliver, committedAll } = sharingSteps(deployment);

test.each([
  { name: 'kafkajs', start: kafkajs },
  { name: 'librdkafka', start: librdkafka },
])('eager $name members share the partitions and hand them over, reading each record once', async ({ start }) => {
  const subscription = await subscribe();
  const elder = await start(subscription);
  const sent = await deliver(subscription, 'alone', elder);

  const younger = await start(subscription);
  await evenlyShared(elder, younger);
  sent.push(...(await deliver(subscription, 'shared', elder, younger)));
  expect(textsOf(younger).sort()).toEqual(younger.assignment.map((partition) => `shared ${partition}`));

  await elder.stop();
  await evenlyShared(younger);
  sent.push(...(await deliver(subscription, 'inherited', younger)));
  expect(textsOf(elder, younger).sort()).toEqual(sent.sort());
});

test('a cooperative member gives up only the partitions that move', async () => {
  const subscription = await subscribe();
  const cooperative = { 'partition.assignment.strategy': 'cooperative-sticky' };
  const elder = await librdkafka(subscription, cooperative);
  const sent = await deliver(subscription, 'alone', elder);

  const younger = await librdkafka(subscription, cooperative);
  await evenlyShared(elder, younger);
  expect(elder.revoked.toSorted((a, b) => a - b)).toEqual(younger.assignment);

  sent.push(...(await deliver(subscription, 'shared', elder, younger)));
  expect(new Set(textsOf(elder, younger))).toEqual(new Set(sent));
  expect(await describeGroup(deployment.probe, subscription.groupId)).toMatchObject({
    protocolData: 'cooperative-sticky',
  });
});

test('a static member restarts without a rebalance, and a duplicate of it fences the older one', async () => {
  const subscription = await subscribe();
  const startAs = (instanceId: string) => librdkafka(subscription, { 'group.instance.id': instanceId });
  const [steady, original] = [await startAs('steady'), await startAs('restless')];
  await evenlyShared(steady, original);
  const share = original.assignment;
  const revokedCount = steady.revoked.length;

  await original.stop();
  const restarted = await startAs('restless');
  await deliver(subscription, 'after', steady, restarted);
  expect(restarted.assignment).toEqual(share);
  expect(steady.revoked).toHaveLength(revokedCount);

  await startAs('restless');
  expect(await waitFor('the older one to be fenced', () => restarted.fatalErrors[0])).toMatch(/fenced/i);
});

test('a stopped group shows its offsets, and can be reset by offset and by time', async () => {
  const subscription = await subscribe(1);
  const { addresses, topic, groupId } = subscription;
  const startMs = Date.now() - 60_000;
  const records = range(10).map((index) => ({
    key: null,
    value: Buffer.from(String(index)),
    timestampMs: startMs + 1000 * index,
  }));
  await deployment.probe.append({ topic, partition: 0 }, encodeBatch(records));
  const admin = await kafkajsAdmin(addresses);
  const readToEnd = async (start: typeof kafkajs) => {
    const member = await start(subscription);
    await waitFor('the last record', () => textsOf(member).includes('9'));
    await member.stop();
    return textsOf(member).join('');
  };

  expect(await readToEnd(librdkafka)).toBe('0123456789');
  expect((await admin.describeGroups([groupId])).groups).toMatchObject([{ state: 'Empty', members: [] }]);
  expect(await admin.fetchOffsets({ groupId })).toMatchObject([
    { topic, partitions: [{ partition: 0, offset: '10' }] },
  ]);
  expect((await admin.listGroups()).groups).toContainEqual({ groupId, protocolType: 'consumer' });

  await admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: '7' }] });
  expect(await readToEnd(librdkafka)).toBe('789');

  await admin.setOffsets({
    groupId,
    topic,
    partitions: await admin.fetchTopicOffsetsByTimestamp(topic, startMs + 3500),
  });
  expect(await readToEnd(kafkajs)).toBe('456789');
});

test('a group carries on from its offsets when its coordinator dies, and takes in a new member', async () => {
  const { probe } = deployment;
  const subscription = await subscribe();
  const { groupId } = subscription;
  const elder = await librdkafka(subscription, { 'auto.commit.interval.ms': 100 });
  const sent = await deliver(subscription, 'before', elder);
  await committedAll(subscription, 1);

  await deployment.node((await probe.coordinator(groupId)).nodeId).kill();
  const younger = await librdkafka(subscription);
  await evenlyShared(elder, younger);
  sent.push(...(await deliver(subscription, 'after', elder, younger)));
  expect(textsOf(elder, younger).sort()).toEqual(sent.sort());
});
