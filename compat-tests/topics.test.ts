import { ConfigResourceTypes } from 'kafkajs';
import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { CreateTopics, type CreateTopicsRequestInput } from '../wire/generated/create-topics.js';
import { DeleteTopics } from '../wire/generated/delete-topics.js';
import { DescribeConfigs } from '../wire/generated/describe-configs.js';
import { Fetch } from '../wire/generated/fetch.js';
import { FindCoordinator } from '../wire/generated/find-coordinator.js';
import { Metadata } from '../wire/generated/metadata.js';
import { BRISK_KAFKAJS, kafkajsAdmin, kafkajsProducer, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { QUICK_GROUPS, SHAPES, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { commitOffset, fetchFrom, produce } from './support/requests.js';
import { batchOf, first, range } from './support/values.js';

const ConfigSource = { Topic: 1, Static: 4, Default: 5 } as const;
const ResourceType = { Topic: 2, Broker: 4 } as const;
const UNKNOWN = { errorCode: ErrorCode.UnknownTopicOrPartition };

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, {
    settings: { ...QUICK_GROUPS, ...STEADY_LEADERS, 'num.partitions': 3 },
  });

  // First, while the cluster is new.
  test('a new cluster has a coordinator for any group as soon as it is ready', async () => {
    const coordinatorKeys = range(50).map((index) => `group-${index}`);
    for (const { nodeId } of deployment.nodes) {
      const { coordinators } = await (
        await deployment.probe.connect(nodeId)
      ).send(FindCoordinator, 4, { coordinatorKeys });
      expect(coordinators.map(({ errorCode }) => errorCode)).toEqual(coordinatorKeys.map(() => ErrorCode.None));
    }
  });

  test('the first Metadata reply for a missing topic names leaders that take writes', async () => {
    const { probe } = deployment;
    const names = range(5).map(() => uniqueName('auto'));

    const { topics } = await probe.metadata(names, true);

    for (const { errorCode, name, partitions } of topics.toReversed()) {
      expect([errorCode, partitions.length]).toEqual([ErrorCode.None, 3]);
      for (const { leaderId, partitionIndex, replicaNodes } of partitions) {
        expect(replicaNodes).toHaveLength(nodeCount);
        const reply = await produce(
          await probe.clientOf(leaderId),
          { topic: String(name), partition: partitionIndex },
          batchOf(['x']),
        );
        expect(reply).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 0 });
      }
    }
    expect(topics).toHaveLength(names.length);
  });

  test('clients that ask for the same missing topic at once all get the same one', async () => {
    const topics = [{ name: uniqueName('contended') }];
    const clients = await Promise.all(range(6).map((index) => deployment.probe.connect(index % nodeCount)));

    const replies = (await Promise.all(clients.map((client) => client.send(Metadata, 12, { topics })))).map((reply) =>
      first(reply.topics),
    );

    expect(replies).toMatchObject(replies.map(() => ({ errorCode: ErrorCode.None, topicId: first(replies).topicId })));
  });

  test('a kafkajs consumer can start before its topic exists', async () => {
    const { addresses } = deployment;
    const topic = uniqueName('early');
    const consumer = await startKafkajsConsumer({ addresses, topic, groupId: uniqueName('group') }, BRISK_KAFKAJS);
    await (await kafkajsProducer(addresses)).send({ topic, messages: [{ value: 'hello' }] });

    expect(String((await waitFor('the record', () => consumer.messages[0])).value)).toBe('hello');
  });

  test('a request that forbids creation creates nothing, and healthy topics beside it show no error', async () => {
    const { probe } = deployment;
    const { topic: healthy } = await probe.createTopic(uniqueName('healthy'));
    const errorsFor = async (names: string[], create: boolean) =>
      Object.fromEntries(
        (await probe.metadata(names, create)).topics.map(({ name, errorCode }) => [String(name), errorCode]),
      );

    expect(await errorsFor(['absent', healthy], false)).toEqual({
      absent: UNKNOWN.errorCode,
      [healthy]: ErrorCode.None,
    });
    expect(await errorsFor(['../escape', healthy], true)).toEqual({
      '../escape': ErrorCode.InvalidTopicException,
      [healthy]: ErrorCode.None,
    });
    expect(await (await kafkajsAdmin(deployment.addresses)).listTopics()).not.toContain('absent');
  });

  test('kafkajs creates, describes and deletes a topic', async () => {
    const admin = await kafkajsAdmin(deployment.addresses);
    const topic = uniqueName('admin');
    const topics = [{ topic, numPartitions: 2, configEntries: [{ name: 'retention.ms', value: '60000' }] }];

    expect(await admin.createTopics({ topics })).toBe(true);
    expect(await admin.createTopics({ topics })).toBe(false);
    expect(await admin.fetchTopicOffsets(topic)).toMatchObject([
      { low: '0', high: '0' },
      { low: '0', high: '0' },
    ]);
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configNames: ['retention.ms'] }];
    expect((await admin.describeConfigs({ resources, includeSynonyms: false })).resources).toMatchObject([
      { configEntries: [{ configName: 'retention.ms', configValue: '60000', configSource: ConfigSource.Topic }] },
    ]);
    expect((await admin.describeCluster()).brokers).toHaveLength(nodeCount);

    await admin.deleteTopics({ topics: [topic] });
    await waitFor('the topic to be gone', async () => !(await admin.listTopics()).includes(topic));
  });

  test('a topic that is deleted and made again is empty, has a new id, and has no committed offsets', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('reborn'));
    const { topicId } = await probe.describeTopic(to.topic);
    const groupId = uniqueName('group');
    await probe.append(to, batchOf(['old']));
    await commitOffset((await probe.coordinator(groupId)).client, groupId, to, 1);
    const waiting = fetchFrom(await probe.connect((await probe.leader(to)).nodeId), to, 1, { maxWaitMs: 600_000 });

    const deletion = await (
      await probe.anyClient()
    ).send(DeleteTopics, 6, { topics: [{ topicId }], timeoutMs: 30_000 });
    expect(deletion.responses).toMatchObject([{ errorCode: ErrorCode.None, name: to.topic }]);
    expect([ErrorCode.UnknownTopicOrPartition, ErrorCode.NotLeaderOrFollower]).toContain((await waiting).errorCode);

    await probe.createTopic(to.topic);
    await probe.append(to, batchOf(['new']));
    expect(await probe.readTexts(to)).toEqual(['new']);
    await waitFor('the old offset to be forgotten', async () => (await probe.committedOffset(groupId, to)) === -1);
    const byOldId = await (
      await probe.leader(to)
    ).client.send(Fetch, 13, { topics: [{ topicId, partitions: [{ partitionMaxBytes: 1000 }] }] });
    expect(byOldId.responses).toMatchObject([{ partitions: [{ errorCode: ErrorCode.UnknownTopicId }] }]);
  });

  test('every node gives the same cluster id, also after a restart', async () => {
    const { probe, nodes } = deployment;
    const { clusterId } = await probe.metadata();
    await deployment.node(0).restart();

    expect(clusterId).toMatch(/^[\w-]{22}$/);
    for (const { nodeId } of nodes)
      expect((await (await probe.connect(nodeId)).send(Metadata, 12, {})).clusterId).toBe(clusterId);
  });
});

