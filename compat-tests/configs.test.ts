import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { ConsumerGroupHeartbeat } from '../wire/generated/consumer-group-heartbeat.js';
import { CreatePartitions } from '../wire/generated/create-partitions.js';
import { DescribeCluster } from '../wire/generated/describe-cluster.js';
import { DescribeConfigs } from '../wire/generated/describe-configs.js';
import { DescribeLogDirs } from '../wire/generated/describe-log-dirs.js';
import { IncrementalAlterConfigs } from '../wire/generated/incremental-alter-configs.js';
import { ListConfigResources } from '../wire/generated/list-config-resources.js';
import { Metadata } from '../wire/generated/metadata.js';
import { brokerResource, describeConfig, setConfigs, topicResource } from './support/admin-requests.js';
import { STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { succeeded } from './support/probe.js';
import { batchOf, first, range } from './support/values.js';

const deployment = useDeployment(3, { settings: STEADY_LEADERS });

const everyNode = () => Promise.all(deployment.nodes.map(({ nodeId }) => deployment.probe.connect(nodeId)));

async function restartAll(): Promise<void> {
  await Promise.all(deployment.nodes.map((node) => node.kill()));
  await Promise.all(deployment.nodes.map((node) => node.restart()));
}

test("a broker's configs have the keys that Debezium and UIs read, and no message, which sarama takes for an error", async () => {
  const resources = [{ ...brokerResource(1), configurationKeys: null }];
  const { results } = await (await deployment.probe.connect(1)).send(DescribeConfigs, 2, { resources });

  expect(results).toMatchObject([{ errorCode: 0, errorMessage: null }]);
  expect(Object.fromEntries(first(results).configs.map(({ name, value }) => [name, value]))).toMatchObject({
    'default.replication.factor': '3',
    'num.partitions': '1',
    'delete.topic.enable': 'true',
    'log.cleanup.policy': 'delete',
    'log.retention.hours': '24',
    'message.max.bytes': '1048588',
    'inter.broker.protocol.version': '4.4',
  });
});

test('provisioning an existing topic leaves its other configs alone, and every node says so at once', async () => {
  const { topic } = await deployment.probe.createTopic(uniqueName('provisioned'), 1, { 'segment.ms': 5000 });
  const clients = await everyNode();

  for (const round of range(12)) {
    const value = String(1e9 + round);
    succeeded(await setConfigs(clients[round % 3]!, topicResource(topic), { 'retention.ms': value }));
    const seen = await Promise.all(
      clients.map((client) => describeConfig(client, topicResource(topic), 'retention.ms')),
    );
    expect(seen.map((config) => config.value)).toEqual([value, value, value]);
  }
  expect(await describeConfig(first(clients), topicResource(topic), 'segment.ms')).toMatchObject({ value: '5000' });
});

test('concurrent changes through every node lose none of each other', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('contended'));
  const name = 'leader.replication.throttled.replicas';
  const items = range(24).map((index) => `${index}:0`);

  await Promise.all([
    ...items.map(async (value, at) => {
      const resources = [{ ...topicResource(topic), configs: [{ name, value, configOperation: 2 }] }];
      succeeded(first((await (await probe.connect(at % 3)).send(IncrementalAlterConfigs, 1, { resources })).responses));
    }),
    probe
      .connect(1)
      .then((client) =>
        client.send(CreatePartitions, 3, { topics: [{ name: topic, count: 3, assignments: null }], timeoutMs: 30_000 }),
      ),
  ]);

  const { value } = await describeConfig(await probe.connect(), topicResource(topic), name);
  expect(value?.split(',').sort()).toEqual(items.sort());
  expect(await probe.partitionsOf(topic)).toHaveLength(3);
});

test('cluster defaults, topic configs and added partitions take effect everywhere, and outlast a restart', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('defaults'), 2);
  const roomy = await probe.createTopic(uniqueName('roomy'));
  const { clusterId } = await probe.metadata();
  const client = await probe.connect();
  const topics = [{ name: topic, count: 6, assignments: null }];
  succeeded(first((await client.send(CreatePartitions, 3, { topics, timeoutMs: 30_000 })).results));
  const partitions = await probe.partitionsOf(topic);
  for (const to of partitions) await probe.append(to, batchOf([`in ${to.partition}`]));
  succeeded(await setConfigs(client, topicResource(roomy.topic), { 'max.message.bytes': '5000' }));
  succeeded(await setConfigs(client, brokerResource(''), { 'message.max.bytes': '500' }));
  onTestFinished(async () => {
    succeeded(await setConfigs(await probe.connect(), brokerResource(''), { 'message.max.bytes': null }));
    probe.close();
  });
  const expectInForce = async () => {
    for (const each of await everyNode())
      expect(await describeConfig(each, topicResource(topic), 'max.message.bytes')).toMatchObject({
        value: '500',
        configSource: 3,
      });
    const large = () => batchOf(['x'.repeat(1000)]);
    for (const to of partitions) expect((await probe.produce(to, large())).errorCode).toBe(ErrorCode.MessageTooLarge);
    await probe.append(roomy, large());
  };

  await expectInForce();
  await restartAll();
  await expectInForce();

  expect((await probe.readTopic(topic)).map(({ value }) => String(value))).toEqual(range(6).map((at) => `in ${at}`));
  for (const each of await everyNode()) expect(await each.send(DescribeCluster, 1, {})).toMatchObject({ clusterId });
});

test("a group's own heartbeat interval reaches its members, whatever its id holds", async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('timed'));
  const groupId = 'a/b/../ü \0';
  const group = { resourceType: 32, resourceName: groupId };
  const name = 'consumer.heartbeat.interval.ms';
  const { client } = await probe.coordinator(groupId);
  const listed = async () => (await client.send(ListConfigResources, 1, { resourceTypes: [32] })).configResources;

  // Below the interval of a rebalance, so it applies in any state of the group.
  succeeded(await setConfigs(await probe.connect(), group, { [name]: '7' }));

  expect(await describeConfig(client, group, name)).toMatchObject({ value: '7', configSource: 8 });
  expect(await listed()).toEqual([group]);
  const joining = {
    groupId,
    memberId: 'm',
    rebalanceTimeoutMs: 1000,
    subscribedTopicNames: [topic],
    topicPartitions: [],
  };
  expect(await client.send(ConsumerGroupHeartbeat, 1, joining)).toMatchObject({ errorCode: 0, heartbeatIntervalMs: 7 });
  succeeded(await setConfigs(client, group, { [name]: null }));
  expect(await listed()).toEqual([]);
});

test('every node gives the sizes of its copies, and leaves the internal ones out', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('sized'));
  const batch = batchOf(['x'.repeat(100)]);
  await probe.append(to, batch);
  const visible = (await (await probe.connect()).send(Metadata, 12, { topics: null })).topics.map(({ name }) => name);

  for (const client of await everyNode()) {
    const directory = await waitFor('the copy', async () => {
      const found = first((await client.send(DescribeLogDirs, 4, { topics: null })).results);
      return found.topics.find(({ name }) => name === to.topic)?.partitions[0]?.partitionSize === batch.length && found;
    });
    expect(directory.topics.map(({ name }) => name).sort()).toEqual(visible.sort((a, b) => (a! < b! ? -1 : 1)));
    expect(directory.usableBytes).toBeGreaterThan(0);
  }
});
