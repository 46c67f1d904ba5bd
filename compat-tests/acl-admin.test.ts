// The ways to manage ACLs, as they bear on a client that does not log in.
import {
  AclOperationTypes,
  AclPermissionTypes,
  AclResourceTypes,
  Kafka,
  logLevel,
  ResourcePatternTypes,
} from 'kafkajs';
import { expect, onTestFinished, test } from 'vitest';
import { ErrorCode } from '../wire/errors.js';
import { administer } from './support/administer.js';
import { quorate } from './support/cli.js';
import { useDeployment } from './support/deployment.js';
import { batchOf } from './support/values.js';

const deployment = useDeployment(1);

const run = (command: string) => quorate(deployment.node(0), command);
const rowsOf = async (command: string) =>
  (await run(command)).stdout
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => line.replaceAll(/ +/g, ' '));

test('kafkajs creates, describes and deletes an ACL, which holds over a restart', async () => {
  const { probe, addresses: brokers } = deployment;
  const to = await probe.createTopic('guarded');
  const admin = new Kafka({ brokers, logLevel: logLevel.NOTHING }).admin();
  onTestFinished(() => admin.disconnect());
  const resource = {
    resourceType: AclResourceTypes.TOPIC,
    resourceName: 'guard',
    resourcePatternType: ResourcePatternTypes.PREFIXED,
  };
  const entry = {
    principal: 'User:*',
    host: '*',
    operation: AclOperationTypes.WRITE,
    permissionType: AclPermissionTypes.DENY,
  };
  const acl = { ...resource, ...entry };

  await admin.createAcls({ acl: [acl] });
  await admin.disconnect();
  await deployment.node(0).kill();
  await deployment.node(0).restart();
  expect((await probe.produce(to, batchOf(['a']))).errorCode).toBe(ErrorCode.TopicAuthorizationFailed);
  const covering = { ...acl, resourceName: 'guarded', resourcePatternType: ResourcePatternTypes.MATCH };
  expect((await admin.describeAcls(covering)).resources).toEqual([{ ...resource, acls: [entry] }]);
  expect((await admin.deleteAcls({ filters: [acl] })).filterResponses).toMatchObject([{ matchingAcls: [acl] }]);
  expect((await probe.produce(to, batchOf(['b']))).errorCode).toBe(ErrorCode.None);
});

test('quorate acl adds, lists and deletes', async () => {
  const reading = ['User:bob * Allow Read Group Literal g&1', 'User:bob * Allow Read Topic Literal orders'];
  const denial = 'User:* 10.0.0.0/8 Deny DescribeConfigs Topic Prefixed ord';
  expect(await rowsOf('acl add --user User:bob --topic orders --group g&1 --operation read')).toEqual(reading);
  await run('acl add --user * --host 10.0.0.0/8 --topic ord --prefixed --operation describe-configs --deny');

  expect(await rowsOf('acl list --topic orders --match')).toEqual([denial, reading[1]]);
  expect(await rowsOf('acl delete --user bob --group g&1')).toEqual([reading[0]]);
  expect(await rowsOf('acl delete --all')).toEqual([denial, reading[1]]);
  expect(JSON.parse((await run('acl list --json')).stdout)).toEqual({ acls: [] });
});

test.each(['', '?patternType=Match'])('DELETE /acls%s is refused, as it would delete every ACL', async (query) => {
  expect((await administer(deployment.node(0), 'DELETE', `tenants/default/acls${query}`)).status).toBe(400);
});

test.each([
  ['acl add --user bob --operation read', 2, 'give --user, --operation, and --topic'],
  ['acl add --user bob --topic a --operation read --host 10.0.0.0/33', 2, 'CIDR'],
  ['acl add --user bob --topic a --topic b --operation read', 2, 'only once'],
  ['acl add --user default/bob --topic a --operation read --deny', 2, 'leave out default/'],
  ['acl add --user User: --topic a --operation read --deny', 2, 'like User:alice'],
  ['acl add --user bob --topic logs.* --prefixed --operation read --deny', 2, 'plain character'],
  ['acl add --user bob --topic a --host localhost --operation read --deny', 2, 'matches nobody'],
  ['acl delete', 2, 'or --all'],
  ['acl delete --match', 2, 'or --all'],
  ['acl list --tenant none', 1, 'no tenant'],
])('quorate %s is refused', async (command, status, text) => {
  expect(await run(command)).toEqual({ status, stdout: '', stderr: expect.stringContaining(text) });
});
