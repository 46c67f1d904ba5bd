// What one request for each API cannot show: rights that change under a client, and requests that are partly allowed.
import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { bitsOf } from '../../src/tenancy/acl.js';
import { BatchFlag } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { AlterUserScramCredentials } from '../../wire/generated/alter-user-scram-credentials.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DescribeCluster } from '../../wire/generated/describe-cluster.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { DescribeLogDirs } from '../../wire/generated/describe-log-dirs.js';
import { DescribeTopicPartitions } from '../../wire/generated/describe-topic-partitions.js';
import { DescribeTransactions } from '../../wire/generated/describe-transactions.js';
import { DescribeUserScramCredentials } from '../../wire/generated/describe-user-scram-credentials.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { Produce } from '../../wire/generated/produce.js';
import { aclFor, createAcls, setAcls } from '../support/acls.js';
import { succeeded } from '../support/probe.js';
import { fetchFrom, produce } from '../support/requests.js';
import { readCommitted, Transactor } from '../support/transactor.js';
import { batchOf, first } from '../support/values.js';
import { useTenants } from './tenants.js';

const DENIED = ErrorCode.TopicAuthorizationFailed;
const PREFIXED = { patternType: 'Prefixed' } as const;

const { deployment, newTenant } = useTenants();

async function setUp() {
  const tenant = await newTenant();
  const to = await tenant.root.createTopic('orders');
  const userProbe = await tenant.addUser('user');
  return { tenant, to, userProbe, root: await tenant.root.connect(), user: await userProbe.connect() };
}

test('a fetch session hears at once that it has lost a quiet partition, and that it has it back', async () => {
  const { root, user, to } = await setUp();
  const reading = [aclFor('user', 'Read', 'Topic', 'orders')];
  await setAcls(root, 'user', reading);
  const topics = [{ topic: 'orders', partitions: [{ partition: 0, partitionMaxBytes: 999 }] }];
  const { sessionId } = await user.send(Fetch, 12, { sessionEpoch: 0, topics });
  const news = async (sessionEpoch: number) =>
    succeeded(await user.send(Fetch, 12, { sessionId, sessionEpoch })).responses.flatMap(
      ({ partitions }) => partitions,
    );

  expect(await news(1)).toEqual([]);
  await setAcls(root, 'user', []);
  expect(await news(2)).toMatchObject([{ errorCode: DENIED, highWatermark: -1 }]);
  succeeded(await produce(root, to, batchOf(['a'])));
  await setAcls(root, 'user', reading);
  expect(await news(3)).toMatchObject([{ errorCode: ErrorCode.None, highWatermark: 1 }]);
});

test('a fetch that waits gets nothing that was written after its right was taken, and the refusal is counted', async () => {
  const { tenant, root, user, to } = await setUp();
  await setAcls(root, 'user', [aclFor('user', 'Read', 'Topic', 'orders')]);
  const waiting = fetchFrom(user, to, 0, { maxWaitMs: 120_000 });
  const revokeAndWrite = setAcls(root, 'user', []).then(() => produce(root, to, batchOf(['late'])));

  const [reply] = await Promise.all([waiting, revokeAndWrite]);
  expect(reply).toMatchObject({ errorCode: DENIED, records: Buffer.alloc(0) });
  const metrics = await (await fetch(`${deployment.node(0).httpUrl}/metrics`)).text();
  expect(metrics).toContain(
    `quorate_refusals_total{tenant="${tenant.name}",operation="fetch",reason="TopicAuthorizationFailed"} 1`,
  );
});

test('an ACL for a range of hosts applies to a client in it', async () => {
  const { root, user, to } = await setUp();
  await setAcls(root, 'user', [aclFor('user', 'Write', 'Topic', 'orders', { host: '127.0.0.0/30' })]);
  expect((await produce(user, to, batchOf(['a']))).errorCode).toBe(ErrorCode.None);
  await createAcls(root, aclFor('*', 'All', 'Topic', '*', { host: '127.0.0.1', permission: 'Deny' }));
  expect((await produce(user, to, batchOf(['b']))).errorCode).toBe(DENIED);
  expect((await produce(root, to, batchOf(['c']))).baseOffset).toBe(1);
});

