import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { ConsumerGroupDescribe } from '../wire/generated/consumer-group-describe.js';
import type { Subscription } from './support/clients/client.js';
import { BRISK_KAFKAJS, kafkajsAdmin, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { evenlyShared, PARTITION_COUNT, sharingSteps, textsOf } from './support/clients/sharing.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from './support/deployment.js';
import { Transactor } from './support/transactor.js';
import { first } from './support/values.js';

const deployment = useDeployment(3, {
  settings: { ...QUICK_GROUPS, ...STEADY_LEADERS, 'group.consumer.heartbeat.interval.ms': 200 },
});
const { subscribe, deliver, committedAll } = sharingSteps(deployment);

const BRISK = { 'fetch.wait.max.ms': 100, 'auto.commit.interval.ms': 100 };
const consumer = (subscription: Subscription, config = {}) =>
  startLibrdkafkaConsumer(subscription, { 'group.protocol': 'consumer', ...BRISK, ...config });
const classic = (strategy: string) => (subscription: Subscription) =>
  startLibrdkafkaConsumer(subscription, {
    ...BRISK,
    'heartbeat.interval.ms': 200,
    'partition.assignment.strategy': strategy,
  });

async function describeGroup({ groupId }: Subscription) {
  const { client } = await deployment.probe.coordinator(groupId);
  return first((await client.send(ConsumerGroupDescribe, 1, { groupIds: [groupId] })).groups);
}

test.each(['uniform', 'range'])(
  '%s: members give up only what moves, and read each record once',
  async (assignorName) => {
    const subscription = await subscribe();
    const config = { 'group.remote.assignor': assignorName, 'group.instance.id': 'first' };
    const elder = await consumer(subscription, config);
    const sent = await deliver(subscription, 'alone', elder);
    const younger = await consumer(subscription);
    await evenlyShared(elder, younger);
    expect(elder.revoked.toSorted((a, b) => a - b)).toEqual(younger.assignment);
    sent.push(...(await deliver(subscription, 'shared', elder, younger)));
    expect(await describeGroup(subscription)).toMatchObject({ groupState: 'Stable', assignorName });

    await younger.stop();
    await evenlyShared(elder);
    sent.push(...(await deliver(subscription, 'inherited', elder)));
    expect(textsOf(elder, younger).sort()).toEqual(sent.sort());
  },
);

test("a transaction commits offsets in a member's old epoch only for the partitions that it has kept", async () => {
  const subscription = await subscribe();
  const { topic, groupId } = subscription;
  const elder = await consumer(subscription);
  await evenlyShared(elder);
  const { memberId, memberEpoch } = first((await describeGroup(subscription)).members);
  const younger = await consumer(subscription);
  await evenlyShared(elder, younger);

  const producer = await Transactor.start(deployment.probe, 2);
  const commit = ({ assignment }: typeof elder, version: number, as = memberId) => {
    const claim = { memberId: as, generationIdOrMemberEpoch: memberEpoch };
    return producer.commitOffset(groupId, { topic, partition: first(assignment) }, 0, claim, version);
  };
  expect([
    await commit(elder, 5),
    await commit(younger, 5),
    await commit(younger, 6),
    await commit(elder, 5, 'stranger'),
  ]).toEqual([ErrorCode.None, ErrorCode.IllegalGeneration, ErrorCode.StaleMemberEpoch, ErrorCode.UnknownMemberId]);
  expect(await producer.end(true)).toBe(ErrorCode.None);
});

test('a static member restarts without a rebalance, and a duplicate of it is refused', async () => {
  const subscription = await subscribe();
  const startAs = (instanceId: string) => consumer(subscription, { 'group.instance.id': instanceId });
  const [steady, original] = [await startAs('steady'), await startAs('restless')];
  await evenlyShared(steady, original);
  const [share, { groupEpoch }] = [original.assignment, await describeGroup(subscription)];

  await original.stop();
  const restarted = await startAs('restless');
  await deliver(subscription, 'after', steady, restarted);
  expect([restarted.assignment, (await describeGroup(subscription)).groupEpoch]).toEqual([share, groupEpoch]);

  const duplicate = await startAs('restless');
  expect(await waitFor('the duplicate to be refused', () => duplicate.fatalErrors[0])).toMatch(/instance id/i);
});

test('a pattern follows a topic as it is created, grown and deleted', async () => {
  const subscription = { addresses: deployment.addresses, topic: 'events-7', groupId: 'by-pattern' };
  const member = await consumer({ ...subscription, topic: '^events-\\d+' });
  await waitFor('the member to join', async () => (await describeGroup(subscription)).groupState === 'Stable');
  const { topic } = await deployment.probe.createTopic(subscription.topic, 1);
  await waitFor('the new topic', () => member.assignment.length === 1);
  const admin = await kafkajsAdmin(deployment.addresses);
  await admin.createPartitions({ topicPartitions: [{ topic, count: PARTITION_COUNT }] });
  const sent = await deliver(subscription, 'grown', member);
  expect(textsOf(member).sort()).toEqual(sent);
  await admin.deleteTopics({ topics: [topic] });
  await waitFor('the topic to be revoked', () => member.assignment.length === 0);
});

test.each([
  { name: 'kafkajs', start: (subscription: Subscription) => startKafkajsConsumer(subscription, BRISK_KAFKAJS) },
  { name: 'eager librdkafka', start: classic('range') },
  { name: 'cooperative librdkafka', start: classic('cooperative-sticky') },
])('a group of $name is upgraded and rolled back while it reads', async ({ start }) => {
  const subscription = await subscribe();
  const elder = await start(subscription);
  const sent = await deliver(subscription, 'classic', elder);
  await committedAll(subscription, 1);
  const upgraded = await consumer(subscription);
  await evenlyShared(elder, upgraded);
  sent.push(...(await deliver(subscription, 'mixed', elder, upgraded)));
  await committedAll(subscription, 2);

  await elder.stop();
  const reverted = await start(subscription);
  await evenlyShared(reverted, upgraded);
  await upgraded.stop();
  await evenlyShared(reverted);
  sent.push(...(await deliver(subscription, 'reverted', reverted)));
  expect(textsOf(elder, upgraded, reverted).sort()).toEqual(sent.sort());
});

test('a group does not rebalance when its coordinator dies, and then takes a change of members', async () => {
  const subscription = await subscribe();
  const [elder, younger] = [await consumer(subscription), await consumer(subscription)];
  await evenlyShared(elder, younger);
  const sent = await deliver(subscription, 'before', elder, younger);
  await committedAll(subscription, 1);
  const before = await describeGroup(subscription);
  const revokedCount = elder.revoked.length + younger.revoked.length;

  await deployment.node((await deployment.probe.coordinator(subscription.groupId)).nodeId).kill();
  sent.push(...(await deliver(subscription, 'after', elder, younger)));
  await committedAll(subscription, 2);
  const after = await describeGroup(subscription);
  expect({ ...after, members: new Set(after.members) }).toEqual({ ...before, members: new Set(before.members) });
  expect(elder.revoked.length + younger.revoked.length).toBe(revokedCount);

  await elder.stop();
  await evenlyShared(younger);
  sent.push(...(await deliver(subscription, 'inherited', younger)));
  expect(textsOf(elder, younger).sort()).toEqual(sent.sort());
});
