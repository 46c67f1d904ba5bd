// Driven by the list of served APIs, so that none can be added without saying what it takes, and being held to that.
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { tryLogIn } from '../../scripts/cluster/log-in.js';
import { encodeRequestFrame, type WireClient } from '../../scripts/cluster/wire-client.js';
import { SERVED_APIS } from '../../src/kafka/served-apis.js';
import { namesOf, type Operation, OPERATIONS } from '../../src/tenancy/acl.js';
import { ErrorCode } from '../../wire/errors.js';
import { AlterClientQuotas } from '../../wire/generated/alter-client-quotas.js';
import { SaslAuthenticate } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../wire/generated/sasl-handshake.js';
import { aclFor, createAcls, type Creation, setAcls } from '../support/acls.js';
import { Probe, succeeded } from '../support/probe.js';
import { first } from '../support/values.js';
import { ACCESS_CASES, type AccessCase, type Ids, type Names, type Need, type Refs } from './cases.js';
import { furnish, inspect } from './furniture.js';
import { type Tenant, useTenants } from './tenants.js';

const DENIALS = {
  Topic: ErrorCode.TopicAuthorizationFailed,
  Group: ErrorCode.GroupAuthorizationFailed,
  Cluster: ErrorCode.ClusterAuthorizationFailed,
  TransactionalId: ErrorCode.TransactionalIdAuthorizationFailed,
};
const IMPLIED_BY: Partial<Record<Operation, Operation[]>> = {
  Describe: ['Read', 'Write', 'Delete', 'Alter'],
  DescribeConfigs: ['AlterConfigs'],
};
/** What the neighbour stores wherever it can. */
const SECRET = 'classified';
const NO_IDS: Ids = { topicId: 'bm8tc3VjaC10b3BpYy1pZA', producerId: 2 ** 40, memberId: 'nobody' };

const { deployment, newTenant } = useTenants();

function namesWith(prefix: string): Names {
  const [topic, newTopic, group, idleGroup, consumerGroup, transactionalId, user] = [
    'orders',
    'fresh',
    'billing',
    'idle',
    'modern',
    'payments',
    'clerk',
  ].map((name) => prefix + name) as [string, string, string, string, string, string, string];
  return { topic, newTopic, group, idleGroup, consumerGroup, transactionalId, user };
}

/** Every tenant has the common names, only the neighbour has the private ones, and nobody has the last. */
const [COMMON, PRIVATE, NOWHERE] = [namesWith('common-'), namesWith('private-'), namesWith('nowhere-')];

let neighbour: Tenant;
let theirIds: { common: Ids; private: Ids };
let inspectNeighbour: () => Promise<unknown>;
let neighbourAtFirst: unknown;

beforeAll(async () => {
  neighbour = await newTenant();
  const { root } = neighbour;
  // The first producer id is 0, which a reply also holds where it has none.
  await root.newProducer();
  theirIds = { common: await furnish(neighbour, COMMON, SECRET), private: await furnish(neighbour, PRIVATE, SECRET) };
  for (const { newTopic } of [COMMON, PRIVATE]) await root.createTopic(newTopic);
  // The namesake of the user under test has every right, which must count for nothing elsewhere.
  await neighbour.addUser('user', true);
  const client = await root.connect();
  await createAcls(client, ...everything('user'));
  const quota = { entity: [{ entityType: 'user', entityName: neighbour.name }], ops: [{ key: 'groups', value: 1000 }] };
  succeeded(first((await client.send(AlterClientQuotas, 1, { entries: [quota] })).entries));
  inspectNeighbour = async () => [await inspect(client, COMMON), await inspect(client, PRIVATE)];
  neighbourAtFirst = await inspectNeighbour();
});

function everything(user: string): Creation[] {
  return namesOf(DENIALS).map((type) => aclFor(user, 'All', type, type === 'Cluster' ? undefined : '*'));
}

function grantOf([operation, type, name]: Need): Creation {
  return aclFor('user', operation, type, name && COMMON[name]);
}

/** Every other operation on the resource, the right one on another name, and the right one for another user or host. */
function nearMisses([operation, type, key, alternative]: Need): Creation[] {
  const name = key && COMMON[key];
  const sufficient = ['All', operation, alternative, ...(IMPLIED_BY[operation] ?? [])];
  return [
    ...namesOf(OPERATIONS)
      .filter((other) => !sufficient.includes(other))
      .map((other) => aclFor('user', other, type, name)),
    ...(name === undefined ? [] : [aclFor('user', operation, type, name.slice(0, -1))]),
    aclFor('user', operation, type, name, { host: '127.0.0.2' }),
    aclFor('users', operation, type, name),
  ];
}

function textOf(value: unknown): string {
  return JSON.stringify(value, (_, inner: { type?: string; data?: number[] } | null) =>
    inner?.type === 'Buffer' ? Buffer.from(inner.data ?? []).toString('latin1') : inner,
  );
}

