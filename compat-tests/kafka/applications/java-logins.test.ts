import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeProperties } from '../../../scripts/cluster/kafka.js';
import { scrape } from '../../support/metrics.js';
import { useSecuredNode, type WayIn, WAYS_IN } from '../../support/secured-node.js';
import { spawnJava } from '../java.js';
import { supervised } from './process.js';

const { deployment, directory, ann } = await useSecuredNode({ 'connections.max.reauth.ms': 3000 });

function loginConfig({ mechanism }: WayIn): Record<string, string> {
  if (mechanism === 'TLS') return { 'ssl.keystore.type': 'PEM', 'ssl.keystore.location': ann.keystore };
  const using = (module: string, options: string) => ({
    'sasl.mechanism': mechanism,
    'sasl.jaas.config': `org.apache.kafka.common.security.${module}LoginModule required ${options};`,
  });
  if (mechanism === 'OAUTHBEARER') {
    return {
      ...using('oauthbearer.OAuthBearer', `token="${ann.token}"`),
      'sasl.login.callback.handler.class': 'LogIn$GivenToken',
    };
  }
  return using(
    mechanism === 'PLAIN' ? 'plain.Plain' : 'scram.Scram',
    `username="${ann.username}" password="${ann.password}"`,
  );
}

test('the Java clients write and read with every mechanism and with a certificate, and log in again', async () => {
  const node = deployment.node(0);
  const nameOf = ({ scheme, mechanism }: WayIn) => `${scheme}-${mechanism}`;
  for (const way of WAYS_IN) {
    await writeProperties(join(directory, nameOf(way)), {
      'client.id': nameOf(way),
      'bootstrap.servers': node.addressOf(way.scheme),
      'security.protocol': way.scheme.toUpperCase(),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': ann.truststore,
      ...loginConfig(way),
    });
  }
  const program = supervised(
    await spawnJava(['LogIn', 'orders', ...WAYS_IN.map((way) => join(directory, nameOf(way)))]),
  );

  expect(await program.exited).toMatchObject({ code: 0 });
  expect(program.lines.filter((line) => line.startsWith('read '))).toEqual(WAYS_IN.map((way) => `read ${nameOf(way)}`));
  expect([...(await scrape(node)).keys()]).toEqual(
    expect.arrayContaining(
      WAYS_IN.map(({ mechanism }) => `quorate_logins_total{tenant="acme",mechanism="${mechanism}"}`),
    ),
  );
});
