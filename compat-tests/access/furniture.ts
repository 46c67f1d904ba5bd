// A tenant with one of everything, and a way to see whether any of it has changed.
import { waitFor } from '../../scripts/cluster/index.js';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { AlterUserScramCredentials } from '../../wire/generated/alter-user-scram-credentials.js';
import { ConsumerGroupDescribe } from '../../wire/generated/consumer-group-describe.js';
import { ConsumerGroupHeartbeat } from '../../wire/generated/consumer-group-heartbeat.js';
import { DescribeAcls } from '../../wire/generated/describe-acls.js';
import { DescribeConfigs } from '../../wire/generated/describe-configs.js';
import { DescribeGroups } from '../../wire/generated/describe-groups.js';
import { DescribeProducers } from '../../wire/generated/describe-producers.js';
import { DescribeTransactions } from '../../wire/generated/describe-transactions.js';
import { DescribeUserScramCredentials } from '../../wire/generated/describe-user-scram-credentials.js';
import { IncrementalAlterConfigs } from '../../wire/generated/incremental-alter-configs.js';
import { ListGroups } from '../../wire/generated/list-groups.js';
import { ListTransactions } from '../../wire/generated/list-transactions.js';
import { Metadata } from '../../wire/generated/metadata.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { aclFor, createAcls, EVERY_ACL } from '../support/acls.js';
import { Member } from '../support/member.js';
import { type Probe, succeeded } from '../support/probe.js';
import { commitOffset, fetchFrom } from '../support/requests.js';
import { Transactor } from '../support/transactor.js';
import { batchOf, first } from '../support/values.js';
import type { Ids, Names } from './cases.js';

/** Longer than the tests take. */
export const LASTING_MS = 900_000;

/** `content` goes into every place that holds a user's text. */
export async function furnish(
  { name: tenant, root: probe }: { name: string; root: Probe },
  names: Names,
  content: string,
): Promise<Ids> {
  const { topic, group, idleGroup, consumerGroup, transactionalId, user } = names;
  const client = await probe.connect();
  const to = await probe.createTopic(topic, 2);
  await probe.leader({ topic, partition: 1 });
  await probe.append(to, batchOf([content]));
  const producer = await Transactor.start(probe, 2, transactionalId, LASTING_MS);
  await producer.write(to, content);

  const member = await Member.connect(probe, group, { sessionTimeoutMs: LASTING_MS });
  succeeded(await member.join());
  succeeded(await member.sync([[member, content]]));
  succeeded({ errorCode: await commitOffset(client, idleGroup, to, 1, { metadata: content }) });
  const configs = [{ name: 'consumer.session.timeout.ms', value: '50000' }];
  const resources = [{ resourceType: 32, resourceName: group, configs }];
  succeeded(first((await client.send(IncrementalAlterConfigs, 1, { resources })).responses));

  const joining = {
    groupId: consumerGroup,
    memberId: content,
    rebalanceTimeoutMs: LASTING_MS,
    subscribedTopicNames: [topic],
  };
  await waitFor('an assignment', async () => {
    const { assignment } = succeeded(await client.send(ConsumerGroupHeartbeat, 1, { ...joining, topicPartitions: [] }));
    return assignment?.topicPartitions.length === 1;
  });

  const credential = { mechanism: 1, iterations: 4096, salt: Buffer.from(content), saltedPassword: Buffer.alloc(32) };
  succeeded(
    first(
      (await client.send(AlterUserScramCredentials, 0, { upsertions: [{ name: `${tenant}/${user}`, ...credential }] }))
        .results,
    ),
  );
  await createAcls(client, aclFor(user, 'Read', 'Topic', content));
  return {
    topicId: (await probe.describeTopic(topic)).topicId,
    producerId: producer.producerId,
    memberId: member.memberId,
  };
}

/** All that an admin can find out about what `furnish` made, and the listings in which anything new would show. */
export function inspect(client: WireClient, names: Names): Promise<unknown[]> {
  const { topic, group, idleGroup, consumerGroup, transactionalId, user } = names;
  const resources = [
    { resourceType: 2, resourceName: topic, configurationKeys: null },
    { resourceType: 32, resourceName: group, configurationKeys: null },
  ];
  return Promise.all([
    client.send(Metadata, 12, { topics: null }),
    fetchFrom(client, { topic, partition: 0 }, 0),
    client.send(DescribeProducers, 0, { topics: [{ name: topic, partitionIndexes: [0, 1] }] }),
    client.send(DescribeConfigs, 4, { resources }),
    client.send(ListGroups, 5, {}),
    client.send(DescribeGroups, 5, { groups: [group] }),
    client.send(ConsumerGroupDescribe, 1, { groupIds: [consumerGroup] }),
    client.send(OffsetFetch, 7, { groupId: idleGroup, topics: null, requireStable: true }),
    client.send(ListTransactions, 0, {}),
    client.send(DescribeTransactions, 0, { transactionalIds: [transactionalId] }),
    client.send(DescribeAcls, 3, { ...EVERY_ACL, principalFilter: `User:${user}` }),
    client.send(DescribeUserScramCredentials, 0, { users: null }),
  ]);
}
