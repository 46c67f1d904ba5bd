import { expect, it } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { Acl } from '../tenancy/acl.js';
import { ACL_BYTES_PER_TENANT_MAX, ACLS_PER_TENANT_MAX, storedBytesOf } from '../tenancy/acl-rules.js';
import { ANONYMOUS, operatorIn } from '../tenancy/principal.js';
import { CREATIONS_PER_REQUEST_MAX, FILTERS_PER_REQUEST_MAX } from './acls.js';
import { accepted, tenantNode } from './testing/tenant-rig.js';

const OPERATOR = operatorIn('default');
const READ: Acl = {
  resourceType: 'Topic',
  resourceName: 'orders',
  patternType: 'Literal',
  principal: 'User:bob',
  host: '*',
  operation: 'Read',
  permission: 'Allow',
};

const many = (count: number, prefix: string): Acl[] =>
  Array.from({ length: count }, (_, at) => ({ ...READ, resourceName: prefix + at }));
const codesOf = (outcomes: readonly unknown[]) =>
  outcomes.map((each) => (each instanceof Refusal ? each.errorCode : ErrorCode.None));

it('stores an ACL once, refuses each bad one by itself, and logs what changed', async () => {
  const { acls, rig, logged } = tenantNode();
  const bad = [
    { resourceName: '' },
    { resourceName: 'é'.repeat(513) },
    { resourceType: 'Cluster' },
    { principal: 'bob' },
    { host: '1.2.3/8' },
  ] as const;
  const outcomes = await rig.finish(
    acls.create(ANONYMOUS, [READ, { ...READ }, ...bad.map((fields) => ({ ...READ, ...fields }))]),
  );
  expect(codesOf(outcomes)).toEqual([0, 0, ...bad.map(() => ErrorCode.InvalidRequest)]);
  await rig.finish(acls.create(ANONYMOUS, [READ]));
  expect(await rig.finish(acls.delete(ANONYMOUS, [{}, { principal: 'User:bob' }, { operation: 'Write' }]))).toEqual([
    [{ acl: READ }],
    [{ acl: READ }],
    [],
  ]);
  expect(logged.map((line) => JSON.parse(line) as unknown)).toMatchObject(
    ['ACLs created', 'ACLs deleted'].map((msg) => ({ msg, by: 'default/ANONYMOUS', acls: [READ] })),
  );
});

it('stores the longest ACLs, and those that deny before those that allow', async () => {
  const { acls, rig, view } = tenantNode();
  const fill = (length: number): string => '\u0001'.repeat(length);
  const long = many(200, fill(1021)).map((acl) => ({ ...acl, principal: `User:${fill(1095)}`, host: fill(255) }));
  const denial: Acl = { ...READ, permission: 'Deny' };
  const hadDenial = new Set<boolean>();
  view.subscribe(() => {
    const stored = [...view.tenants.get('default')!.acls.byId.values()];
    if (stored.length > 0) hadDenial.add(stored.some(({ permission }) => permission === 'Deny'));
  });
  expect(new Set(codesOf(await rig.finish(acls.create(OPERATOR, [...long, denial]))))).toEqual(new Set([0]));
  await rig.finish(acls.delete(OPERATOR, [{}]));
  expect([...hadDenial]).toEqual([true]);
});

it('holds its limits, also against two nodes at once', async () => {
  const one = tenantNode();
  const { acls, rig } = one;
  const refused = async (work: Promise<unknown[]>) =>
    codesOf(await rig.finish(work)).filter((code) => code === ErrorCode.PolicyViolation).length;
  expect(await refused(acls.create(OPERATOR, many(CREATIONS_PER_REQUEST_MAX + 1, 'a')))).toBe(
    CREATIONS_PER_REQUEST_MAX + 1,
  );
  expect(await refused(acls.create(OPERATOR, many(CREATIONS_PER_REQUEST_MAX, 'a')))).toBe(0);
  expect(await refused(acls.create(OPERATOR, many(ACLS_PER_TENANT_MAX - CREATIONS_PER_REQUEST_MAX - 10, 'b')))).toBe(0);
  const racing = [one, tenantNode(rig)].map((node, at) => node.acls.create(OPERATOR, many(10, `c${at}`)));
  expect(await refused(Promise.all(racing).then((outcomes) => outcomes.flat()))).toBe(10);

  expect(await refused(acls.delete(OPERATOR, many(FILTERS_PER_REQUEST_MAX + 1, 'a')))).toBe(
    FILTERS_PER_REQUEST_MAX + 1,
  );
  expect(await refused(acls.delete(OPERATOR, [{ resourceName: 'a0' }, {}]))).toBe(1);
  expect(accepted(await rig.finish(acls.describe(OPERATOR, {})))).toHaveLength(ACLS_PER_TENANT_MAX - 1);
});

