// Rates are checked only from above, since a slow machine can only lower them.
import { describe, expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { ConnectionClosedError, WireClient } from '../scripts/cluster/wire-client.js';
import { ErrorCode } from '../wire/errors.js';
import { AlterClientQuotas } from '../wire/generated/alter-client-quotas.js';
import { ApiVersions } from '../wire/generated/api-versions.js';
import { CreatePartitions } from '../wire/generated/create-partitions.js';
import { CreateTopics } from '../wire/generated/create-topics.js';
import { DeleteGroups } from '../wire/generated/delete-groups.js';
import { DeleteRecords } from '../wire/generated/delete-records.js';
import { DescribeClientQuotas } from '../wire/generated/describe-client-quotas.js';
import { Fetch } from '../wire/generated/fetch.js';
import { Metadata } from '../wire/generated/metadata.js';
import { Produce } from '../wire/generated/produce.js';
import { administer } from './support/administer.js';
import { quorate } from './support/cli.js';
import { STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { succeeded } from './support/probe.js';
import { quotasAt, setQuotas } from './support/quotas.js';
import { commitOffset, produce, produceRequest } from './support/requests.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf, bulkOf, first, range, settlesWithin } from './support/values.js';

const KB = 1000;

/** For the rest of the test. */
async function limit(nodes: readonly BrokerNode[], quotas: Record<string, string | number>): Promise<void> {
  onTestFinished(() => setQuotas(first(nodes), null));
  await setQuotas(first(nodes), quotas);
  // Showing them brings a node's view up to date.
  await Promise.all(nodes.map((node) => quotasAt(node)));
}

async function untilUsage(
  nodes: readonly BrokerNode[],
  quota: string,
  holds: (usage: number) => boolean,
): Promise<void> {
  for (const node of nodes)
    await waitFor(`the usage of ${quota}`, async () => holds((await quotasAt(node)).usage[quota]!));
}

async function counted(node: BrokerNode, family: string, quota: string): Promise<number> {
  return (await scrape(node)).get(`quorate_quota_${family}{tenant="default",quota="${quota}"}`) ?? 0;
}

describe('one node', () => {
  const deployment = useDeployment(1, { moreListeners: ['sasl_plaintext'] });

  test('quotas are set, shown, listed and deleted from the command line', async () => {
    const node = deployment.node(0);
    const run = (words: string) => quorate(node, `quota ${words}`);
    const rowsOf = async (words: string) =>
      (await run(words)).stdout
        .trim()
        .split('\n')
        .map((line) => line.split(/ +/));
    await deployment.probe.createTopic(uniqueName('shown'), 2);
    expect(await rowsOf('set default produce.bytes=5MB/s fetch.bytes=10MB/s storage.bytes=1GB partitions=100')).toEqual(
      [
        ['QUOTA', 'LIMIT', 'USAGE'],
        ['produce.bytes', '5MB/s', '0B/s'],
        ['fetch.bytes', '10MB/s', '0B/s'],
        ['storage.bytes', '1GB', '0B'],
        ['partitions', '100', '2'],
      ],
    );
    expect([await counted(node, 'limit', 'produce.bytes'), await counted(node, 'usage', 'partitions')]).toEqual([
      5e6, 2,
    ]);
    await run('delete default produce.bytes fetch.bytes storage.bytes');
    await node.terminate();
    await node.restart();
    expect((await rowsOf('list')).slice(1)).toEqual([['default', 'partitions', '100', '2']]);
    expect((await run('delete default')).stdout).toBe('Tenant default has no quotas.\n');
    expect(await run('set default produce.bytes=fast')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('5MB/s'),
    });
    expect(await run('show nobody')).toMatchObject({ status: 1, stderr: expect.stringContaining('no tenant') });
    await expect(setQuotas(node, { groups: 1, height: 2 })).rejects.toThrow(/400.*no quota/);
    expect((await quotasAt(node)).limits).toEqual({});
  });

  test("Kafka's quota APIs take a user for a tenant, and refuse by name what they cannot honour", async () => {
    const client = await deployment.probe.connect();
    onTestFinished(() => setQuotas(deployment.node(0), null));
    const alter = async (entityType: string, entityName: string | null, values: Record<string, number>) => {
      const ops = Object.entries(values).map(([key, value]) => ({ key, value }));
      const entries = [{ entity: [{ entityType, entityName }], ops }];
      return first((await client.send(AlterClientQuotas, 1, { entries })).entries).errorMessage;
    };
    expect(await alter('user', 'default', { request_percentage: 250.5, groups: 7 })).toBeNull();
    expect(await alter('client-id', 'app', { producer_byte_rate: 1 })).toContain('client-id');
    expect(await alter('user', null, { producer_byte_rate: 1 })).toContain('no default quotas');
    expect(await alter('user', 'alice', { producer_byte_rate: 1 })).toContain('no tenant "alice"');
    expect(await alter('user', 'default', { groups: 1, controller_mutation_rate: 1 })).toContain(
      'controller_mutation_rate',
    );

    expect((await quotasAt(deployment.node(0))).limits).toEqual({ 'request.time': 2505, groups: 7 });
    expect(first((await client.send(DescribeClientQuotas, 1, {})).entries).values).toEqual([
      { key: 'request_percentage', value: 250.5 },
      { key: 'groups', value: 7 },
    ]);
  });

  test.each([
    ['produce.bytes', 100, () => batchOf([Buffer.alloc(100 * KB)])],
    ['produce.records', 1, () => batchOf(range(1000).map(String))],
  ])('a produce far beyond %s passes, and holds up the next but no other request', async (quota, rate, batch) => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('large'));
    const [client, other] = [await probe.connect(), await probe.connect()];
    await limit(nodes, { [quota]: rate });

    expect(await client.send(Produce, 9, produceRequest(to, batch()))).toMatchObject({ throttleTimeMs: 5000 });
    client.sendOneWay(Produce, 9, produceRequest(to, batchOf(['next']), 0));
    expect(await other.send(Metadata, 12, { topics: [] })).toMatchObject({ throttleTimeMs: 0 });
    expect(await settlesWithin(client.send(ApiVersions, 0, {}), 200)).toBe(false);
    const endOffset = await probe.endOffset(to);

    await setQuotas(first(nodes), null);
    await waitFor('the held produce', async () => (await probe.endOffset(to)) === endOffset + 1);
    expect(await counted(first(nodes), 'throttle_seconds_total', quota)).toBe(5);
    expect(await counted(first(nodes), 'held_seconds_total', quota)).toBeGreaterThan(0);
  });

  test('a produce that would outwait its timeout is refused for now, and the commit behind it is answered', async () => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('overdue'));
    const { client } = await probe.coordinator('writers');
    await limit(nodes, { 'produce.bytes': 100 });
    succeeded(await produce(client, to, batchOf([Buffer.alloc(100 * KB)])));

    const [overdue, committed] = await Promise.all([
      client.send(Produce, 9, { ...produceRequest(to, batchOf(['late'])), timeoutMs: 500 }),
      commitOffset(client, 'writers', to, 1),
    ]);

    const errorMessage = expect.stringContaining('produce.bytes=100B/s');
    expect(first(overdue.responses).partitionResponses).toMatchObject([
      { errorCode: ErrorCode.RequestTimedOut, errorMessage },
    ]);
    expect([committed, await probe.endOffset(to)]).toEqual([ErrorCode.None, 1]);
    expect(await counted(first(nodes), 'refusals_total', 'produce.bytes')).toBe(1);
  });

  test('a consumer in debt gets replies without records, and can commit', async () => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('read'));
    await probe.append(to, batchOf([Buffer.alloc(100 * KB)]), batchOf(['second']));
    const { client } = await probe.coordinator('readers');
    await limit(nodes, { 'fetch.bytes': 100 });
    const read = async (fetchOffset: number) => {
      const topics = [{ topic: to.topic, partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 1e6 }] }];
      const { throttleTimeMs, responses } = await client.send(Fetch, 12, { maxWaitMs: 600_000, minBytes: 1, topics });
      const { records, highWatermark } = first(first(responses).partitions);
      return { throttleTimeMs, hasRecords: records!.length > 0, highWatermark };
    };

    expect(await read(0)).toEqual({ throttleTimeMs: 1000, hasRecords: true, highWatermark: 2 });
    expect(await read(1)).toEqual({ throttleTimeMs: 1000, hasRecords: false, highWatermark: 2 });
    expect(await commitOffset(client, 'readers', to, 1)).toBe(ErrorCode.None);
    await setQuotas(first(nodes), null);
    expect(await read(1)).toEqual({ throttleTimeMs: 0, hasRecords: true, highWatermark: 2 });
  });

  test('requests are throttled for the time that they take', async () => {
    const client = await deployment.probe.connect();
    await limit(deployment.nodes, { 'request.time': '1ms/s' });
    const topics = range(20_000).map((index) => ({ name: `absent-${index}` }));
    const request = { topics, allowAutoTopicCreation: false };
    await waitFor('a throttle time', async () => (await client.send(Metadata, 12, request)).throttleTimeMs > 0);
    expect(await counted(deployment.node(0), 'throttle_seconds_total', 'request.time')).toBeGreaterThan(0);
  });

  test('a tenant meets and sees only its own quotas, which go when it is deleted', async () => {
    const { nodes } = deployment;
    const node = first(nodes);
    const acme = probeAs(nodes, await createUser(nodes, 'acme', 'alice'));
    const globex = probeAs(nodes, await createUser(nodes, 'globex', 'bob'));
    for (const probe of [acme, globex]) await probe.createTopic('orders');
    await limit(nodes, { connections: 0 });
    await setQuotas(node, { 'produce.bytes': 100, connections: 2 }, 'acme');
    await setQuotas(node, { groups: 1 }, 'globex');

    const request = produceRequest({ topic: 'orders', partition: 0 }, batchOf([Buffer.alloc(100 * KB)]));
    const [ours, theirs] = [await acme.anyClient(), await globex.anyClient()];
    expect((await ours.send(Produce, 9, request)).throttleTimeMs).toBe(5000);
    expect((await theirs.send(Produce, 9, request)).throttleTimeMs).toBe(0);
    const { entries } = await theirs.send(DescribeClientQuotas, 1, {});
    expect(entries).toMatchObject([{ entity: [{ entityName: 'globex' }] }]);
    // A login counts without a request after it.
    await acme.connect();
    await (
      await acme.connect()
    ).closed;
    expect((await quotasAt(node, 'acme')).usage['connections']).toBe(2);

    await administer(node, 'DELETE', 'tenants/acme?force=true');
    await waitFor(
      'its series to go',
      async () => ![...(await scrape(node)).keys()].some((series) => /^quorate_quota.*"acme"/.test(series)),
    );
    const reborn = probeAs(nodes, await createUser(nodes, 'acme', 'alice'));
    await reborn.createTopic('orders');
    expect((await (await reborn.anyClient()).send(Produce, 9, request)).throttleTimeMs).toBe(0);
  });
});

