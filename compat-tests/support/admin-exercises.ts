import { expect } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import { AlterConfigs } from '../../wire/generated/alter-configs.js';
import { AlterReplicaLogDirs } from '../../wire/generated/alter-replica-log-dirs.js';
import { AlterUserScramCredentials } from '../../wire/generated/alter-user-scram-credentials.js';
import { CreateAcls } from '../../wire/generated/create-acls.js';
import { CreatePartitions } from '../../wire/generated/create-partitions.js';
import { DeleteAcls } from '../../wire/generated/delete-acls.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { DescribeAcls } from '../../wire/generated/describe-acls.js';
import { DescribeClientQuotas } from '../../wire/generated/describe-client-quotas.js';
import { DescribeLogDirs } from '../../wire/generated/describe-log-dirs.js';
import { DescribeTopicPartitions } from '../../wire/generated/describe-topic-partitions.js';
import { DescribeUserScramCredentials } from '../../wire/generated/describe-user-scram-credentials.js';
import { IncrementalAlterConfigs } from '../../wire/generated/incremental-alter-configs.js';
import { ListConfigResources } from '../../wire/generated/list-config-resources.js';
import { aclFor, EVERY_ACL } from './acls.js';
import { deleteRecords, describeConfig, setConfigs, topicResource } from './admin-requests.js';
import type { Exercise } from './exercises.js';
import { batchOf, first } from './values.js';

const OK = { errorCode: ErrorCode.None };
const CREDENTIAL = { mechanism: 1, iterations: 4096, salt: Buffer.from('salt'), saltedPassword: Buffer.alloc(32) };

const cycleAcl: Exercise['run'] = async (version, { client, to: { topic } }) => {
  const { resourcePatternType: patternType, ...acl } = aclFor('bob', 'Read', 'Topic', topic);
  const filter = { ...EVERY_ACL, resourceNameFilter: topic };
  expect((await client.send(CreateAcls, version, { creations: [acl] })).results).toMatchObject([OK]);
  const { resources } = await client.send(DescribeAcls, version, filter);
  expect(resources).toMatchObject([{ resourceName: topic, patternType, acls: [{ principal: 'User:bob' }] }]);
  const { filterResults } = await client.send(DeleteAcls, version, { filters: [filter] });
  expect(filterResults).toMatchObject([{ ...OK, matchingAcls: [{ ...OK, ...acl }] }]);
};
const TENANT = [{ entityType: 'user', entityName: 'default' }];
const QUOTA = { key: 'consumer_byte_rate', value: 1e12 };

export const ADMIN_EXERCISES: Exercise[] = [
  {
    api: AlterClientQuotas,
    async run(version, { client }) {
      for (const remove of [false, true]) {
        const entries = [{ entity: TENANT, ops: [{ ...QUOTA, remove }] }];
        expect((await client.send(AlterClientQuotas, version, { entries })).entries).toMatchObject([OK]);
      }
    },
  },
  {
    api: DescribeClientQuotas,
    async run(version, { client }) {
      const alter = (remove: boolean) =>
        client.send(AlterClientQuotas, 1, { entries: [{ entity: TENANT, ops: [{ ...QUOTA, remove }] }] });
      await alter(false);
      const { entries } = await client.send(DescribeClientQuotas, version, {});
      await alter(true);
      expect(entries).toEqual([{ entity: TENANT, values: [QUOTA] }]);
    },
  },
  {
    api: AlterUserScramCredentials,
    async run(version, { client, to: { topic: name } }) {
      for (const request of [{ upsertions: [{ name, ...CREDENTIAL }] }, { deletions: [{ name, mechanism: 1 }] }])
        expect((await client.send(AlterUserScramCredentials, version, request)).results).toMatchObject([OK]);
    },
  },
  {
    api: DescribeUserScramCredentials,
    async run(version, { client, to: { topic: name } }) {
      await client.send(AlterUserScramCredentials, 0, { upsertions: [{ name, ...CREDENTIAL }] });
      const { results } = await client.send(DescribeUserScramCredentials, version, { users: [{ name }] });
      expect(results).toMatchObject([{ ...OK, user: name, credentialInfos: [{ mechanism: 1, iterations: 4096 }] }]);
    },
  },
  ...[CreateAcls, DescribeAcls, DeleteAcls].map((api) => ({ api, run: cycleAcl })),
  {
    api: CreatePartitions,
    async run(version, { probe, client, to: { topic: name } }) {
      const topics = [{ name, count: version + 2, assignments: null }];
      expect((await client.send(CreatePartitions, version, { topics })).results).toMatchObject([{ ...OK, name }]);
      expect(await probe.partitionsOf(name)).toHaveLength(version + 2);
    },
  },
  {
    api: DeleteRecords,
    async run(version, { probe, client, to }) {
      await probe.append(to, batchOf(['more']));
      expect(await deleteRecords(client, to, -1, { version })).toMatchObject({ ...OK, lowWatermark: version + 2 });
    },
  },
  {
    api: AlterConfigs,
    async run(version, { client, to }) {
      const value = String(1e9 + version);
      const resources = [{ ...topicResource(to.topic), configs: [{ name: 'retention.ms', value }] }];
      expect((await client.send(AlterConfigs, version, { resources })).responses).toMatchObject([OK]);
      expect(await describeConfig(client, topicResource(to.topic), 'retention.ms')).toMatchObject({ value });
    },
  },
  {
    api: IncrementalAlterConfigs,
    async run(version, { client, to }) {
      const value = String(1e9 + version);
      expect(await setConfigs(client, topicResource(to.topic), { 'retention.ms': value }, version)).toMatchObject(OK);
      expect(await describeConfig(client, topicResource(to.topic), 'retention.ms')).toMatchObject({ value });
    },
  },
  {
    api: ListConfigResources,
    async run(version, { client }) {
      const reply = await client.send(ListConfigResources, version, { resourceTypes: [4] });
      const configResources = version === 0 ? [] : [{ resourceType: 4, resourceName: '0' }];
      expect(reply).toMatchObject({ ...OK, configResources });
    },
  },
  {
    api: DescribeLogDirs,
    async run(version, { client, to: { topic } }) {
      const { results } = await client.send(DescribeLogDirs, version, { topics: [{ topic, partitions: [0, 7] }] });
      const partitions = [{ partitionIndex: 0, partitionSize: batchOf(['first']).length }];
      expect(results).toMatchObject([{ ...OK, topics: [{ name: topic, partitions }] }]);
    },
  },
  {
    api: AlterReplicaLogDirs,
    async run(version, { client, to: { topic: name } }) {
      const { logDir } = first((await client.send(DescribeLogDirs, 4, { topics: [] })).results);
      const codesFor = async (path: string) => {
        const dirs = [{ path, topics: [{ name, partitions: [0, 7] }] }];
        const { results } = await client.send(AlterReplicaLogDirs, version, { dirs });
        return first(results).partitions.map(({ errorCode }) => errorCode);
      };
      expect(await codesFor(logDir)).toEqual([ErrorCode.None, ErrorCode.UnknownTopicOrPartition]);
      expect(await codesFor('/elsewhere')).toEqual([ErrorCode.LogDirNotFound, ErrorCode.LogDirNotFound]);
    },
  },
  {
    api: DescribeTopicPartitions,
    async run(version, { client, topic: { name, topicId } }) {
      expect(await client.send(DescribeTopicPartitions, version, { topics: [{ name }] })).toMatchObject({
        topics: [{ ...OK, name, topicId, partitions: [{ leaderId: 0, isrNodes: [0] }] }],
        nextCursor: null,
      });
    },
  },
];