test('a transactional write does not add a forbidden partition that travels with an allowed one', async () => {
  const { tenant, root, user, userProbe } = await setUp();
  await tenant.root.createTopic('forbidden');
  await setAcls(root, 'user', [
    aclFor('user', 'Write', 'Topic', 'orders'),
    aclFor('user', 'Write', 'TransactionalId', '*'),
  ]);
  const { claim } = await Transactor.start(userProbe, 2);
  const records = batchOf(['a'], { ...claim, baseSequence: 0, flags: BatchFlag.Transactional });
  const topicData = ['orders', 'forbidden'].map((name) => ({ name, partitionData: [{ index: 0, records }] }));

  const { responses } = await user.send(Produce, 12, { ...claim, acks: -1, timeoutMs: 30_000, topicData });
  expect(responses.map(({ partitionResponses }) => first(partitionResponses).errorCode)).toEqual([
    ErrorCode.None,
    DENIED,
  ]);
  const { transactionStates } = await root.send(DescribeTransactions, 0, { transactionalIds: [claim.transactionalId] });
  expect(first(transactionStates).topics).toEqual([{ topic: 'orders', partitions: [0] }]);
});

test("writing under another tenant's producer id, at a higher epoch, neither fences it nor hides its records", async () => {
  const [theirs, ours] = [await setUp(), await setUp()];
  const producer = await Transactor.start(theirs.tenant.root, 2);
  await producer.write(theirs.to, 'before');
  for (const producerEpoch of [0, 9])
    succeeded(
      await produce(ours.root, ours.to, batchOf(['ours'], { ...producer.claim, producerEpoch, baseSequence: 0 })),
    );
  await producer.write(theirs.to, 'after');

  expect(await producer.end(true)).toBe(ErrorCode.None);
  await waitFor(
    'the commit',
    async () => (await readCommitted(theirs.tenant.root, theirs.to)).join() === 'before,after',
  );
  expect(await ours.tenant.root.readTexts(ours.to)).toEqual(['ours', 'ours']);
});

test('neither a transaction nor the cursor of a page gives away a topic that the user may not describe', async () => {
  const { tenant, root, user, to } = await setUp();
  const producer = await Transactor.start(tenant.root, 2);
  for (const place of [to, await tenant.root.createTopic('hidden', 2)]) await producer.write(place, 'a');
  await setAcls(root, 'user', [
    aclFor('user', 'Describe', 'TransactionalId', '*'),
    aclFor('user', 'Describe', 'Topic', 'orders'),
  ]);

  const transactionalIds = [producer.claim.transactionalId];
  const { transactionStates } = await user.send(DescribeTransactions, 0, { transactionalIds });
  expect(first(transactionStates).topics).toEqual([{ topic: 'orders', partitions: [0] }]);
  const page = await user.send(DescribeTopicPartitions, 0, { topics: [{ name: 'hidden' }], responsePartitionLimit: 1 });
  expect(page).toMatchObject({ topics: [{ errorCode: DENIED }], nextCursor: null });
});

test("an admin is refused another tenant's user by its full name, just as a user of no tenant", async () => {
  const [theirs, ours] = [await newTenant(), await newTenant()];
  await theirs.addUser('clerk');
  const admin = await (await ours.addUser('admin', true)).connect();
  const users = [{ name: `${theirs.name}/clerk` }, { name: 'nowhere/clerk' }];
  const described = await admin.send(DescribeUserScramCredentials, 0, { users });
  const deletions = users.map((user) => ({ ...user, mechanism: 1 }));
  const altered = await admin.send(AlterUserScramCredentials, 0, { deletions });

  const refusal = {
    errorCode: ErrorCode.ClusterAuthorizationFailed,
    errorMessage: first(altered.results).errorMessage,
  };
  expect([...described.results, ...altered.results]).toMatchObject([refusal, refusal, refusal, refusal]);
});

test('the right to write to any one topic is enough for a producer id', async () => {
  const { root, user } = await setUp();
  const init = async () => (await user.send(InitProducerId, 4, { transactionalId: null })).errorCode;
  await createAcls(root, aclFor('user', 'Write', 'Topic', 'logs.app', PREFIXED));
  expect(await init()).toBe(ErrorCode.None);
  await createAcls(root, aclFor('user', 'Write', 'Topic', 'logs', { ...PREFIXED, permission: 'Deny' }));
  expect(await init()).toBe(ErrorCode.ClusterAuthorizationFailed);
});

