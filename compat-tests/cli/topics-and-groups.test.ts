import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import type { ClusterStatus } from '../../src/service/cluster-admin.js';
import type { Survey } from '../../src/service/connection-survey.js';
import type { ResetOutcome } from '../../src/service/group-resets.js';
import type { TopicDetails } from '../../src/service/topic-admin.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { encodeBatch } from '../../wire/records.js';
import { deleteRecords } from '../support/admin-requests.js';
import { administer } from '../support/administer.js';
import { quorate, quorateJson } from '../support/cli.js';
import { QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { Member } from '../support/member.js';
import { Transactor } from '../support/transactor.js';
import { createUser, probeAs } from '../support/users.js';
import { batchOf } from '../support/values.js';

const deployment = useDeployment(3, {
  settings: {
    ...QUICK_GROUPS,
    ...STURDY_LEADERS,
    'offsets.topic.num.partitions': 3,
    'transaction.state.log.num.partitions': 1,
  },
  moreListeners: ['sasl_plaintext'],
});

const run = (command: string | string[], nodeId = 0) => quorate(deployment.node(nodeId), command);
const failure = (status: number, text: string) => ({ status, stdout: '', stderr: expect.stringContaining(text) });

async function reset(groupId: string, body: object, nodeId = 0) {
  const response = await administer(deployment.node(nodeId), 'POST', `groups/${groupId}/offsets:reset`, body);
  return { ...((await response.json()) as ResetOutcome & { detail?: string }), status: response.status };
}

test('a topic is created, altered, described and deleted through different nodes', async () => {
  const created = await run([
    'topic',
    'create',
    'orders',
    '--partitions',
    '2',
    '--set',
    'retention.ms=24 H',
    '--set',
    'cleanup.policy=Delete',
  ]);
  expect(created).toMatchObject({ status: 0, stdout: 'Created topic orders with 2 partitions of 3 replicas.\n' });
  expect(await run('topic create orders', 1)).toEqual(failure(1, 'already exists'));
  expect(await run('topic alter orders --partitions 3 --set retension.ms=1h', 1)).toEqual(
    failure(2, 'did you mean retention.ms?'),
  );
  expect(await run('topic alter orders --partitions 1 --set retention.ms=1h', 1)).toEqual(
    failure(2, 'not be an increase'),
  );
  await quorateJson(
    deployment.node(1),
    'topic alter orders --partitions 3 --set max.message.bytes=256KiB --unset cleanup.policy',
  );
  await deployment.probe.waitUntilServed('orders');
  await deployment.probe.append({ topic: 'orders', partition: 2 }, batchOf(['a', 'b']));

  const described = await waitFor('every leader to answer', async () => {
    const details = await quorateJson<TopicDetails>(deployment.node(2), 'topic describe orders');
    return details.partitionStates.every(({ endOffset }) => endOffset !== null) && details;
  });
  expect(described.config).toEqual({ 'retention.ms': '24 H', 'max.message.bytes': '256KiB' });
  expect(described.effectiveConfig).toMatchObject({ 'retention.ms': '86400000', 'max.message.bytes': '262144' });
  expect(described.partitionStates.map(({ endOffset }) => endOffset)).toEqual([0, 0, 2]);
  expect((await run('topic list', 1)).stdout).toMatch(/^NAME +PARTITIONS +REPLICAS.*\norders +3 +3 /);
  expect(await run('topic delete orders', 1)).toMatchObject({ status: 0 });
  expect(await run('topic describe orders', 2)).toEqual(failure(1, 'no topic with this name'));
  expect(await run('topic list --tenant nobody')).toEqual(failure(1, 'no tenant'));
});

test('a reset creates its group, and the group shows in the list and the lag as text', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('reset'), 2);
  await probe.append(to, batchOf(['a', 'b', 'c']));
  const groupId = 'a/b \u001b[31mred';
  const command = ['group', 'reset', groupId, '--topic', to.topic];
  const rehearsed = await quorateJson<ResetOutcome>(deployment.node(1), [
    ...command,
    '--offset',
    'LATEST',
    '--dry-run',
  ]);
  expect(rehearsed.offsets.map(({ offset, previousOffset }) => [offset, previousOffset])).toEqual([
    [3, null],
    [0, null],
  ]);
  expect(await run(['group', 'lag', groupId])).toEqual(failure(1, 'no group a/b \\u001b[31mred'));

  expect(await run([...command, '--offset', '1'])).toEqual(failure(1, 'past the end of partition 1'));
  expect(await run([...command, '--offset', '1', '--partition', '0'], 2)).toMatchObject({ status: 0 });
  expect(await probe.committedOffset(groupId, to)).toBe(1);
  expect((await run('group list', 1)).stdout).toContain('a/b \\u001b[31mred  Empty');
  expect((await run(['group', 'lag', groupId], 2)).stdout).toMatch(new RegExp(`\n${to.topic} +0 +1 +3 +2 `));
});

