import { expect, test } from 'vitest';
import { parsePrincipalRules } from './principal-rules.js';
import { describeSettings, resolveSettings } from './settings.js';
import type { GivenValues } from './sources.js';

const KEYS = { 'ssl.keystore.location': 'k.pem' };
const MUTUAL = { ...KEYS, 'ssl.truststore.location': 't.pem', 'ssl.client.auth': 'required' };
const CLUSTER = { 'etcd.endpoints': 'e:1', 'node.id': 0, 'broker.rack': 'a', 'peer.listener': '127.0.0.1:1' };
const PEER_TLS = { ...CLUSTER, ...KEYS, 'security.inter.broker.protocol': 'SSL' };

test.each<[GivenValues, RegExp]>([
  [{ listeners: 'sasl_ssl://127.0.0.1:1' }, /SASL_SSL.* needs ssl.keystore.location/],
  [{ ...KEYS, listeners: 'sasl_plaintext://127.0.0.1:1' }, /keystore.location has no effect unless .*sasl_ssl/],
  [{ 'http.ssl.enable': true }, /needs ssl.keystore.location/],
  [{ ...KEYS, listeners: 'ssl://10.0.0.1:1' }, /ssl.client.auth=required or --allow-anonymous/],
  [{ ...MUTUAL, listeners: 'ssl://10.0.0.1:1', 'ssl.client.auth': 'requested' }, /--allow-anonymous/],
  [{ ...MUTUAL, listeners: 'ssl://10.0.0.1:1,10.0.0.1:2' }, /10.0.0.1:2.*--allow-anonymous/],
  [{ ...KEYS, listeners: 'ssl://127.0.0.1:1', 'ssl.client.auth': 'required' }, /needs ssl.truststore.location/],
  [{ ...MUTUAL, listeners: 'sasl_ssl://127.0.0.1:1' }, /ssl.client.auth has no effect/],
  [{ 'advertised.listeners': 'ssl://a:1' }, /the scheme of its listener/],
  [{ 'sasl.enabled.mechanisms': 'OAUTHBEARER' }, /jwks.endpoint.url and .*issuer and .*audience/],
  [{ 'sasl.enabled.mechanisms': 'GSSAPI' }, /allowed: .*PLAIN/],
  [{ 'sasl.oauthbearer.jwks.endpoint.url': 'https://a/keys' }, /no effect unless .*OAUTHBEARER/],
  [{ 'sasl.oauthbearer.jwks.endpoint.url': 'http://a/keys' }, /allowed: a file: or https: URL/],
  [{ ...PEER_TLS, 'cluster.secret': 's' }, /needs peer.ssl.truststore.location or ssl.truststore.location/],
  [{ ...PEER_TLS, 'ssl.truststore.location': 't.pem' }, /needs cluster.secret/],
  [{ ...CLUSTER, 'peer.ssl.truststore.location': 't.pem' }, /no effect unless security.inter.broker.protocol/],
  [{ ...CLUSTER, 'etcd.ssl.truststore.location': 't.pem' }, /no effect unless .*https/],
])('%o is refused', (flags, message) => {
  expect(() => resolveSettings({ flags })).toThrow(message);
});

test.each<GivenValues>([
  { listeners: 'sasl_plaintext://10.0.0.1:1', 'advertised.listeners': 'a:1' },
  { ...KEYS, listeners: 'SASL_SSL://10.0.0.1:1' },
  { ...MUTUAL, listeners: 'ssl://10.0.0.1:1' },
  { ...PEER_TLS, 'peer.ssl.truststore.location': 't.pem' },
])("%o is enough, and a key's password is never described", (flags) => {
  const settings = resolveSettings({ flags: { ...flags, 'ssl.key.password': 'hunter2' } });
  expect(JSON.stringify(describeSettings(settings))).not.toContain('hunter2');
});

test.each([
  ['DEFAULT', 'CN=a,O=b', ['CN=a,O=b']],
  [
    String.raw`RULE:CN=([^,]+),OU=([^,]+)(,.*)?/$2\/$1/L, DEFAULT`,
    'CN=Ann,OU=Acme,O=x',
    ['acme/ann', 'CN=Ann,OU=Acme,O=x'],
  ],
  [String.raw`RULE:^CN=(\w{1,3})$/\$$1/U,RULE:CN=a|b/x/`, 'CN=ab', ['$AB', undefined]],
])('the rules %s map %s', (text, subject, logins) => {
  expect(parsePrincipalRules(text)?.map((rule) => rule(subject))).toEqual(logins);
});

test.each(['', 'default', 'RULE:a/b', 'RULE:(/b/', 'RULE:a)|(b/c/', 'RULE:a/b/c/', 'DEFAULT,x'])(
  '"%s" is no list of rules',
  (text) => {
    expect(parsePrincipalRules(text)).toBeUndefined();
  },
);