test("each member's pattern matches only what that member may describe, as its rights change and over a restart", async () => {
  const { tenant, root, userProbe } = await setUp();
  await tenant.root.createTopic('other', 2);
  const joining = aclFor('user', 'Read', 'Group', 'g');
  await setAcls(root, 'user', [joining, aclFor('user', 'Read', 'Topic', 'orders')]);
  const names = new Map(
    (await root.send(Metadata, 12, { topics: null })).topics.map(({ topicId, name }) => [topicId, name]),
  );
  const members = [userProbe, tenant.root].map((probe, at) => ({
    probe,
    memberId: `m${at}`,
    memberEpoch: 0,
    owned: [] as { topicId: string; partitions: number[] }[],
  }));
  const given = new Set<unknown>();
  const converge = (...expected: string[]) =>
    waitFor(`the assignment ${expected.join(' and ')}`, async () => {
      for (const member of members) {
        const { probe, memberId, memberEpoch, owned } = member;
        // As clients do, it names its pattern only when it joins.
        const subscription = memberEpoch === 0 ? { subscribedTopicRegex: 'o.*', rebalanceTimeoutMs: 60_000 } : {};
        const request = { groupId: 'g', memberId, memberEpoch, topicPartitions: owned, ...subscription };
        const reply = succeeded(await (await probe.anyClient()).send(ConsumerGroupHeartbeat, 1, request));
        member.memberEpoch = reply.memberEpoch;
        member.owned = reply.assignment?.topicPartitions ?? owned;
      }
      for (const { topicId } of first(members).owned) given.add(names.get(topicId));
      const held = members.map(({ owned }) =>
        owned
          .flatMap(({ topicId, partitions }) => partitions.map(() => String(names.get(topicId))))
          .sort()
          .join(),
      );
      return held.join(' ') === expected.join(' ');
    });

  await converge('orders', 'other,other');
  await deployment.node(0).kill();
  await deployment.node(0).restart();
  await converge('orders', 'other,other');
  expect([...given]).toEqual(['orders']);
  await createAcls(await tenant.root.connect(), aclFor('user', 'Describe', 'Topic', 'orders', { permission: 'Deny' }));
  await converge('', 'orders,other,other');
});

test('replies say which operations the caller is allowed', async () => {
  const { tenant, root, user } = await setUp();
  await setAcls(root, 'user', [aclFor('user', 'Write', 'Topic', 'ord', PREFIXED), aclFor('user', 'Create', 'Cluster')]);
  const { topics } = await user.send(Metadata, 12, { topics: null, includeTopicAuthorizedOperations: true });
  expect(first(topics).topicAuthorizedOperations).toBe(bitsOf('Write', 'Describe'));
  const created = await user.send(CreateTopics, 7, {
    topics: [{ name: 'new', numPartitions: 1, replicationFactor: 1 }],
  });
  expect(created.topics).toMatchObject([{ errorCode: ErrorCode.None, topicConfigErrorCode: DENIED, configs: [] }]);

  const admin = await (await tenant.addUser('admin', true)).connect();
  const onCluster = [user, admin, root].map(
    async (client) =>
      (await client.send(DescribeCluster, 2, { includeClusterAuthorizedOperations: true })).clusterAuthorizedOperations,
  );
  const ofTenant = bitsOf('Create', 'Alter', 'Describe', 'ClusterAction', 'DescribeConfigs', 'IdempotentWrite');
  expect(await Promise.all(onCluster)).toEqual([0, ofTenant, ofTenant | bitsOf('AlterConfigs')]);
});

test("only an operator sees the disk's space, and the settings that are not about a tenant's own resources", async () => {
  const { tenant, root } = await setUp();
  const admin = await (await tenant.addUser('admin', true)).connect();
  const [asAdmin, asOperator] = await Promise.all(
    [admin, root].map(async (client) => {
      const resources = [{ resourceType: 4, resourceName: '0', configurationKeys: null }];
      const { configs } = first((await client.send(DescribeConfigs, 4, { resources })).results);
      const { usableBytes } = first((await client.send(DescribeLogDirs, 4, { topics: null })).results);
      const asked = ['super.users', 'etcd.endpoints', 'listeners', 'log.retention.ms'];
      return {
        names: asked.filter((name) => configs.some((config) => config.name === name)),
        hasSpace: usableBytes > 0,
      };
    }),
  );
  expect(asAdmin).toEqual({ names: ['log.retention.ms'], hasSpace: false });
  expect(asOperator).toEqual({
    names: ['super.users', 'etcd.endpoints', 'listeners', 'log.retention.ms'],
    hasSpace: true,
  });
});
