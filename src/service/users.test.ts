import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { UNCONFIRMED } from '../control/compare-and-swap.js';
import { Refusal } from '../control/refusal.js';
import { tenantKeys } from '../control/tenant-records.js';
import { USERS_PER_TENANT_MAX } from '../control/user-draft.js';
import type { Acl } from '../tenancy/acl.js';
import { ANONYMOUS, operatorIn, type Principal } from '../tenancy/principal.js';
import { deriveCredential } from '../tenancy/scram.js';
import type { CredentialChange } from './scram-credentials.js';
import { accepted, tenantNode } from './testing/tenant-rig.js';

const ACME = operatorIn('acme');
const ROOT = operatorIn('default');
const ALICE = { tenant: 'acme', user: 'alice' };

type Node = ReturnType<typeof tenantNode>;

async function withTenants(...args: Parameters<typeof tenantNode>): Promise<Node> {
  const node = tenantNode(...args);
  for (const name of ['acme', 'beta']) accepted(await node.tenants.create(ROOT, name));
  return node;
}

const add = ({ users }: Node, name: string, flags = {}, principal: Principal = ACME) =>
  users.create(principal, { name, password: null, ...flags });

describe('users', () => {
  test('of the first that are created at once on several nodes, one is the admin, and no later one ever', async () => {
    const node = await withTenants();
    const nodes = [node, tenantNode(node.rig), tenantNode(node.rig)];
    for (const each of nodes) each.store.lagging = true;
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    const created = (await Promise.all(names.map((name, at) => add(nodes[at % 3]!, name)))).map(accepted);
    expect(created.filter(({ admin }) => admin)).toHaveLength(1);
    for (const name of names) accepted(await node.users.delete(ACME, name));
    expect(await add(node, 'later')).toMatchObject({ admin: false });
  });

  test('a change whose confirmation is lost is made once and succeeds, and an absent store is named', async () => {
    const node = await withTenants();
    node.store.repliesToLose = 1;
    expect(await add(node, 'alice')).toMatchObject({ admin: true });
    node.store.repliesToLose = 1;
    expect(await node.users.delete(ACME, 'alice')).toBeUndefined();
    node.store.away = true;
    expect(await Promise.all([add(node, 'b'), add(node, 'c')])).toEqual([UNCONFIRMED, UNCONFIRMED]);
    node.store.away = false;
    expect(await add(node, 'b')).toMatchObject({ name: 'b' });
  });

  test('a password is kept as two hashes, which a change replaces, and the log has neither', async () => {
    const node = await withTenants();
    accepted(await add(node, 'alice', { password: 'first secret' }));
    accepted(await node.users.alter(ACME, 'alice', { password: 'zweites Geheimnis ß' }));
    const { credentials, isAdmin } = node.view.tenants.get('acme')!.users.get('alice')!.value;
    expect(isAdmin).toBe(true);
    for (const mechanism of ['SCRAM-SHA-256', 'SCRAM-SHA-512'] as const) {
      const salt = Buffer.from(credentials[mechanism]!.salt, 'base64');
      expect(credentials[mechanism]).toEqual(await deriveCredential(mechanism, 'zweites Geheimnis ß', salt, 4096));
    }
    expect(JSON.parse(node.logged.at(-1)!)).toEqual({
      ...{ level: 30, audit: true, by: 'acme/OPERATOR', msg: 'user altered', tenant: 'acme', user: 'alice' },
      ...{ admin: true, bare: false, mechanisms: ['SCRAM-SHA-256', 'SCRAM-SHA-512'], changesPassword: true },
    });
    expect(await node.users.alter(ACME, 'alice', { password: null })).toMatchObject({ mechanisms: [], admin: true });
  });

  test.each([
    ...['', 'ANONYMOUS', '*', '..', ' a', 'a\n', 'a\u001b', '\ud800', 'é'.repeat(256)].map((name) => ({ name })),
    { name: 'a/b', bare: true },
    { name: 'a/b', password: 'p' },
    ...['', 'a\0', 'a\nb', 'p'.repeat(1025)].map((password) => ({ name: 'a', password })),
  ])('bad user %# is refused', async ({ name, ...flags }) => {
    const node = await withTenants();
    expect(await add(node, name, flags)).toMatchObject({ errorCode: ErrorCode.UnacceptableCredential });
    expect(node.view.tenants.get('acme')!.users.size).toBe(0);
  });

  test('deletion takes every ACL that allows the user something, however many', async () => {
    const node = await withTenants();
    for (const name of ['alice', 'bob']) accepted(await add(node, name));
    const grant = (principal: string, resourceName: string, permission: Acl['permission']) => {
      const acl: Acl = {
        resourceType: 'Topic',
        patternType: 'Literal',
        host: '*',
        operation: 'Read',
        principal,
        resourceName,
        permission,
      };
      return node.store.transact({
        expect: [],
        apply: [{ put: tenantKeys.acl('acme', principal + resourceName), value: JSON.stringify(acl) }],
      });
    };
    for (let index = 0; index < 248; index++) await grant('User:bob', `t${index}`, 'Allow');
    await grant('User:bob', 'secret', 'Deny');
    await grant('User:bobby', 't0', 'Allow');
    const mayRead = () => node.access.allows({ tenant: 'acme', user: 'bob' }, 'Read', 'Topic', 't247');
    expect(mayRead()).toBe(true);
    accepted(await node.users.delete(ACME, 'bob'));
    accepted(await add(node, 'bob'));
    expect(mayRead()).toBe(false);
    expect([...node.view.tenants.get('acme')!.acls.byId.keys()]).toEqual(['User:bobsecret', 'User:bobbyt0']);
  });

  test('whatever races, every bare name belongs to exactly one bare user', async () => {
    const step = fc.tuple(
      fc.constantFrom('acme', 'beta'),
      fc.constantFrom('a', 'b'),
      fc.constantFrom('bare', 'plain', 'delete'),
      fc.nat(1),
      fc.boolean(),
    );
    const property = fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
      const first = await withTenants();
      const nodes = [first, tenantNode(first.rig)];
      await Promise.all(
        steps.map(([tenant, name, action, at, losesReply]) => {
          const node = nodes[at]!;
          node.store.repliesToLose = Number(losesReply);
          const principal = operatorIn(tenant);
          return action === 'delete'
            ? node.users.delete(principal, name)
            : add(node, name, { bare: action === 'bare' }, principal);
        }),
      );
      const { tenants } = first.view;
      const bare = [...tenants.all()].flatMap(({ name, users }) =>
        [...users].flatMap(([user, { value }]) => (value.isBare ? `${name}/${user}` : [])),
      );
      expect(Array.from(tenants.logins, ([user, { value }]) => `${value.tenant}/${user}`).sort()).toEqual(bare.sort());
    });
    await fc.assert(property, { seed: 6, numRuns: 100 });
  });
});