function errorsIn(reply: string): number[] {
  const codes = Array.from(reply.matchAll(/[eE]rrorCode":(-?\d+)/g), ([, code]) => Number(code));
  return [...new Set(codes)].filter((code) => code !== ErrorCode.None);
}

/** Without what differs between any two requests: the ids that are made or echoed, and the prefixes of the names. */
function outlineOf(reply: string): string {
  return reply
    .replaceAll(/"(topicId|producerId|memberId|leader)":("[^"]*"|-?\d+)/g, '$1')
    .replaceAll(/private-|nowhere-|(?<=Producer )\d+/g, '');
}

test('every served API has a case here', () => {
  const covered = new Set([...ACCESS_CASES.map(({ api }) => api.key), SaslHandshake.key, SaslAuthenticate.key]);
  expect(
    [...SERVED_APIS.values()].filter(({ codec }) => !covered.has(codec.key)).map(({ codec }) => codec.name),
  ).toEqual([]);
});

test("SaslHandshake and SaslAuthenticate take no ACL, and a password does not open another tenant's namesake", async () => {
  const tenant = await newTenant();
  await tenant.addUser('user');
  const probe = new Probe([deployment.node(0).addressOf('sasl_plaintext')]);
  onTestFinished(() => probe.close());
  const attempt = async (username: string) =>
    (await tryLogIn(await probe.connect(), { username, password: `for ${tenant.name}` })).errorCode;
  expect(await attempt(`${tenant.name}/user`)).toBe(ErrorCode.None);
  expect(await attempt(`${neighbour.name}/user`)).toBe(ErrorCode.SaslAuthenticationFailed);
});

test.each(ACCESS_CASES)('$title', async ({ api, version, request, needs, lists, endsWith }: AccessCase) => {
  const tenant = await newTenant();
  const own: Refs = { ...COMMON, ...(await furnish(tenant, COMMON, 'own')), dataDir: deployment.node(0).dataDir };
  const root = await tenant.root.connect();
  const userProbe = await tenant.addUser('user');
  const user = await userProbe.connect();
  const frameOf = (refs: Refs): string => encodeRequestFrame(api, version, request(refs), 0).toString('latin1');
  const secrets = [
    SECRET,
    'private-',
    neighbour.name,
    ...Object.values(theirIds).flatMap(({ topicId, memberId, producerId }) => [
      topicId,
      memberId,
      `"producerId":${producerId},`,
    ]),
  ];
  const ask = async (client: WireClient, refs: Refs): Promise<string> => {
    const reply = textOf(await client.send(api, version, request(refs)));
    const sent = textOf(request(refs));
    expect(
      secrets.filter((secret) => reply.includes(secret) && !sent.includes(secret)),
      reply,
    ).toEqual([]);
    return reply;
  };
  const expectRefusal = async (client: WireClient, errorCode: ErrorCode, why: string): Promise<void> => {
    const reply = await ask(client, own);
    if (lists === undefined) expect(errorsIn(reply), why).toEqual([errorCode]);
    else expect(reply, why).not.toContain(COMMON[lists]);
    // Nothing comes back that the request did not hold.
    const learned = ['"own', own.topicId, own.memberId, own.topic].filter((text) => reply.includes(text));
    expect(
      learned.filter((text) => !textOf(request(own)).includes(text) && lists === undefined),
      why,
    ).toEqual([]);
  };
  /** Even to an operator, what is the neighbour's is answered as what does not exist. */
  const expectUnknown = async (theirs: Refs, nobodys: Refs): Promise<void> => {
    if (frameOf(theirs) === frameOf(own)) return;
    const expected = outlineOf(await ask(root, nobodys));
    expect(outlineOf(await ask(root, theirs))).toBe(expected);
  };

  const admin = needs === 'operator' ? await tenant.addUser('admin', true) : undefined;
  const before = await inspect(root, COMMON);
  if (needs === 'operator') {
    await setAcls(root, 'user', everything('user'));
    await expectRefusal(user, DENIALS.Cluster, 'with every ACL');
    await expectRefusal(await admin!.connect(), DENIALS.Cluster, 'as an admin');
  } else {
    for (const need of needs) {
      const [operation, type, key] = need;
      const others = needs.filter((other) => other !== need).map(grantOf);
      // Where a right on the cluster stands in for one on a topic, the error is the topic's.
      const errorCode = DENIALS[type === 'Cluster' && ['Create', 'Delete'].includes(operation) ? 'Topic' : type];
      await setAcls(root, 'user', [...others, ...nearMisses(need)]);
      await expectRefusal(user, errorCode, `without ${need.join(' ')}`);
      if (key !== undefined && lists === undefined) {
        // The error must not tell whether the name is taken.
        const opposite = { ...own, [key]: key === 'newTopic' ? own.topic : NOWHERE[key] };
        expect(errorsIn(await ask(user, opposite)), `for another ${key}`).toEqual([errorCode]);
      }
      await setAcls(root, 'user', [
        ...others,
        grantOf(need),
        aclFor('user', operation, type, key && 'common', { permission: 'Deny', patternType: 'Prefixed' }),
      ]);
      await expectRefusal(user, errorCode, `when denied ${need.join(' ')}`);
    }
    await setAcls(root, 'user', needs.map(grantOf));
  }
  expect(await inspect(root, COMMON)).toEqual(before);

  for (const field of namesOf(NO_IDS))
    await expectUnknown({ ...own, [field]: theirIds.common[field] }, { ...own, [field]: NO_IDS[field] });

  const reply = await ask(needs === 'operator' ? root : user, own);
  expect(errorsIn(reply), reply).toEqual(endsWith === undefined ? [] : [endsWith]);
  if (lists !== undefined) expect(reply).toContain(COMMON[lists]);

  await expectUnknown({ ...own, ...PRIVATE, ...theirIds.private }, { ...own, ...NOWHERE, ...NO_IDS });
  expect(await inspectNeighbour()).toEqual(neighbourAtFirst);
  for (const probe of [tenant.root, userProbe, admin]) probe?.close();
});