it('refuses ACLs once they take too much room, and then lets no short one that allows pass a refused denial', async () => {
  const { acls, rig } = tenantNode();
  const denials = many(1500, '\u0001'.repeat(1020)).map((acl): Acl => ({ ...acl, permission: 'Deny' }));
  const codes = codesOf(await rig.finish(acls.create(OPERATOR, [READ, ...denials])));
  const stored = accepted(await rig.finish(acls.describe(OPERATOR, {})));
  expect(stored).toHaveLength(Math.ceil(ACL_BYTES_PER_TENANT_MAX / storedBytesOf(denials[500]!)));
  expect(codes.filter((code) => code === ErrorCode.PolicyViolation)).toHaveLength(codes.length - stored.length);
  expect(codes[0]).toBe(ErrorCode.PolicyViolation);
  await rig.finish(acls.delete(OPERATOR, denials.slice(0, 2)));
  expect(await rig.finish(acls.create(OPERATOR, [READ]))).toEqual([undefined]);
});

it('spares ANONYMOUS the checks until some ACL could deny it something', async () => {
  const { access, acls, rig } = tenantNode();
  const isSparedWith = async (fields: Partial<Acl>): Promise<boolean> => {
    await rig.finish(acls.create(OPERATOR, [{ ...READ, ...fields }]));
    const isSpared = access.isUnrestricted(ANONYMOUS);
    await rig.finish(acls.delete(OPERATOR, [{}]));
    return isSpared;
  };
  expect(await isSparedWith({ principal: 'User:ANONYMOUS', permission: 'Deny' })).toBe(false);
  expect(await isSparedWith({ principal: 'User:*', permission: 'Deny', host: '10.0.0.0/8' })).toBe(false);
  expect(await isSparedWith({ principal: 'User:*' })).toBe(true);
  expect(await isSparedWith({ permission: 'Deny' })).toBe(true);
});

it('lets ANONYMOUS do all but what either of two rights denies, and operate only while it is alone', async () => {
  const { access, acls, rig, tenants } = tenantNode();
  const deny = (fields: Partial<Acl>) =>
    rig.finish(acls.create(OPERATOR, [{ ...READ, principal: 'User:ANONYMOUS', permission: 'Deny', ...fields }]));
  const mayCreate = (name: string): boolean =>
    access.checkEither(ANONYMOUS, 'Create', 'Create', 'Topic', name) === undefined;
  await deny({ operation: 'Create' });
  expect([mayCreate('orders'), mayCreate('other')]).toEqual([false, true]);
  await deny({ operation: 'Create', resourceType: 'Cluster', resourceName: 'kafka-cluster' });
  expect([mayCreate('other'), access.isOperator(ANONYMOUS)]).toEqual([false, true]);
  accepted(await rig.finish(tenants.create(OPERATOR, 'acme')));
  expect(access.isOperator(ANONYMOUS)).toBe(false);
  expect(access.allows({ tenant: 'acme', user: 'ANONYMOUS' }, 'Read', 'Topic', 'orders')).toBe(false);
});

it('takes a bare name in super.users for the one user who holds that login', async () => {
  const { access, rig, tenants, users } = tenantNode(undefined, { 'super.users': ['ops', 'acme/boss'] });
  for (const name of ['acme', 'beta']) accepted(await rig.finish(tenants.create(OPERATOR, name)));
  accepted(await rig.finish(users.create(operatorIn('beta'), { name: 'ops', password: null, bare: true })));
  const logins = [
    ['beta', 'ops'],
    ['acme', 'ops'],
    ['acme', 'boss'],
    ['beta', 'boss'],
    ['beta', 'acme/boss'],
    ['acme', 'OPERATOR'],
  ] as const;
  expect(logins.map(([tenant, user]) => access.isOperator({ tenant, user }))).toEqual([
    true,
    false,
    true,
    false,
    false,
    false,
  ]);
});