describe('three nodes', () => {
  const deployment = useDeployment(3, { settings: STEADY_LEADERS });

  test('pipelined floods on every node share one rate', async () => {
    const { probe, nodes } = deployment;
    const { topic } = await probe.createTopic(uniqueName('flood'), 3);
    const routes = [];
    for (const to of await probe.partitionsOf(topic)) {
      const { nodeId } = await probe.leader(to);
      for (const _ of range(2)) routes.push({ to, client: await probe.connect(nodeId) });
    }
    const batch = batchOf([Buffer.alloc(10 * KB)]);
    const startMs = performance.now();
    await limit(nodes, { 'produce.bytes': '300KB/s' });

    await Promise.all(
      routes.map(async ({ to, client }) => {
        for (const _ of range(20)) client.sendOneWay(Produce, 9, produceRequest(to, batch, 0));
        await client.send(ApiVersions, 0, {});
      }),
    );

    // 1200 KB take 3 s after the burst, and 0.3 s if each node had the whole quota.
    expect(performance.now() - startMs).toBeGreaterThan(1500);
    for (const { to } of routes) await waitFor('every batch', async () => (await probe.endOffset(to)) === 40);
  });

  test('the partition quota is exact, though every node creates topics at once', async () => {
    const { probe, nodes } = deployment;
    await limit(nodes, { partitions: 0 });
    await limit(nodes, { partitions: (await quotasAt(first(nodes))).usage['partitions']! + 5 });
    const create = async (nodeId: number) => {
      const topics = range(2).map(() => ({ name: uniqueName('few'), numPartitions: 2, replicationFactor: -1 }));
      return (await (await probe.connect(nodeId)).send(CreateTopics, 7, { topics, timeoutMs: 60_000 })).topics;
    };

    const results = (await Promise.all(range(3).map(create))).flat();

    const refusal = {
      errorCode: ErrorCode.PolicyViolation,
      errorMessage: expect.stringContaining('quota partitions='),
    };
    expect(results.filter(({ errorCode }) => errorCode !== ErrorCode.None)).toMatchObject(range(4).map(() => refusal));
    const { name } = results.find(({ errorCode }) => errorCode === ErrorCode.None)!;
    const grow = async (count: number) => {
      const request = { topics: [{ name, count, assignments: null }], timeoutMs: 60_000 };
      return first((await (await probe.anyClient()).send(CreatePartitions, 3, request)).results);
    };
    expect([await grow(4), await grow(3)]).toMatchObject([refusal, { errorCode: ErrorCode.None }]);
    expect(await counted(first(nodes), 'refusals_total', 'partitions')).toBeGreaterThan(0);
  });

  test('a tenant that has filled its storage on one node cannot write on any, but can read and delete', async () => {
    const { probe, nodes } = deployment;
    const partitions = await probe.partitionsOf((await probe.createTopic(uniqueName('full'), 3)).topic);
    const full = first(partitions);
    const producer = { ...(await probe.newProducer()), baseSequence: 0 };
    const large = bulkOf(900 * KB, producer);
    await probe.append(full, ...range(2).map(() => bulkOf(900 * KB)), large);
    await limit(nodes, { 'storage.bytes': '2MB' });
    await untilUsage(nodes, 'storage.bytes', (bytes) => bytes >= 2700 * KB);

    for (const to of partitions) {
      const errorMessage = expect.stringContaining('storage.bytes=2MB');
      expect(await probe.produce(to, batchOf(['more']))).toMatchObject({
        errorCode: ErrorCode.PolicyViolation,
        errorMessage,
      });
    }
    expect(await probe.produce(full, large)).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 2 });
    expect(await probe.readBatches(full)).toHaveLength(3);
    const topics = [{ name: full.topic, partitions: [{ partitionIndex: 0, offset: -1 }] }];
    await (await probe.leader(full)).client.send(DeleteRecords, 2, { topics, timeoutMs: 60_000 });
    await untilUsage(nodes, 'storage.bytes', (bytes) => bytes < 2000 * KB);
    for (const to of partitions) await probe.append(to, batchOf(['room']), batchOf(['and more']));
  });

  test('producer ids and groups count once, wherever they are', async () => {
    const { probe, nodes } = deployment;
    const partitions = await probe.partitionsOf((await probe.createTopic(uniqueName('ids'), 3)).topic);
    await limit(nodes, { 'producer.ids': 1, groups: 2 });
    const batch = async () => batchOf(['a'], { ...(await probe.newProducer()), baseSequence: 0 });
    const [known, surplus] = [await batch(), await batch()];
    const commit = async (groupId: string) =>
      commitOffset((await probe.coordinator(groupId)).client, groupId, first(partitions), 0);
    await probe.append(first(partitions), known);
    expect([await commit('a'), await commit('b')]).toEqual([ErrorCode.None, ErrorCode.None]);
    await untilUsage(nodes, 'producer.ids', (count) => count === 1);
    await untilUsage(nodes, 'groups', (count) => count === 2);

    for (const to of partitions) {
      const { client } = await probe.leader(to);
      expect((await produce(client, to, surplus)).errorMessage).toContain('producer.ids=1');
      await probe.append(to, known, batchOf(['without an id']));
    }
    for (const groupId of ['c', 'd', 'e', 'f']) expect(await commit(groupId)).toBe(ErrorCode.PolicyViolation);
    expect(await commit('a')).toBe(ErrorCode.None);
    await (await probe.coordinator('b')).client.send(DeleteGroups, 2, { groupsNames: ['b'] });
    await untilUsage(nodes, 'groups', (count) => count === 1);
    expect(await commit('c')).toBe(ErrorCode.None);
  });

  test('connections to one node use up the quota on the others, until they close', async () => {
    const { probe, nodes } = deployment;
    const open = async (nodeId: number): Promise<WireClient> => {
      const client = await probe.connect(nodeId);
      await client.send(ApiVersions, 0, {});
      return client;
    };
    const [client] = [await open(0), await open(0)];
    await limit(nodes, { connections: 2 });
    await untilUsage(nodes, 'connections', (count) => count === 2);

    for (const nodeId of range(3)) await expect(open(nodeId)).rejects.toThrow(ConnectionClosedError);
    expect(await counted(deployment.node(0), 'refusals_total', 'connections')).toBe(1);
    client.close();
    await untilUsage(nodes, 'connections', (count) => count === 1);
    expect((await open(2)).isOpen).toBe(true);
  });
});

describe('two cores', () => {
  const deployment = useDeployment(1, { args: ['--cores', '2'] });

  test('the first core learns what the second stores', async () => {
    const { probe, nodes } = deployment;
    const topic = uniqueName('cores');
    const topics = [{ name: topic, numPartitions: 2, replicationFactor: 1 }];
    await (await probe.anyClient()).send(CreateTopics, 7, { topics, timeoutMs: 60_000 });
    await limit(nodes, { 'storage.bytes': '1GB' });
    const { brokers } = await probe.metadata();
    const batch = batchOf([Buffer.alloc(KB)]);
    for (const { nodeId, host, port } of brokers) {
      const client = await WireClient.connect(`${host}:${port}`);
      onTestFinished(() => client.abandon());
      await waitFor(`core ${nodeId} to take a batch`, async () => {
        const { partitions } = await probe.describeTopic(topic);
        const partition = first(partitions.filter(({ leaderId }) => leaderId === nodeId)).partitionIndex;
        return succeeded(await produce(client, { topic, partition }, batch));
      });
    }
    await untilUsage(nodes, 'storage.bytes', (bytes) => bytes === 2 * batch.length);
    expect(brokers).toHaveLength(2);
  });
});
