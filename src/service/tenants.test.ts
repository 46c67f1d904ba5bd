import { expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { keys } from '../control/records.js';
import { ANONYMOUS, operatorIn } from '../tenancy/principal.js';
import { accepted, tenantNode } from './testing/tenant-rig.js';

const ROOT = operatorIn('default');
const topic = (tenant: string, name: string) => ({ tenant, name, config: {}, partitionCount: 2, replicaCount: 3 });

/** `acme` has a topic, a group's config, and more bare users than one transaction can name. `acme2` has a few too. */
async function populated(...args: Parameters<typeof tenantNode>) {
  const node = tenantNode(...args);
  for (const [name, userCount] of [
    ['acme', 130],
    ['acme2', 1],
  ] as const) {
    accepted(await node.tenants.create(ROOT, name));
    (await node.rig.finish(node.catalog.create([topic(name, 'orders')], 1000))).map(accepted);
    await node.store.transact({ expect: [], apply: [{ put: keys.groupConfig(name, 'g'), value: '{"a":"b"}' }] });
    for (let at = 0; at < userCount; at++)
      accepted(await node.users.create(operatorIn(name), { name: `${name}-${at}`, password: null, bare: true }));
  }
  const keysOf = (pattern: RegExp) =>
    node.rig.server.table.entries().flatMap(({ key }) => (pattern.test(key) ? key : []));
  return { ...node, keysOf };
}

test.each(['', 'Acme', '_system', '-a', 'a/b', 'a b', 'a\n', 'a'.repeat(64)])('%j cannot be a tenant', async (name) => {
  expect(await tenantNode().tenants.create(ROOT, name)).toMatchObject({ errorCode: ErrorCode.InvalidRequest });
});

test('a tenant is created once, even if the confirmation is lost, and only by an operator', async () => {
  const { tenants, store } = tenantNode();
  store.repliesToLose = 1;
  expect(await tenants.create(ROOT, 'acme')).toMatchObject({ name: 'acme', state: 'active' });
  for (const name of ['acme', 'default'])
    expect(await tenants.create(ROOT, name)).toMatchObject({ errorCode: ErrorCode.DuplicateResource });
  for (const outcome of [
    tenants.create(ANONYMOUS, 'b'),
    tenants.list(ANONYMOUS),
    tenants.delete(ANONYMOUS, 'acme', true),
  ])
    expect(await outcome).toMatchObject({ errorCode: ErrorCode.ClusterAuthorizationFailed });
  expect(accepted(await tenants.list(ROOT)).map(({ name }) => name)).toEqual(['acme', 'default']);
});

test('topics stop a deletion unless it is forced, and a forced one if topics cannot be deleted', async () => {
  const { tenants, rig, view } = await populated();
  expect(await tenants.delete(ROOT, 'acme', false)).toMatchObject({ message: expect.stringContaining('owns 1 topic') });
  expect(await tenants.delete(ROOT, 'default', true)).toMatchObject({ errorCode: ErrorCode.PolicyViolation });
  const careful = tenantNode(rig, { 'delete.topic.enable': false }).tenants;
  expect(await careful.delete(ROOT, 'acme', true)).toMatchObject({ message: expect.stringContaining('delete.topic') });
  expect(view.tenants.deleting.size).toBe(0);
});

test('a removal that is cut short is finished by another node, and the name is then free and clean', async () => {
  const { tenants, users, remover, store, rig, keysOf } = await populated();
  const before = keysOf(/acme2/);
  expect(await rig.finish(tenants.delete(ROOT, 'acme', true))).toMatchObject({ state: 'deleting' });
  const refusal = { message: 'Tenant "acme" is being deleted.' };
  expect(await tenants.create(ROOT, 'acme')).toMatchObject(refusal);
  expect(await users.create(operatorIn('acme'), { name: 'late', password: null })).toMatchObject(refusal);
  store.repliesToLose = 2;
  await rig.finish(remover.review());
  expect(keysOf(/^logins\/acme-/)).toHaveLength(4);

  const successor = tenantNode(rig);
  const repeated = successor.tenants.delete(ROOT, 'acme', false);
  await rig.clock.settle();
  await rig.finish(successor.remover.review());
  expect(await repeated).toBeUndefined();
  expect(keysOf(/acme/)).toEqual(before);
  accepted(await tenants.create(ROOT, 'acme'));
  expect(await tenants.show(ROOT, 'acme')).toMatchObject({ users: 0, topics: 0 });
  expect(await users.create(operatorIn('acme'), { name: 'acme-1', password: null, bare: true })).toMatchObject({
    admin: true,
  });
});

test('a node that has not heard of a deletion cannot leave a topic behind', async () => {
  const { tenants, remover, rig, keysOf } = await populated();
  const behind = tenantNode(rig);
  behind.store.lagging = true;
  await rig.finish(tenants.delete(ROOT, 'acme', true));
  await rig.finish(remover.review());
  const [outcome] = await rig.finish(behind.catalog.create([topic('acme', 'late')], 1000));
  expect(outcome).toMatchObject({ errorCode: ErrorCode.PolicyViolation });
  expect(keysOf(/^topics\//)).toEqual(['topics/acme2/orders']);
});