describe('with auto-creation off', () => {
  const deployment = useDeployment(1, { settings: { 'auto.create.topics.enable': false } });

  async function create(topic: NonNullable<CreateTopicsRequestInput['topics']>[number], validateOnly = false) {
    const topics = [{ numPartitions: 1, replicationFactor: 1, ...topic }];
    return first((await (await deployment.probe.anyClient()).send(CreateTopics, 7, { topics, validateOnly })).topics);
  }

  async function describeConfigs(resourceType: number, resourceName: string) {
    const resources = [{ resourceType, resourceName, configurationKeys: null }];
    return first((await (await deployment.probe.anyClient()).send(DescribeConfigs, 4, { resources })).results);
  }

  test('neither Metadata nor Produce creates a topic', async () => {
    expect((await deployment.probe.metadata(['absent'], true)).topics).toMatchObject([UNKNOWN]);
    expect(
      await produce(await deployment.probe.anyClient(), { topic: 'absent', partition: 0 }, batchOf(['x'])),
    ).toMatchObject(UNKNOWN);
  });

  test.each([
    ['a path for a name', { name: '../up' }, ErrorCode.InvalidTopicException],
    ['a name of 250 characters', { name: 'x'.repeat(250) }, ErrorCode.InvalidTopicException],
    ['no partitions', { numPartitions: 0 }, ErrorCode.InvalidPartitions],
    ['more replicas than nodes', { replicationFactor: 2 }, ErrorCode.InvalidReplicationFactor],
    [
      'a replica on an unknown node',
      { numPartitions: -1, replicationFactor: -1, assignments: [{ brokerIds: [7] }] },
      ErrorCode.InvalidReplicaAssignment,
    ],
    ['an unknown config', { configs: [{ name: 'retention.days', value: '1' }] }, ErrorCode.InvalidConfig],
    ['a bad config value', { configs: [{ name: 'retention.ms', value: 'soon' }] }, ErrorCode.InvalidConfig],
  ])('CreateTopics with %s is refused with a reason', async (_, topic, errorCode) => {
    expect(await create({ name: 'refused', ...topic })).toMatchObject({
      errorCode,
      errorMessage: expect.stringMatching(/\w+ \w+/),
    });
    expect((await deployment.probe.metadata(['refused'])).topics).toMatchObject([UNKNOWN]);
  });

  test('validateOnly creates nothing', async () => {
    expect(await create({ name: 'rehearsed' }, true)).toMatchObject({ errorCode: ErrorCode.None });
    expect((await deployment.probe.metadata(['rehearsed'])).topics).toMatchObject([UNKNOWN]);
  });

  test('null asks Metadata for every topic, and so does an empty list in version 0 only', async () => {
    const { topic } = await deployment.probe.createTopic(uniqueName('listed'));
    const client = await deployment.probe.anyClient();
    const namesFor = async (version: number, topics: [] | null) =>
      (await client.send(Metadata, version, { topics })).topics.map(({ name }) => name);

    expect(await namesFor(0, [])).toContain(topic);
    expect(await namesFor(1, null)).toContain(topic);
    expect(await namesFor(1, [])).toEqual([]);
  });

  test("a broker's configs have Kafka's usual keys, and success carries no message", async () => {
    const { errorCode, errorMessage, configs } = await describeConfigs(ResourceType.Broker, '0');

    expect([errorCode, errorMessage ?? '']).toEqual([ErrorCode.None, '']);
    expect(Object.fromEntries(configs.map((config) => [config.name, config]))).toMatchObject({
      'auto.create.topics.enable': { value: 'false', configSource: ConfigSource.Static },
      'default.replication.factor': { value: '1' },
      'message.max.bytes': { value: '1048588', configSource: ConfigSource.Default },
      'min.insync.replicas': { value: '1' },
      'num.partitions': { value: '1' },
    });
  });

  test('a missing topic cannot be described or deleted', async () => {
    const deletion = await (
      await deployment.probe.anyClient()
    ).send(DeleteTopics, 5, { topicNames: ['absent'], timeoutMs: 30_000 });
    expect(deletion.responses).toMatchObject([UNKNOWN]);
    expect(await describeConfigs(ResourceType.Topic, 'absent')).toMatchObject(UNKNOWN);
  });
});
