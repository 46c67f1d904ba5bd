import { expect, onTestFinished, test, vi } from 'vitest';
import { AdminClient } from './admin-client.js';

test.each([
  [{}, undefined, 'http://127.0.0.1:9644'],
  [{ QUORATE_HTTP_LISTENER: ':8080' }, undefined, 'http://127.0.0.1:8080'],
  [{ QUORATE_HTTP_SSL_ENABLE: 'true' }, undefined, 'https://127.0.0.1:9644'],
  [{ QUORATE_HTTP_LISTENER: 'nonsense' }, 'localhost:1234', 'http://localhost:1234'],
])('with the variables %o and --url %s, it calls %s', async (variables, url, expected) => {
  onTestFinished(() => void vi.unstubAllEnvs().unstubAllGlobals());
  const all = { QUORATE_ADMIN_TOKEN: 'token', QUORATE_HTTP_LISTENER: '', QUORATE_HTTP_SSL_ENABLE: '', ...variables };
  for (const [name, value] of Object.entries(all)) vi.stubEnv(name, value);
  vi.stubGlobal('fetch', async (called: string) => Response.json({ called }));
  expect(await (await AdminClient.open({ url })).call('GET', '/v1/topics')).toEqual({
    called: `${expected}/v1/topics`,
  });
});
