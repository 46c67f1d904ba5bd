// Kafka's command-line tools. Those for KIP-848 and for aborting a transaction are in the folder above.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { waitFor } from '../../../scripts/cluster/index.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from '../../support/clients/kafkajs.js';
import { QUICK_GROUPS, STEADY_LEADERS, useDeployment } from '../../support/deployment.js';
import { quotasAt } from '../../support/quotas.js';
import { readCommitted, Transactor } from '../../support/transactor.js';
import { batchOf, range } from '../../support/values.js';
import { runJava, toolWords } from '../java.js';
import { testDir } from './process.js';

const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });

/** A tool that takes its arguments as one line. */
function tool(className: string): (line: string) => Promise<string> {
  return async (line) => (await runJava(...toolWords(className, deployment.addresses), ...line.split(' '))).trim();
}

const topics = tool('TopicCommand');
const configs = tool('ConfigCommand');
const groups = tool('consumer.group.ConsumerGroupCommand');
const offsets = tool('GetOffsetShell');
const transactions = tool('TransactionsCommand');
const reassign = tool('reassign.ReassignPartitionsCommand');

/** The rows of a printed table, by the names of its columns. */
function rowsOf(table: string): Record<string, string | undefined>[] {
  const [names = [], ...rows] = table.split('\n').map((line) => line.trim().split(/\s+/));
  return rows.map((cells) => Object.fromEntries(names.map((name, index) => [name, cells[index]])));
}

async function jsonFile(content: object): Promise<string> {
  const file = join(await testDir('tool'), 'input.json');
  await writeFile(file, JSON.stringify({ version: 1, ...content }));
  return file;
}

test('kafka-topics creates, grows, describes and deletes a topic', async () => {
  const { probe } = deployment;
  const create = '--create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=60000';
  expect(await topics(create)).toBe('Created topic orders.');
  await expect(topics(create)).rejects.toMatchObject({ stdout: expect.stringContaining('already exists') });
  await topics('--alter --topic orders --partitions 3');
  await probe.waitUntilInSync('orders');

  const [heading, ...lines] = (await topics('--describe --topic orders')).split('\n');
  expect(heading).toMatch(
    /^Topic: orders\tTopicId: \S{22}\tPartitionCount: 3\tReplicationFactor: 3\tConfigs: .*retention.ms=60000/,
  );
  const { partitions } = await probe.describeTopic('orders');
  expect(lines).toEqual(
    partitions.map(({ partitionIndex, leaderId, replicaNodes }) =>
      expect.stringContaining(
        `Partition: ${partitionIndex}\tLeader: ${leaderId}\tReplicas: ${replicaNodes.join()}\tIsr: `,
      ),
    ),
  );
  await probe.createTopic('kept');
  await topics('--delete --topic orders');
  const listed = (await topics('--list')).split('\n');
  expect(listed).toContain('kept');
  expect(listed).not.toContain('orders');
});

test("kafka-configs sets, shows and removes a tenant's quotas", async () => {
  await configs('--alter --user default --add-config producer_byte_rate=50000000,request_percentage=800');
  const described = await configs('--describe --user default');
  await configs('--alter --user default --delete-config producer_byte_rate,request_percentage');
  expect(described).toMatch(/Quota configs for user-principal 'default' are .*producer_byte_rate=5(.0E7|0000000)/);
  expect(described).toContain('request_percentage=800');
  expect((await quotasAt(deployment.node(0))).limits).toEqual({});
});

test("kafka-configs changes and shows the configs of a topic, and the cluster's defaults", async () => {
  await deployment.probe.createTopic('tuned', 1, { 'segment.ms': 5000, 'retention.bytes': 1 << 30 });
  const changes = '--add-config cleanup.policy=[compact,delete] --delete-config retention.bytes';
  expect(await configs(`--alter --topic tuned ${changes}`)).toContain('Completed updating config for topic tuned.');
  const described = await configs('--describe --topic tuned');
  expect(Array.from(described.matchAll(/^ +(\S+) sensitive=false/gm), ([, config = '']) => config).toSorted()).toEqual([
    'cleanup.policy=compact,delete',
    'segment.ms=5000',
  ]);

  await configs('--alter --broker-defaults --add-config log.retention.ms=7200000');
  const all = await configs('--describe --broker 1 --all');
  expect(all).toContain(
    'log.retention.ms=7200000 sensitive=false synonyms={DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7200000',
  );
  expect(all).toContain(' default.replication.factor=3 ');
});

test("kafka-configs sets, shows and deletes a user's SCRAM credential", async () => {
  const added = await configs('--alter --user alice --add-config SCRAM-SHA-512=[iterations=8192,password=secret]');
  expect(added).toContain('Completed updating config for user alice.');
  expect(await configs('--describe --user alice')).toContain("'alice' are SCRAM-SHA-512=iterations=8192");
  await configs('--alter --user alice --delete-config SCRAM-SHA-512');
  expect(await configs('--describe --entity-type users')).not.toContain('alice');
});

test('kafka-acls adds, lists and removes the ACLs of a consumer', async () => {
  const acls = tool('AclCommand');
  const consumer =
    '--allow-principal User:bob --consumer --topic logs. --group readers --resource-pattern-type prefixed';
  await acls(`--add ${consumer}`);
  const listed = await acls('--list --topic logs.app --resource-pattern-type match');
  expect(listed).toContain('resourceType=TOPIC, name=logs., patternType=PREFIXED');
  for (const operation of ['READ', 'DESCRIBE'])
    expect(listed).toContain(`principal=User:bob, host=*, operation=${operation}, permissionType=ALLOW`);
  await acls(`--remove ${consumer} --force`);
  expect(await acls('--list')).toBe('');
});

