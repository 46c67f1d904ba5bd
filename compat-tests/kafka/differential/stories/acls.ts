// Kafka runs with an authorizer that allows what no ACL names. With an ACL that allows everything beside each that
// denies, that is how Quorate treats a client that does not log in.
import { waitFor } from '../../../../scripts/cluster/index.js';
import { namesOf, type Operation, RESOURCE_TYPES } from '../../../../src/tenancy/acl.js';
import { CreateAcls } from '../../../../wire/generated/create-acls.js';
import { DeleteAcls } from '../../../../wire/generated/delete-acls.js';
import { DescribeAcls } from '../../../../wire/generated/describe-acls.js';
import { DescribeCluster } from '../../../../wire/generated/describe-cluster.js';
import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { DescribeTopicPartitions } from '../../../../wire/generated/describe-topic-partitions.js';
import { DescribeUserScramCredentials } from '../../../../wire/generated/describe-user-scram-credentials.js';
import { Metadata } from '../../../../wire/generated/metadata.js';
import { OffsetForLeaderEpoch } from '../../../../wire/generated/offset-for-leader-epoch.js';
import { ACCESS_CASES } from '../../../access/cases.js';
import { aclFor, type Creation, EVERY_ACL } from '../../../support/acls.js';
import { type Session, story } from '../session.js';

const PREFIXED = { patternType: 'Prefixed' } as const;
const [MATCH, LITERAL] = [2, 3];
/** Kafka allows the first by ClusterAction. Its refusal of the second names no user, and for a null list never comes. */
const NOT_COMPARED = new Set<unknown>([OffsetForLeaderEpoch, DescribeUserScramCredentials]);

const countIn = ({ resources }: { resources: { acls: unknown[] }[] }): number =>
  resources.flatMap(({ acls }) => acls).length;

/** Kafka answers a change before its broker applies it. */
async function whileInForce(session: Session, creations: Creation[], tell: () => Promise<void>): Promise<void> {
  const principalFilter = 'User:ANONYMOUS';
  // Once the cluster may not be described, the refusal is the sign.
  const until = (count: number) =>
    waitFor(`${count} ACLs`, async () => {
      const reply = await session.setUp(DescribeAcls, { ...EVERY_ACL, principalFilter });
      return reply.errorCode === 0 ? countIn(reply) === count : count > 0;
    });
  await session.setUp(CreateAcls, { creations });
  await until(creations.length);
  await tell();
  await session.setUp(DeleteAcls, { filters: [{ ...EVERY_ACL, principalFilter }] });
  await until(0);
}

export const ACL_STORIES = [
  story('ACLs are created, found and deleted', [CreateAcls, DescribeAcls, DeleteAcls], async (session) => {
    const [user, topic] = [session.name('bob'), session.name('orders')];
    const good = [
      aclFor(user, 'Read', 'Topic', topic),
      aclFor(user, 'Write', 'Topic', session.name('ord'), { ...PREFIXED, permission: 'Deny', host: '10.0.0.0/8' }),
      aclFor(user, 'All', 'Group', session.name('g'), { host: 'not an address' }),
      aclFor(user, 'TwoPhaseCommit', 'TransactionalId', session.name('t')),
    ];
    const filter = { ...EVERY_ACL, principalFilter: `User:${user}` };
    await session.send('good', CreateAcls, { creations: [...good, good[0]!] });
    const bad = [
      { resourceName: '' },
      { resourceType: RESOURCE_TYPES.Cluster },
      { principal: 'bob' },
      { host: '' },
      { host: '10.0.0.0/33' },
    ];
    for (const fields of bad)
      await session.send(JSON.stringify(fields), CreateAcls, { creations: [{ ...good[0]!, ...fields }] });
    await session.until('all', DescribeAcls, filter, (reply) => countIn(reply) === good.length);

    const filters = {
      'by name': { resourceNameFilter: topic },
      'that apply': { resourceNameFilter: topic, patternTypeFilter: MATCH },
      literal: { patternTypeFilter: LITERAL },
      'by type': { resourceTypeFilter: RESOURCE_TYPES.Group },
      'by host': { hostFilter: '*' },
      'by operation': { operation: 3 },
      'that deny': { permissionType: 2 },
      none: { resourceNameFilter: '*' },
    };
    for (const [label, fields] of Object.entries(filters))
      await session.send(label, DescribeAcls, { ...filter, ...fields });
    await session.send('some', DeleteAcls, {
      filters: [filters['that apply'], filters['by name'], filters.none].map((fields) => ({ ...filter, ...fields })),
    });
    await session.until('the rest', DescribeAcls, filter, (reply) => countIn(reply) === 2);
    await session.send('the rest', DeleteAcls, { filters: [filter] });
  }),

  story('every API refuses what is denied', [], async (session) => {
    const { topic, topicId } = await session.topic('orders', 2);
    const [group, other] = [session.name('group'), session.name('other')];
    const groups = { group, idleGroup: group, consumerGroup: group };
    const refs = {
      topic,
      topicId,
      ...groups,
      newTopic: other,
      transactionalId: other,
      user: other,
      producerId: 1,
      memberId: 'm',
      dataDir: '',
    };
    const onCluster = (operations: Operation[]): Creation[] => [
      aclFor('ANONYMOUS', 'All', 'Cluster'),
      ...operations.map((operation) => aclFor('ANONYMOUS', operation, 'Cluster', undefined, { permission: 'Deny' })),
    ];
    for (const type of namesOf(RESOURCE_TYPES)) {
      // Kafka's own broker is ANONYMOUS too, and the story must be able to undo its ACLs, so two rights have to stay.
      const denied: Operation[] =
        type === 'Cluster' ? ['DescribeConfigs', 'Describe'] : ['Create', 'Delete', 'Describe'];
      const cases = ACCESS_CASES.filter(
        ({ api, needs, lists }) =>
          needs !== 'operator' &&
          lists === undefined &&
          !NOT_COMPARED.has(api) &&
          needs.some(([operation, on]) => on === type && (on !== 'Cluster' || denied.includes(operation))),
      );
      if (cases.length === 0) continue;
      const own =
        type === 'Cluster'
          ? []
          : [aclFor('ANONYMOUS', 'All', type, session.prefix, { ...PREFIXED, permission: 'Deny' })];
      await whileInForce(session, [...own, ...onCluster(denied)], async () => {
        for (const { title, api, version, request } of cases)
          await session.send(`${type} denied: ${title}`, api, request(refs), { version });
      });
    }
  }),

  story('authorized operations follow the ACLs', [], async (session) => {
    const { name } = await session.topic('orders');
    const creations = (['Topic', 'Group'] as const).flatMap((type) => [
      aclFor('ANONYMOUS', 'All', type, name),
      ...(['Read', 'AlterConfigs'] as const).map((operation) =>
        aclFor('ANONYMOUS', operation, type, name, { permission: 'Deny' }),
      ),
    ]);
    await whileInForce(session, creations, async () => {
      await session.send('some denied', Metadata, { topics: [{ name }], includeTopicAuthorizedOperations: true });
      await session.send('some denied', DescribeTopicPartitions, { topics: [{ name }] });
      await session.send(
        'some denied',
        DescribeGroups,
        { groups: [name], includeAuthorizedOperations: true },
        { version: 5 },
      );
      await session.send('some denied', DescribeCluster, { includeClusterAuthorizedOperations: true });
    });
  }),
];
