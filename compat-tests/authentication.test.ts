import { readFileSync } from 'node:fs';
import { Kafka, logLevel, type SASLOptions } from 'kafkajs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../scripts/cluster/certificates.js';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { ConnectionClosedError, WireClient } from '../scripts/cluster/wire-client.js';
import { ApiVersions } from '../wire/generated/api-versions.js';
import { kcat } from './support/clients/kcat.js';
import { startLibrdkafkaProducer } from './support/clients/librdkafka.js';
import { uniqueName } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { Probe } from './support/probe.js';
import { MECHANISMS, useSecuredNode, type WayIn, WAYS_IN } from './support/secured-node.js';
import { first } from './support/values.js';

type Secured = Awaited<ReturnType<typeof useSecuredNode>>;

/** Large enough to be lent, and to take many TLS records. */
const VALUE = '0123456789'.repeat(50_000);

async function kafkajsProducer({ deployment, authority, ann }: Secured, { scheme, mechanism }: WayIn) {
  const own = mechanism === 'TLS' ? readFileSync(ann.keystore) : undefined;
  const oauthBearerProvider = async () => ({ value: ann.token });
  const producer = new Kafka({
    brokers: [deployment.node(0).addressOf(scheme)],
    ssl: scheme !== 'sasl_plaintext' && { ca: authority.ca, cert: own, key: own },
    sasl: own ? undefined : ({ ...ann, mechanism: mechanism.toLowerCase(), oauthBearerProvider } as SASLOptions),
    connectionTimeout: 60_000,
    authenticationTimeout: 60_000,
    logLevel: logLevel.NOTHING,
  }).producer();
  onTestFinished(() => producer.disconnect());
  await producer.connect();
  return producer;
}

function librdkafkaConfig({ ann }: Secured, { scheme, mechanism }: WayIn): Record<string, string> {
  const common = { 'security.protocol': scheme, 'ssl.ca.location': ann.truststore };
  if (mechanism === 'TLS')
    return { ...common, 'ssl.certificate.location': ann.keystore, 'ssl.key.location': ann.keystore };
  if (mechanism === 'OAUTHBEARER') return { ...common, 'sasl.mechanism': mechanism, token: ann.token };
  return { ...common, 'sasl.mechanism': mechanism, 'sasl.username': ann.username, 'sasl.password': ann.password };
}

async function librdkafkaProducer(secured: Secured, way: WayIn, topic: string) {
  let deliveredCount = 0;
  const addresses = [secured.deployment.node(0).addressOf(way.scheme)];
  const producer = await startLibrdkafkaProducer(
    addresses,
    topic,
    librdkafkaConfig(secured, way),
    () => deliveredCount++,
  );
  return async (value: string) => {
    const wantedCount = deliveredCount + 1;
    producer.send([{ key: '', value: Buffer.from(value), headers: [], timestampMs: Date.now() }]);
    await waitFor('the delivery', () => deliveredCount >= wantedCount || producer.fatalErrors.length > 0);
    expect(producer.fatalErrors).toEqual([]);
  };
}

const countOf = async (node: BrokerNode, series: string) => (await scrape(node)).get(`quorate_${series}`) ?? 0;