test('kafka-consumer-groups shows the lag of a live group and of a stopped one, and resets its offsets', async () => {
  const { addresses, probe } = deployment;
  const to = await probe.createTopic('lagging');
  await probe.append(to, batchOf(['a', 'b', 'c']));
  const consumer = await startKafkajsConsumer({ addresses, topic: to.topic, groupId: 'billing' }, BRISK_KAFKAJS);
  await waitFor('a commit', async () => (await probe.committedOffset('billing', to)) === 3);
  const place = { GROUP: 'billing', TOPIC: 'lagging', PARTITION: '0' };
  expect(rowsOf(await groups('--describe --group billing'))).toMatchObject([
    { ...place, 'CURRENT-OFFSET': '3', LAG: '0', HOST: '/127.0.0.1', 'CLIENT-ID': 'kafkajs' },
  ]);

  await consumer.stop();
  await probe.append(to, batchOf(['d', 'e']));
  expect(await groups('--describe --group billing --state')).toMatch(/\sEmpty\s+0$/);
  expect(rowsOf(await groups('--describe --group billing'))).toMatchObject([
    { ...place, 'CURRENT-OFFSET': '3', 'LOG-END-OFFSET': '5', LAG: '2', 'CONSUMER-ID': '-' },
  ]);
  const reset = await groups('--reset-offsets --group billing --all-topics --shift-by -2 --execute');
  expect(rowsOf(reset)).toEqual([{ ...place, 'NEW-OFFSET': '1' }]);
  expect(await probe.committedOffset('billing', to)).toBe(1);
});

test('kafka-delete-records moves the first offsets, and kafka-get-offsets shows both ends', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic('trimmed', 3);
  for (const to of await probe.partitionsOf(topic))
    await probe.append(to, batchOf(range(5 + to.partition).map(String)));
  const partitions = [
    { topic, partition: 0, offset: 2 },
    { topic, partition: 1, offset: -1 },
    { topic, partition: 2, offset: 99 },
  ];

  const report = await tool('DeleteRecordsCommand')(`--offset-json-file ${await jsonFile({ partitions })}`);
  expect(report).toContain('partition: trimmed-0\tlow_watermark: 2');
  expect(report).toContain('partition: trimmed-1\tlow_watermark: 6');
  expect(report).toMatch(/partition: trimmed-2\terror: .*OffsetOutOfRangeException/);
  expect(await offsets('--topic trimmed --time earliest')).toBe('trimmed:0:2\ntrimmed:1:6\ntrimmed:2:0');
  expect(await offsets('--topic trimmed')).toBe('trimmed:0:5\ntrimmed:1:6\ntrimmed:2:7');
});

test("kafka-transactions shows a partition's producers, finds nothing hanging, and terminates a transaction", async () => {
  const { probe } = deployment;
  const to = await probe.createTopic('open');
  await probe.append(to, batchOf(['before']));
  const producer = await Transactor.start(probe, 2);
  await producer.write(to, 'open');
  await probe.append(to, batchOf(['behind']));

  expect(rowsOf(await transactions('describe-producers --topic open --partition 0'))).toMatchObject([
    { ProducerId: String(producer.producerId), LastSequence: '0', CurrentTransactionStartOffset: '1' },
  ]);
  // With no timeout every open transaction is a suspect, which its coordinator has to vouch for.
  const hanging = await transactions('find-hanging --topic open --max-transaction-timeout 0');
  expect(hanging).toMatch(/^Topic\s+Partition\s+ProducerId[^\n]*$/);
  await transactions(`forceTerminateTransaction --transactionalId ${producer.transactionalId}`);
  await waitFor('the abort', async () => (await readCommitted(probe, to)).length > 1);
  expect(await readCommitted(probe, to)).toEqual(['before', 'behind']);
});

test('kafka-reassign-partitions takes a replica away under a throttle, and kafka-log-dirs shows the rest', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic('moved');
  const batch = batchOf(['x'.repeat(100)]);
  await probe.append(to, batch);
  const plan = `--reassignment-json-file ${await jsonFile({ partitions: [{ ...to, replicas: [2, 0] }] })}`;

  expect(await reassign(`--execute ${plan} --throttle 10000000`)).toContain(
    'Successfully started partition reassignment for moved-0',
  );
  await waitFor('the move', async () => (await probe.describePartition(to)).replicaNodes.join() === '2,0');
  const verdict = await reassign(`--verify ${plan}`);
  expect(verdict).toContain('Reassignment of partition moved-0 is completed.');
  expect(verdict).toContain('Clearing topic-level throttles on topic moved');

  const report = await tool('LogDirsCommand')('--describe --topic-list moved --broker-list 0,2');
  const logDirs = [{ error: null, partitions: [{ partition: 'moved-0', size: batch.length, isFuture: false }] }];
  expect(JSON.parse(report.slice(report.indexOf('{')))).toMatchObject({
    brokers: [
      { broker: 0, logDirs },
      { broker: 2, logDirs },
    ],
  });
});
