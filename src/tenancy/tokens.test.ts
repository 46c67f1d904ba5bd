import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { SignJWT, UnsecuredJWT } from 'jose';
import { expect, onTestFinished, test } from 'vitest';
import { resolveSettings } from '../config/settings.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { FetchedKeys, REFETCH_GAP_MS } from './fetched-keys.js';
import { TokenIssuer } from './testing/token-issuer.js';
import { type KeySource, parseKeySet, TokenVerifier } from './tokens.js';

const NOW_SECONDS = 1_700_000_000;
const CLAIMS = { iss: 'the issuer', aud: 'brokers', sub: 'ann', team: 'acme', exp: NOW_SECONDS + 60 };
const settings = resolveSettings({
  flags: { ...TokenIssuer.SETTINGS, 'sasl.oauthbearer.jwks.endpoint.url': 'file:/keys' },
});
const issuer = new TokenIssuer();

function verify(token: string, keys: KeySource = { current: parseKeySet(issuer.keySet, 'it') }) {
  return new TokenVerifier(keys, settings, new ManualClock(NOW_SECONDS * 1000)).verify(token, { host: 'a' });
}

test('a token names a user and a tenant, until its expiry and the allowed skew have passed', async () => {
  const token = await issuer.sign({ ...CLAIMS, aud: ['others', 'brokers'], exp: NOW_SECONDS - 29 });
  expect(await verify(token)).toEqual({ subject: 'ann', tenant: 'acme', expiresAtMs: (NOW_SECONDS + 1) * 1000 });
});

test.each([
  [{ exp: NOW_SECONDS - 30 }, '"exp"'],
  [{ exp: undefined }, '"exp"'],
  [{ nbf: NOW_SECONDS + 31 }, '"nbf"'],
  [{ iss: 'another' }, '"iss"'],
  [{ aud: 'others' }, '"aud"'],
  [{ aud: undefined }, '"aud"'],
  [{ sub: undefined }, '"sub"'],
  [{ team: ['acme'] }, '"team"'],
])('a token with %o is refused for %s', async (change, claim) => {
  const refusal = verify(await issuer.sign({ ...CLAIMS, ...change }));
  await expect(refusal).rejects.toMatchObject({ reason: 'bad_token', message: expect.stringContaining(claim) });
});

test('a token that is unsigned, or signed by any other key, is refused', async () => {
  const tokens = [
    'not a token',
    new UnsecuredJWT(CLAIMS).encode(),
    await new TokenIssuer().sign(CLAIMS),
    await new TokenIssuer(issuer.keyId).sign(CLAIMS),
    await new SignJWT(CLAIMS).setProtectedHeader({ alg: 'HS256', kid: issuer.keyId }).sign(Buffer.from(issuer.keySet)),
  ];
  for (const token of tokens) await expect(verify(token)).rejects.toMatchObject({ reason: 'bad_token' });
});

test('fetched keys follow a rotation, at a bounded rate, and outlast their provider', async () => {
  const provider = { status: 503, body: '', fetchCount: 0 };
  const server = createServer((_, response) => {
    provider.fetchCount++;
    response.writeHead(provider.status, { connection: 'close' }).end(provider.body);
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/keys`;
  const clock = new ManualClock();
  const failures: string[] = [];
  const keys = new FetchedKeys({
    url,
    refreshMs: 3 * REFETCH_GAP_MS,
    clock,
    failed: ({ message }) => failures.push(message),
  });
  const next = new TokenIssuer();
  const [oldToken, newToken] = [await issuer.sign(CLAIMS), await next.sign(CLAIMS)];
  const outcomeOf = (token: string) =>
    verify(token, keys).then(
      ({ subject }) => subject,
      ({ reason }) => reason as string,
    );

  expect(await outcomeOf(oldToken)).toBe('no_token_keys');
  Object.assign(provider, { status: 200, body: issuer.keySet });
  await clock.advance(REFETCH_GAP_MS);
  expect(await outcomeOf(oldToken)).toBe('ann');

  provider.body = next.keySet;
  expect([await outcomeOf(newToken), provider.fetchCount]).toEqual(['bad_token', 2]);
  await clock.advance(REFETCH_GAP_MS);
  expect([await outcomeOf(newToken), await outcomeOf(oldToken), provider.fetchCount]).toEqual(['ann', 'bad_token', 3]);

  for (provider.body of ['{"keys":[]}', ' '.repeat(2 ** 20 + 1)]) {
    await clock.advance(3 * REFETCH_GAP_MS);
    await keys.review();
    expect(await outcomeOf(newToken)).toBe('ann');
  }
  expect(failures.join()).toMatch(/status 503.*not a JSON Web Key Set.*larger than/);
});

test.each(
  [[], [{ kty: 'oct', k: 'c2VjcmV0' }], [{ kty: 'OKP', crv: 'Ed25519', x: 'eA', d: 'c2VjcmV0' }]].map((keys) => ({
    keys,
  })),
)('a set without a public key is refused: %j', (set) => {
  expect(() => parseKeySet(JSON.stringify(set), 'it')).toThrow(/^it is not .* with at least one public key$/);
});