describe('a node with every kind of listener', async () => {
  const secured = await useSecuredNode({ 'log.level': 'trace' });
  const { deployment, authority, ann } = secured;

  test.each(WAYS_IN)(
    "kafkajs and librdkafka write to their tenant's topic over $scheme with $mechanism",
    async (way) => {
      const topic = uniqueName('orders');
      const probe = new Probe([deployment.node(0).addressOf('sasl_ssl')], { sasl: ann, tls: { ca: authority.ca } });
      onTestFinished(() => probe.close());
      const to = await probe.createTopic(topic);

      await (await kafkajsProducer(secured, way)).send({ topic, messages: [{ value: `kafkajs ${VALUE}` }] });
      await (
        await librdkafkaProducer(secured, way, topic)
      )(`librdkafka ${VALUE}`);

      expect((await probe.readTexts(to)).map((text) => text.replace(VALUE, '...'))).toEqual([
        'kafkajs ...',
        'librdkafka ...',
      ]);
      await expect(deployment.probe.describeTopic(topic)).rejects.toThrow('UnknownTopicOrPartition');
    },
  );

  // kcat's librdkafka is old enough to repeat its SCRAM nonce. It cannot be given a signed token.
  test.each(WAYS_IN.filter(({ mechanism }) => mechanism !== 'OAUTHBEARER'))(
    'kcat writes and reads over $scheme with $mechanism',
    async (way) => {
      const flags = Object.entries(librdkafkaConfig(secured, way)).flatMap((entry) => ['-X', entry.join('=')]);
      const run = (args: string[], input?: string) =>
        kcat([deployment.node(0).addressOf(way.scheme)], [...flags, '-m', '60', ...args], input);
      const topic = uniqueName('orders');
      await run(['-P', '-t', topic], `${VALUE}\n`);
      expect(String(await run(['-C', '-t', topic, '-c', '1'])).replace(VALUE, '...')).toBe('...\n');
    },
  );

  test.each(MECHANISMS)('kafkajs hears that %s failed', async (mechanism) => {
    const wrong = {
      ...secured,
      ann: { ...ann, password: `${ann.password}!`, token: `${ann.token.slice(0, -8)}AAAAAAAA` },
    };
    await expect(kafkajsProducer(wrong, { scheme: 'sasl_ssl', mechanism })).rejects.toThrow(
      mechanism === 'OAUTHBEARER'
        ? /Authentication failed.* known key \{"status":"invalid_token"\}/
        : /Authentication failed.* invalid credentials$/,
    );
  });

  test.each([
    ['no certificate', undefined, 'mechanism="",reason="tls_handshake"'],
    [
      'one of another authority',
      new Authority().issue({ CN: 'ann', OU: 'acme' }),
      'mechanism="",reason="tls_handshake"',
    ],
    ['one for no tenant', authority.issue({ CN: 'ann', OU: 'nobody' }), 'mechanism="TLS",reason="unknown_user"'],
    ['one that no rule matches', authority.issue({ CN: 'ann,OU=acme' }), 'mechanism="TLS",reason="unknown_user"'],
  ])('a client with %s is hung up on, and counted', async (_, own, labels) => {
    const node = deployment.node(0);
    const failures = () => countOf(node, `failed_logins_total{tenant="",${labels}}`);
    const before = await failures();
    const client = await WireClient.connect(node.addressOf('ssl'), { ca: authority.ca, ...own });
    await expect(client.send(ApiVersions, 0, {})).rejects.toThrow(ConnectionClosedError);
    expect(await failures()).toBe(before + 1);
  });

  test('after all that, the log tells of refusals and holds no secret', () => {
    const log = deployment.node(0).logs.join('\n');
    expect(log).toContain('refused a login');
    for (const secret of [ann.password, ...ann.token.split('.').slice(1), 'PRIVATE KEY'])
      expect(log).not.toContain(secret);
  });
});

describe('a node with short sessions', async () => {
  const secured = await useSecuredNode({ 'connections.max.reauth.ms': 2000 });

  test('kafkajs and librdkafka log in again on the same connection, and go on writing', async () => {
    const topic = 'orders';
    const node = secured.deployment.node(0);
    const producer = await kafkajsProducer(secured, first(WAYS_IN));
    const senders = {
      PLAIN: (value: string) => producer.send({ topic, messages: [{ value }] }),
      OAUTHBEARER: await librdkafkaProducer(secured, { scheme: 'sasl_ssl', mechanism: 'OAUTHBEARER' }, topic),
    };
    for (const [mechanism, send] of Object.entries(senders)) {
      await waitFor(`a second login with ${mechanism}`, async () => {
        await send('before');
        return (await countOf(node, `reauthentications_total{tenant="acme",mechanism="${mechanism}"}`)) > 0;
      });
      await send('after');
    }
    const probe = new Probe([node.addressOf('sasl_plaintext')], { sasl: secured.ann });
    onTestFinished(() => probe.close());
    expect(await waitFor('the records', () => probe.readTexts({ topic, partition: 0 }))).toContain('after');
  });
});
