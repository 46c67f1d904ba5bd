import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Authority } from '../scripts/cluster/certificates.js';
import { freePort, prepareNode, startNode, waitFor } from '../scripts/cluster/index.js';
import { startBroker } from '../src/index.js';
import { ApiVersions } from '../wire/generated/api-versions.js';
import { useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { Probe } from './support/probe.js';
import { fileDir } from './support/secured-node.js';
import { administer } from './support/administer.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf, first } from './support/values.js';

const directory = await fileDir();
const authority = new Authority();
const { ca } = authority;

/** The common name in the certificate that a new connection is shown. */
async function shownAt(port: number | string): Promise<unknown> {
  const socket = connect({ host: '127.0.0.1', port: Number(port), ca }).on('error', () => {});
  await once(socket, 'secureConnect');
  const name = socket.getPeerCertificate().subject.CN;
  socket.destroy();
  return name;
}

test('every core takes a new certificate while its connections stay, and keeps the old one over a broken file', async () => {
  const { keystore } = await authority.writeStores(directory, 'rotated', { CN: 'first' });
  const [plainPort, port] = [await freePort(2), await freePort(2)];
  const args = ['--cores', '2', '--listen', `ssl://127.0.0.1:${port}`];
  const node = await startNode({ port: plainPort, args, settings: { 'ssl.keystore.location': keystore } });
  onTestFinished(() => node.stop());
  const shown = async () => [await shownAt(port), await shownAt(port + 1)].join();
  const probe = new Probe([`127.0.0.1:${port}`], { tls: { ca } });
  onTestFinished(() => probe.close());
  const client = await probe.connect();
  expect((await probe.metadata()).brokers.map((broker) => broker.port - port).sort((a, b) => a - b)).toEqual([0, 1]);

  const { cert, key } = authority.issue({ CN: 'second' });
  await writeFile(keystore, key + cert.slice(0, 300));
  const failures = (core: number) => `quorate_key_reload_failures_total{use="clients",core="${core}"}`;
  await waitFor('both cores to refuse the file', async () => {
    const series = await scrape(node);
    return series.get(failures(0)) && series.get(failures(1)) && node.logs.some((line) => line.includes('cut short'));
  });
  expect(await shown()).toBe('first,first');

  await writeFile(keystore, key + cert);
  await waitFor('the new certificate', async () => (await shown()) === 'second,second');
  expect((await client.send(ApiVersions, 0, {})).errorCode).toBe(0);
});

test('startBroker serves TLS and HTTPS from a key in a file of its own, and reloads it', async () => {
  const [keystore, keyFile] = [join(directory, 'tls.crt'), join(directory, 'tls.key')];
  const write = async (CN: string) => {
    const { cert, key } = authority.issue({ CN });
    await Promise.all([writeFile(keystore, cert), writeFile(keyFile, key)]);
  };
  await write('first');
  const settings = { listeners: 'ssl://127.0.0.1:0', 'http.ssl.enable': true, 'log.level': 'silent' };
  const broker = await startBroker({
    settings: { ...settings, 'ssl.keystore.location': keystore, 'ssl.key.location': keyFile },
  });
  onTestFinished(() => broker.stop());
  const probe = new Probe(broker.bootstrapServers, { tls: { ca } });
  onTestFinished(() => probe.close());
  const to = await probe.createTopic('anonymous');
  await probe.append(to, batchOf(['hello']));
  expect(await probe.readTexts(to)).toEqual(['hello']);

  const { protocol, port } = new URL(broker.httpUrl);
  const socket = connect({ host: '127.0.0.1', port: Number(port), ca });
  socket.write('GET /healthz HTTP/1.0\r\n\r\n');
  expect([protocol, (await socket.toArray()).join('')]).toEqual(['https:', expect.stringContaining('200 OK')]);
  await write('second');
  await waitFor('the new certificate', async () => (await shownAt(port)) === 'second');
});

test('a node says which file it cannot start with', async () => {
  const node = await prepareNode({
    moreListeners: ['ssl'],
    settings: { 'ssl.keystore.location': join(directory, 'missing.pem') },
  });
  onTestFinished(() => node.stop());
  node.launch();
  expect(await node.child.exited).toMatchObject({ code: 2 });
  expect(node.child.tail()).toMatch(/cannot read .*missing.pem/);
});

test('without a secret, nodes may not share their authority with clients', async () => {
  const { keystore, truststore } = await authority.writeStores(directory, 'shared');
  const cluster = {
    'etcd.endpoints': `127.0.0.1:${await freePort()}`,
    'node.id': 0,
    'broker.rack': 'a',
    'peer.listener': '127.0.0.1:0',
  };
  const stores = {
    'ssl.keystore.location': keystore,
    'ssl.truststore.location': truststore,
    'peer.ssl.truststore.location': truststore,
  };
  const settings = { ...cluster, ...stores, listeners: 'ssl://127.0.0.1:0', 'security.inter.broker.protocol': 'SSL' };
  await expect(startBroker({ settings })).rejects.toThrow('a client could join as a node');
});

describe('three nodes with mutual TLS between them and to etcd, and no secret', async () => {
  const peers = await new Authority('nodes').writeStores(directory, 'peers');
  const etcd = await new Authority('stores').writeStores(directory, 'etcd');
  const deployment = useDeployment(3, {
    etcd: { tls: etcd },
    env: { QUORATE_CLUSTER_SECRET: '' },
    moreListeners: ['sasl_plaintext'],
    settings: {
      'security.inter.broker.protocol': 'SSL',
      'peer.ssl.keystore.location': peers.keystore,
      'peer.ssl.truststore.location': peers.truststore,
      'etcd.ssl.keystore.location': etcd.keystore,
      'etcd.ssl.truststore.location': etcd.truststore,
    },
  });

  test('replicate large batches', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic('replicated');
    const values = ['a', 'b', 'c', 'd'].map((letter) => letter.repeat(900_000));
    for (const value of values)
      await waitFor('the write', async () => (await probe.produce(to, batchOf([value]))).errorCode === 0);
    await probe.waitUntilInSync(to.topic);
    const read = new Set(await probe.readTexts(to));
    expect(values.map((value) => read.has(value))).toEqual([true, true, true, true]);
  });

  test("close a removed user's or tenant's connections on every node", async () => {
    const { nodes } = deployment;
    const connectAll = async (name: string) => {
      const probe = probeAs(nodes, await createUser(nodes, 'acme', name));
      return Promise.all(nodes.map(({ nodeId }) => probe.connect(nodeId)));
    };
    const [anns, bobs] = [await connectAll('ann'), await connectAll('bob')];

    await administer(first(nodes), 'DELETE', 'tenants/acme/users/bob');
    await Promise.all(bobs.map(({ closed }) => closed));
    for (const client of anns) expect((await client.send(ApiVersions, 0, {})).errorCode).toBe(0);
    await administer(first(nodes), 'DELETE', 'tenants/acme');
    await Promise.all(anns.map(({ closed }) => closed));
  });

  test('let users log in while etcd is away', async () => {
    const { nodes } = deployment;
    const probe = probeAs(nodes, await createUser(nodes, 'other', 'ann'));
    await deployment.etcd!.kill();
    for (const node of nodes) {
      await node.waitForLog('lost the metadata store; elections and topic changes wait');
      expect((await (await probe.connect(node.nodeId)).send(ApiVersions, 0, {})).errorCode).toBe(0);
    }
  });
});
