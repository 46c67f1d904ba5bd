import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { Agent, type IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { startBroker } from '../../src/index.js';
import { TokenIssuer } from '../../src/tenancy/testing/token-issuer.js';
import { administer } from '../support/administer.js';
import { useDeployment } from '../support/deployment.js';
import { basic, call, type Headers } from '../support/http.js';
import { fileDir } from '../support/secured-node.js';
import { createUser } from '../support/users.js';

const directory = await fileDir();
const issuer = new TokenIssuer();
await writeFile(join(directory, 'keys.json'), issuer.keySet);
const deployment = useDeployment(1, {
  settings: {
    ...TokenIssuer.SETTINGS,
    'sasl.oauthbearer.jwks.endpoint.url': pathToFileURL(join(directory, 'keys.json')).href,
    'super.users': 'User:ops/root',
  },
  moreListeners: ['sasl_plaintext'],
});

/** Every call goes over the same connection. */
function oneConnection(route: string) {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  return (headers: Headers) => call(deployment.node(0), route, undefined, { headers, agent });
}

test('a password works until it is replaced or its user is removed, even on an open connection', async () => {
  const node = deployment.node(0);
  const ann = await createUser([node], 'acme', 'ann', { password: 'pä:ss' });
  const list = oneConnection('GET tenants/acme/users');
  expect(await list(basic(ann))).toMatchObject({ status: 200, body: { users: [{ name: 'ann' }] } });
  const wrong = await list(basic({ ...ann, password: 'other' }));
  expect(wrong).toMatchObject({ status: 401, headers: { 'www-authenticate': expect.stringContaining('Basic') } });
  expect((await list(basic({ ...ann, username: 'acme/nobody' }))).body).toEqual(wrong.body);
  expect((await list({ authorization: 'Basic !' })).status).toBe(401);

  expect((await list(basic(ann))).status).toBe(200);
  await administer(node, 'PATCH', 'tenants/acme/users/ann', { password: 'new' });
  expect((await list(basic(ann))).status).toBe(401);
  expect((await list(basic({ ...ann, password: 'new' }))).status).toBe(200);
  await administer(node, 'DELETE', 'tenants/acme/users/ann');
  expect((await list(basic({ ...ann, password: 'new' }))).status).toBe(401);
});

test('a JWT has the rights of its user, and loses them with the user', async () => {
  const node = deployment.node(0);
  await createUser([node], 'tokens', 'bob', { password: null });
  const bearer = async (from: TokenIssuer) => ({
    authorization: `Bearer ${await from.sign({ sub: 'bob', team: 'tokens' })}`,
  });
  const [list, headers] = [oneConnection('GET tenants/tokens/users'), await bearer(issuer)];
  expect((await list(await bearer(new TokenIssuer()))).status).toBe(401);
  expect((await list(headers)).status).toBe(200);
  await administer(node, 'DELETE', 'tenants/tokens/users/bob');
  expect((await list(headers)).status).toBe(403);
  await administer(node, 'DELETE', 'tenants/tokens');
  await expect.poll(async () => (await list(headers)).status, { timeout: 30_000 }).toBe(401);
});

test("a tenant's admin looks after its users and ACLs, and a super user after the cluster", async () => {
  const node = deployment.node(0);
  const admin = { headers: basic(await createUser([node], 'shop', 'boss')) };
  const root = { headers: basic(await createUser([node], 'ops', 'root')) };
  const acl = { resourceType: 'Topic', resourceName: 'a', principal: 'User:clerk', operation: 'Read' };
  expect((await call(node, 'POST tenants/shop/users', { name: 'clerk', password: 'p' }, admin)).status).toBe(201);
  expect((await call(node, 'POST tenants/shop/acls', { acls: [acl] }, admin)).status).toBe(201);
  expect((await call(node, 'POST tenants/shop/users', { name: 'b', password: 'p', bare: true }, admin)).status).toBe(
    403,
  );
  await node.waitForLog('ACLs created');
  expect(node.logs.find((line) => line.includes('ACLs created'))).toContain('"by":"shop/boss"');

  expect((await call(node, 'PATCH tenants/shop/quotas', { connections: 1 }, root)).body).toMatchObject({
    tenant: 'shop',
  });
  expect((await call(node, 'GET tenants/shop/users', undefined, root)).status).toBe(403);
  // The connection that the admin has used is still open.
  expect(await oneConnection('GET tenants/shop/users')(admin.headers)).toMatchObject({
    status: 429,
    headers: { 'retry-after': '1', 'content-type': 'application/problem+json' },
  });
});

test('with http.ssl.enable, users log in over TLS', async () => {
  const own = await new Authority().writeStores(directory, 'node');
  const broker = await startBroker({
    dataDir: join(directory, 'data'),
    settings: { 'http.ssl.enable': true, 'ssl.keystore.location': own.keystore },
  });
  onTestFinished(() => broker.stop());
  const ca = await readFile(own.truststore);
  const statusOf = async (headers: Headers) => {
    const sent = get(`${broker.httpUrl}/v1/tenants`, { ca, headers, agent: false });
    return ((await once(sent, 'response')) as [IncomingMessage])[0].resume().statusCode;
  };
  expect(await statusOf({ authorization: `Bearer ${broker.adminToken}` })).toBe(200);
  expect(await statusOf(basic({ username: 'a/b', password: 'c' }))).toBe(401);
});
