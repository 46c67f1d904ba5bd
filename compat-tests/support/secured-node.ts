// One node with every kind of listener and every mechanism, and a way to log in with each.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll } from 'vitest';
import { Authority } from '../../scripts/cluster/certificates.js';
import { makeScratchDir, removeDir } from '../../scripts/cluster/index.js';
import { TokenIssuer } from '../../src/tenancy/testing/token-issuer.js';
import { useDeployment } from './deployment.js';
import { createUser } from './users.js';

export const MECHANISMS = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'] as const;

/** Every mechanism over TLS, one without it, and a certificate. */
export const WAYS_IN = [
  ...MECHANISMS.map((mechanism) => ({ scheme: 'sasl_ssl', mechanism }) as const),
  { scheme: 'sasl_plaintext', mechanism: 'SCRAM-SHA-256' },
  { scheme: 'ssl', mechanism: 'TLS' },
] as const;

export type WayIn = (typeof WAYS_IN)[number];

/** A directory that lasts as long as the tests of the file. */
export async function fileDir(): Promise<string> {
  const directory = await makeScratchDir('keys');
  afterAll(() => removeDir(directory));
  return directory;
}

/** All the ways in lead to `ann`, the admin of `acme`. */
export async function useSecuredNode(settings: Record<string, string | number> = {}) {
  const directory = await fileDir();
  const authority = new Authority();
  const issuer = new TokenIssuer();
  const own = await authority.writeStores(directory, 'node');
  const keySetFile = join(directory, 'keys.json');
  await writeFile(keySetFile, issuer.keySet);
  const deployment = useDeployment(1, {
    moreListeners: ['ssl', 'sasl_plaintext', 'sasl_ssl'],
    settings: {
      'ssl.keystore.location': own.keystore,
      'ssl.truststore.location': own.truststore,
      'ssl.client.auth': 'required',
      'ssl.principal.mapping.rules': String.raw`RULE:CN=([^,]+),OU=([^,]+)/$2\/$1/`,
      ...TokenIssuer.SETTINGS,
      'sasl.oauthbearer.jwks.endpoint.url': pathToFileURL(keySetFile).href,
      'connections.max.login.ms': '5m',
      ...settings,
    },
  });
  const ann = {
    username: 'acme/ann',
    password: 'pä ss,wo=rd',
    token: await issuer.sign({ sub: 'ann', team: 'acme' }),
    ...(await authority.writeStores(directory, 'ann', { CN: 'ann', OU: 'acme' })),
  };
  beforeAll(() => createUser(deployment.nodes, 'acme', 'ann', { password: ann.password }));
  return { deployment, directory, authority, ann };
}