describe("Kafka's credential APIs", () => {
  const secret = { iterations: 4096, salt: Buffer.from('salt'), saltedPassword: Buffer.alloc(32) };
  const set = (name: string): CredentialChange => ({ name, mechanism: 'SCRAM-SHA-256', secret });
  const alter = async ({ scram }: Node, principal: Principal, ...changes: CredentialChange[]) =>
    (await scram.alter(principal, changes)).map(({ refusal }) => refusal?.errorCode ?? 0);
  const logins = async ({ users }: Node, tenant: string) =>
    accepted(await users.list(operatorIn(tenant))).map(({ login }) => login);
  const DENIED = ErrorCode.ClusterAuthorizationFailed;

  test("an operator's plain name is bare, and it can name any tenant's user", async () => {
    const node = await withTenants();
    accepted(await add(node, 'taken', { bare: true }));
    const codes = await alter(
      node,
      ROOT,
      ...['ann', 'acme/ann', 'default/bob', 'none/ann', 'taken', 'c', 'default/c'].map(set),
    );
    expect(codes).toEqual([0, 0, 0, ErrorCode.ResourceNotFound, ...Array<number>(3).fill(ErrorCode.DuplicateResource)]);
    expect([await logins(node, 'default'), await logins(node, 'acme')]).toEqual([
      ['ann', 'default/bob'],
      ['acme/ann', 'taken'],
    ]);
    expect(await alter(node, ROOT, { ...set('ann'), secret: null })).toEqual([0]);
    expect([await logins(node, 'default'), [...node.view.tenants.logins.keys()]]).toEqual([['default/bob'], ['taken']]);
  });

  test("a tenant's admin reaches only its own users, and learns nothing of other tenants", async () => {
    const node = await withTenants();
    await alter(node, ROOT, set('acme/alice'), set('beta/eve'));
    expect(await alter(node, ALICE, set('bob'), set('beta/eve'), set('none/eve'))).toEqual([0, DENIED, DENIED]);
    expect(await logins(node, 'acme')).toEqual(['acme/alice', 'acme/bob']);
    const [existing, missing] = accepted(await node.scram.describe(ALICE, ['beta/eve', 'none/eve']));
    expect(existing?.outcome).toEqual(missing?.outcome);
    expect(existing?.outcome).toBeInstanceOf(Refusal);
    expect(accepted(await node.scram.describe(ALICE, [])).map(({ name }) => name)).toEqual(['alice', 'bob']);
    const bob = { tenant: 'acme', user: 'bob' };
    expect(await alter(node, bob, set('bob'))).toEqual([DENIED]);
    expect(await node.scram.describe(bob, [])).toMatchObject({ errorCode: DENIED });
  });

  test('nobody becomes an operator by setting the password of a super user', async () => {
    const node = await withTenants(undefined, { 'super.users': ['acme/ops', 'root'] });
    await alter(node, ROOT, set('acme/alice'), set('root'));
    expect(await alter(node, ALICE, set('ops'), set('root'))).toEqual([DENIED, 0]);
    expect(node.access.isOperator({ tenant: 'acme', user: 'root' })).toBe(false);
    expect(await alter(node, ANONYMOUS, set('root'))).toEqual([DENIED]);
  });

  test('one request can bring in as many users as a tenant may have, and no more', async () => {
    const node = tenantNode();
    const codes = await alter(
      node,
      ROOT,
      ...Array.from({ length: USERS_PER_TENANT_MAX + 1 }, (_, at) => set(`u${at}`)),
    );
    expect([codes.lastIndexOf(0), codes.at(-1)]).toEqual([USERS_PER_TENANT_MAX - 1, ErrorCode.PolicyViolation]);
    expect(node.view.tenants.logins.size).toBe(USERS_PER_TENANT_MAX);
    expect(accepted(await node.users.list(ROOT)).filter(({ admin }) => admin)).toHaveLength(1);
  });
});
