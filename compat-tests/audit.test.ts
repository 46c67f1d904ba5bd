import { expect, test } from 'vitest';
import { AlterPartitionReassignments } from '../wire/generated/alter-partition-reassignments.js';
import { CreatePartitions } from '../wire/generated/create-partitions.js';
import { DeleteGroups } from '../wire/generated/delete-groups.js';
import { DeleteTopics } from '../wire/generated/delete-topics.js';
import { OffsetDelete } from '../wire/generated/offset-delete.js';
import { deleteRecords, setConfigs, topicResource } from './support/admin-requests.js';
import { administer } from './support/administer.js';
import { useDeployment } from './support/deployment.js';
import { commitOffset } from './support/requests.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf } from './support/values.js';

const deployment = useDeployment(1, {
  settings: { 'super.users': 'User:acme/ann' },
  moreListeners: ['sasl_plaintext'],
});

test('each change is logged once with who made it, and refusals and repeats are not', async () => {
  const node = deployment.node(0);
  const probe = probeAs([node], await createUser([node], 'acme', 'ann'));
  const to = await probe.createTopic('orders');
  await probe.append(to, batchOf(['a']));
  const { client } = await probe.coordinator('g');
  await client.send(CreatePartitions, 3, { topics: [{ name: to.topic, count: 2, assignments: null }] });
  for (const value of ['1000000000', 'never'])
    await setConfigs(client, topicResource(to.topic), { 'retention.ms': value });
  const first = { name: to.topic, partitions: [{ partitionIndex: 0, replicas: [0] }] };
  await client.send(AlterPartitionReassignments, 1, { topics: [first] });
  for (const offset of [1, 1]) await deleteRecords(client, to, offset);
  await commitOffset(client, 'g', to, 1);
  await client.send(OffsetDelete, 0, { groupId: 'g', topics: [first] });
  await client.send(DeleteGroups, 2, { groupsNames: ['g', 'missing'] });
  await client.send(DeleteTopics, 5, { topicNames: [to.topic], timeoutMs: 30_000 });
  for (const method of ['PUT', 'PUT', 'DELETE']) await administer(node, method, 'cluster/nodes/0/drain');

  await node.waitForLog('no longer draining a node');
  const lines = node.logs.filter((line) => line.includes('"audit":true')).map((line) => JSON.parse(line) as unknown);
  const byAnn = (msg: string, details: object) => ({ by: 'acme/ann', tenant: 'acme', msg, ...details });
  expect(lines).toMatchObject([
    { msg: 'tenant created' },
    { msg: 'user created' },
    byAnn('topic created', { topic: 'orders', partitions: 1 }),
    byAnn('partitions added', { topic: 'orders', partitions: 2 }),
    byAnn('configs altered', { resourceName: 'orders', configs: { 'retention.ms': '1000000000' } }),
    byAnn('partition reassigned', { ...to, nodeIds: [0] }),
    byAnn('records deleted', { ...to, firstOffset: 1 }),
    byAnn('offsets deleted', { group: 'g', topic: 'orders', partitions: [0] }),
    byAnn('group deleted', { group: 'g' }),
    byAnn('topic deleted', { topic: 'orders' }),
    { by: 'default/OPERATOR', msg: 'draining a node', node: 0 },
    { by: 'default/OPERATOR', msg: 'no longer draining a node', node: 0 },
  ]);
});
