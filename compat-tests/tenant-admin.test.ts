// The commands and routes that administer tenants and users.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freePort } from '../scripts/cluster/ports.js';
import { quorate } from './support/cli.js';
import { useDeployment } from './support/deployment.js';

const deployment = useDeployment(1);

const run = (command: string | string[], input?: string) => quorate(deployment.node(0), command, { input });
const failure = (status: number, text: string) => ({
  status,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^quorate: .*${text}.*\n$`)),
});

async function send(method: string, path: string, body?: string | Buffer) {
  const { httpUrl, dataDir } = deployment.node(0);
  const token = (await readFile(join(dataDir, 'admin.token'), 'utf8')).trim();
  const response = await fetch(`${httpUrl}/v1/${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${token}` },
  });
  return { status: response.status, text: await response.text() };
}

test('a tenant and its users are created, listed, changed and deleted, and the log says by whom', async () => {
  const node = deployment.node(0);
  const subject = 'CN=b\u202eob,O=A/B %41?#';
  expect(await run('tenant create acme')).toMatchObject({ status: 0, stderr: '' });
  expect((await run('user create alice --tenant acme --password-stdin --bare', 'hunter22\n')).stdout).toMatch(
    /login: +alice\nadmin: +yes/,
  );
  expect(await run(['user', 'create', subject, '--tenant', 'acme', '--no-password'])).toMatchObject({ status: 0 });
  expect((await run('user list --tenant acme')).stdout.split('\n').map((line) => line.split(/ {2,}/))).toEqual([
    ['NAME', 'LOGIN', 'ADMIN', 'MECHANISMS'],
    ['CN=b\\u202eob,O=A/B %41?#', 'acme/CN=b\\u202eob,O=A/B %41?#', 'no', '-'],
    ['alice', 'alice', 'yes', 'SCRAM-SHA-256,SCRAM-SHA-512'],
    [''],
  ]);
  const altered = await run(['user', 'alter', subject, '--tenant', 'acme', '--admin', '--json']);
  expect(JSON.parse(altered.stdout)).toMatchObject({ name: subject, admin: true, mechanisms: [] });
  expect(await run(['user', 'delete', subject, '--tenant', 'acme'])).toMatchObject({ status: 0 });
  expect((await run('tenant list')).stdout).toMatch(/^acme +active +1 +0 +0 +0$/m);
  expect(await run('tenant delete acme')).toMatchObject({ status: 0, stdout: 'Deleted tenant acme.\n' });
  expect(await run('tenant show acme')).toEqual(failure(1, 'There is no tenant "acme"'));

  await node.waitForLog('tenant deleted');
  const audited = node.logs
    .filter((line) => line.includes('"audit":true'))
    .map((line) => JSON.parse(line) as Record<string, string>);
  expect(audited.map(({ by, msg, tenant }) => `${by} ${tenant} ${msg}`)).toEqual([
    'default/OPERATOR acme tenant created',
    ...['created', 'created', 'altered', 'deleted'].map((verb) => `acme/OPERATOR acme user ${verb}`),
    'default/OPERATOR acme tenant deleted',
  ]);
  expect(node.logs.join()).not.toContain('hunter22');
});

test('a mistake gets one line that says what to do, and its own exit status', async () => {
  const node = deployment.node(0);
  expect(await run('tenant create Acme')).toEqual(failure(2, '1 to 63 of a-z'));
  expect(await run('user create bob')).toEqual(failure(2, '--password-stdin, or --no-password'));
  expect(await run('user create bob --no-password --password-stdin')).toEqual(failure(2, 'cannot be used with'));
  expect(await run('user create bob --password-stdin', '\n')).toEqual(failure(2, 'A password takes 1 to'));
  expect(await run('user delete .. --tenant default')).toEqual(failure(2, 'cannot be a name'));
  expect(await quorate(node, 'tenant list', { env: { QUORATE_ADMIN_TOKEN: 'wrong' } })).toEqual(
    failure(1, 'refused the token in QUORATE_ADMIN_TOKEN'),
  );
  const { httpUrl, dataDir } = node;
  expect(await quorate({ httpUrl, dataDir: join(dataDir, 'none') }, 'tenant list')).toEqual(
    failure(2, 'set QUORATE_ADMIN_TOKEN'),
  );
  expect(await quorate({ httpUrl: `127.0.0.1:${await freePort()}`, dataDir }, 'tenant list')).toEqual(
    failure(1, 'ECONNREFUSED'),
  );
});

test.each([
  ['POST', 'tenants', '{"name":"a","extra":1}', 400, 'extra'],
  ['POST', 'tenants', '{"name":1}', 400, 'body.name'],
  ['POST', 'tenants', Buffer.from('{"name":"é"}', 'latin1'), 400, 'not JSON in UTF-8'],
  ['POST', 'tenants', ' '.repeat(3 << 20), 413, 'at most 1048576 bytes'],
  ['POST', 'tenants/default/users', '{"name":"a"}', 400, 'body.password'],
  ['POST', 'tenants/none/users', '{"name":"a","password":null}', 404, 'no tenant'],
  ['GET', 'tenants/default/users/%ff', undefined, 404, 'has no user'],
  ['DELETE', 'tenants/default?force=perhaps', undefined, 400, 'query.force'],
  ['PUT', 'tenants', undefined, 405, 'GET or POST'],
  ['GET', 'tenant', undefined, 404, '/v1/tenants'],
])('%s /v1/%s is a problem (%#)', async (method, path, body, status, detail) => {
  const answer = await send(method, path, body);
  expect([answer.status, JSON.parse(answer.text)]).toEqual([
    status,
    { status, title: expect.any(String), detail: expect.stringContaining(detail) },
  ]);
});
