import { beforeAll, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { loadCodecs } from '../wire/compression/index.js';
import { ErrorCode } from '../wire/errors.js';
import { encodeBatch } from '../wire/records.js';
import { deleteRecords, setConfigs, topicResource } from './support/admin-requests.js';
import { BRISK_KAFKAJS, startKafkajsConsumer } from './support/clients/kafkajs.js';
import { BRISK_CLEANER, entriesOf, entryOf, keyedBatch, untilEntriesAre } from './support/compaction.js';
import { QUICK_GROUPS, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { succeeded } from './support/probe.js';

beforeAll(loadCodecs);

const deployment = useDeployment(3, { settings: { ...BRISK_CLEANER, ...QUICK_GROUPS, ...STEADY_LEADERS } });

test('a topic in use becomes compacted and then ordinary again, and kafkajs reads it to the end', async () => {
  const { addresses, probe } = deployment;
  const config = { 'max.compaction.lag.ms': 20, 'delete.retention.ms': 0 };
  const to = await probe.createTopic(uniqueName('switched'), 1, config);
  const { client } = await probe.leader(to);
  const setPolicy = async (policy: string) =>
    succeeded(await setConfigs(client, topicResource(to.topic), { 'cleanup.policy': policy }));
  const keyless = () => encodeBatch([{ key: null, value: Buffer.from('v'), timestampMs: Date.now() }]);
  const expectKafkajsToRead = async (wanted: string[]) => {
    const subscription = { addresses, topic: to.topic, groupId: uniqueName('group') };
    const { messages } = await startKafkajsConsumer(subscription, { ...BRISK_KAFKAJS, maxBytesPerPartition: 1 });
    await waitFor('the end of the log', () => messages.length >= wanted.length);
    expect(messages.map(({ key, value }) => entryOf({ key: key === '' ? null : key, value }))).toEqual(wanted);
  };

  await probe.append(to, keyless());
  await probe.append(to, keyedBatch(['a=1', 'b=1', 'c=1'], { compression: 1 }));
  await setPolicy('compact');
  await probe.append(to, keyedBatch(['a=2', 'b', 'd']));
  const left = ['null=v', 'c=1', 'a=2', 'd'];
  await untilEntriesAre(probe, to, left);
  await expectKafkajsToRead(left);
  expect((await deleteRecords(client, to, 2)).errorCode).toBe(ErrorCode.PolicyViolation);

  await setPolicy('delete');
  await probe.append(to, keyedBatch(['a=3', 'a=4']));
  await probe.append(to, keyless());
  expect(await entriesOf(probe, to)).toEqual([...left, 'a=3', 'a=4', 'null=v']);
  // Inside a batch that has lost the record at this offset.
  succeeded(await deleteRecords(client, to, 5));
  await expectKafkajsToRead(['d', 'a=3', 'a=4', 'null=v']);
});