test('a reset by time finds the first record from then on, and none reaches beyond retention', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('timed'));
  const to = { topic, partition: 0 };
  const startMs = Date.now() - 600_000;
  for (const step of [0, 1, 2])
    await probe.append(to, encodeBatch([{ key: null, value: null, timestampMs: startMs + step * 1000 }]));
  const offsetAt = async (timestamp: number | string, nodeId: number) =>
    (await reset('timed', { topic, timestamp }, nodeId)).offsets[0]?.offset;
  expect(await offsetAt(0, 0)).toBe(0);
  expect(await offsetAt(startMs + 5000, 1)).toBe(3);
  expect(await offsetAt(new Date(startMs + 1500).toISOString(), 2)).toBe(2);

  await deleteRecords((await probe.leader(to)).client, to, 1);
  for (const target of [{ offset: 0 }, { timestamp: startMs }])
    expect(await reset('timed', { topic, ...target })).toMatchObject({
      status: 409,
      detail: expect.stringContaining('beyond retention'),
    });
  expect(await probe.committedOffset('timed', to)).toBe(2);
  expect(await offsetAt(startMs + 1000, 0)).toBe(1);
  expect((await reset('timed', { topic, offset: 'earliest' })).offsets).toMatchObject([
    { offset: 1, previousOffset: 1 },
  ]);
  expect(await reset('timed', { topic, offset: 1, timestamp: 1 })).toMatchObject({ status: 400 });
  expect(await reset('timed', { topic, offset: 1, partitions: [1] })).toMatchObject({ status: 404 });
});

test('a reset is refused while a Kafka consumer could commit over it', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('busy'));
  await (await Member.connect(probe, 'busy')).join();
  for (const dryRun of [true, false])
    expect(await reset('busy', { topic, offset: 0, dryRun })).toMatchObject({
      status: 409,
      detail: expect.stringContaining('Stop them'),
    });
  expect(await probe.committedOffset('busy', { topic, partition: 0 })).toBe(-1);
});

test('an open transaction neither undoes a reset nor has its records skipped by one', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('open'));
  await probe.append(to, batchOf(['a']));
  const producer = await Transactor.start(probe, 1);
  await producer.write(to, 'b');
  expect(await producer.writeOffset('open', to, 2)).toBe(0);
  expect((await reset('open', { topic: to.topic, offset: 'latest' })).offsets).toMatchObject([
    { offset: 1, endOffset: 2 },
  ]);
  expect(await producer.end(true)).toBe(0);
  await producer.untilComplete();
  expect(await probe.committedOffset('open', to)).toBe(1);
});

test("connections are measured on every node, and a tenant's topics are its own", async () => {
  const probe = probeAs(deployment.nodes, await createUser(deployment.nodes, 'acme', 'ann'));
  await quorateJson(deployment.node(0), 'topic create theirs --tenant acme');
  expect((await run('topic list')).stdout).not.toContain('theirs');
  const clients = await Promise.all([0, 1, 2].map((nodeId) => probe.connect(nodeId)));
  let isBusy = true;
  const traffic = (async () => {
    while (isBusy) await clients[2]!.send(ApiVersions, 0, {});
  })();
  const survey = await waitFor('a sample that has the traffic', async () => {
    const found = await quorateJson<Survey>(deployment.node(0), 'cluster connections --tenant acme --sample 200ms');
    return found.connections.length === 3 && found.connections[0]!.bytesOutPerSecond > 0 && found;
  }).finally(() => {
    isBusy = false;
    return traffic;
  });
  expect(survey.tenants).toMatchObject([{ tenant: 'acme', connections: 3 }]);
  expect(
    survey.connections.map(({ nodeId, user, requestsPerSecond }) => [nodeId, user, requestsPerSecond > 0]),
  ).toEqual([
    [2, 'ann', true],
    [0, 'ann', false],
    [1, 'ann', false],
  ]);
});

test('the status tells scripts when a node is down', async () => {
  await waitFor('a healthy cluster', async () => (await run('cluster status')).status === 0);
  await deployment.node(2).kill();
  const { status, stdout } = await waitFor('the loss to show', async () => {
    const result = await run('cluster status --json');
    return !(JSON.parse(result.stdout) as ClusterStatus).nodes[2]!.live && result;
  });
  expect([status, (JSON.parse(stdout) as ClusterStatus).healthy]).toEqual([3, false]);
  expect((await run('cluster status')).stdout).toMatch(/\n2 +zone-c +- +down /);
});
