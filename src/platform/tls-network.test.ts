import { randomFillSync } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Authority, type Issued } from '../../scripts/cluster/certificates.js';
import { readCertificates } from './certificates.js';
import { HANDSHAKE_GAP_MS, HandshakePacer } from './handshake-pacer.js';
import type { Link, LinkHandler, Network } from './network.js';
import { tcpNetwork } from './tcp-network.js';
import { ManualClock } from './testing/manual-clock.js';
import { type ClientAuth, tlsNetwork } from './tls-network.js';

const PATIENCE = { timeout: 30_000 };
const HELLO = Buffer.from('\0\0\0\u0005hello');
const authority = new Authority();
/** Of the same name, with another key. */
const impostor = new Authority();

function networkOf(own: Issued | undefined, clientAuth: ClientAuth = 'required', pacer?: HandshakePacer): Network {
  const files = { keystore: own && 'own', key: undefined, keyPassword: undefined, truststore: 'ca' };
  const texts = (path: string) => (path === 'ca' ? authority.ca : own!.key + own!.cert);
  return tlsNetwork({ current: readCertificates(files, texts, 0) }, clientAuth, pacer);
}

/** Writes down what happens to a link, and closes it after a fault as a real handler does. */
class Witness implements LinkHandler {
  link!: Link;
  readonly events: string[] = [];
  isReading = true;
  isClosed = false;

  secured(subject: string | undefined) {
    this.events.push(`secured ${subject}`);
  }
  frame(buffer: Buffer, start: number, end: number) {
    return this.isReading && this.events.push(`frame ${crc32(buffer.subarray(start, end))}`) > 0;
  }
  badFrame(reason: string) {
    this.events.push(reason);
    this.link.close(reason);
  }
  drained() {}
  closed() {
    this.isClosed = true;
  }
}

async function connect(listening: Network, dialing: Network) {
  const [server, client] = [new Witness(), new Witness()];
  const listener = await listening.listen({ host: '127.0.0.1', port: 0 }, (link) => {
    link.frameBytesMax = 2 ** 21;
    server.link = link;
    return server;
  });
  onTestFinished(() => listener.close());
  client.link = dialing.connect(listener.address, client);
  client.link.send(HELLO);
  return { server, client };
}

const GOOD = authority.issue({ CN: 'node', OU: 'nodes' });

test('frames of any size arrive whole across pauses, and lent memory may be reused at once', async () => {
  const { server, client } = await connect(networkOf(GOOD), networkOf(GOOD));
  const expected = ['secured CN=node,OU=nodes', `frame ${crc32('hello')}`];
  const lent = Buffer.alloc(1_500_000);
  for (let index = 0; index < 60; index++) {
    const bytes = randomFillSync(lent.subarray(0, [1, 16_380, 40_000, lent.length, 300][index % 5]));
    const prefix = Buffer.alloc(4);
    prefix.writeInt32BE(bytes.length);
    expected.push(`frame ${crc32(bytes)}`);
    client.link.send(prefix, undefined, [{ at: 4, bytes }]);
  }
  lent.fill(0);
  const take = server.frame.bind(server);
  // Declines every frame once.
  server.frame = (buffer, start, end) => {
    server.isReading = !server.isReading;
    if (!server.isReading) setImmediate(() => server.link.resume());
    return take(buffer, start, end);
  };

  await vi.waitUntil(() => server.events.length === expected.length, PATIENCE);
  expect(server.events).toEqual(expected);
  await vi.waitUntil(() => client.link.backlogBytes === 0, PATIENCE);
  client.link.close('done');
  await vi.waitUntil(() => server.isClosed, PATIENCE);
});

test.each<[string, ClientAuth, Network, RegExp]>([
  ['no certificate', 'required', networkOf(undefined), /sent no certificate/],
  ["an impostor's certificate", 'required', networkOf(impostor.issue({ CN: 'a' })), /certificate is refused/],
  ["an impostor's certificate", 'requested', networkOf(impostor.issue({ CN: 'a' })), /certificate is refused/],
  ['an expired certificate', 'required', networkOf(authority.issue({ CN: 'a' }, { validDays: -1 })), /expired/],
  ['no TLS', 'none', tcpNetwork, /^TLS: /],
])('a client with %s gets no frame through (%s)', async (_, clientAuth, dialing, reason) => {
  const { server } = await connect(networkOf(GOOD, clientAuth), dialing);
  await vi.waitUntil(() => server.isClosed, PATIENCE);
  expect(server.events).toEqual([expect.stringMatching(reason)]);
});

test.each<[ClientAuth, Issued | undefined]>([
  ['requested', undefined],
  ['none', GOOD],
])('a client that shows no certificate has no subject (%s)', async (clientAuth, own) => {
  const { server } = await connect(networkOf(GOOD, clientAuth), networkOf(own));
  await vi.waitUntil(() => server.events.length === 2, PATIENCE);
  expect(server.events[0]).toBe('secured undefined');
});

test.each([
  ['an impostor', impostor.issue({ CN: 'a' }), /^TLS: .*(signature|verify)/],
  ['another host', authority.issue({ CN: 'a' }, { ip: '127.0.0.2' }), /^TLS: .*127.0.0.1 is not in/],
])('nothing is sent to a server with the certificate of %s', async (_, shown, reason) => {
  const { server, client } = await connect(networkOf(shown), networkOf(GOOD));
  await vi.waitUntil(() => client.isClosed && server.isClosed, PATIENCE);
  expect(client.events).toEqual([expect.stringMatching(reason)]);
  expect(server.events.filter((event) => event.startsWith('frame'))).toEqual([]);
});

test('a handshake waits for its turn, and a link can be closed meanwhile', async () => {
  const clock = new ManualClock();
  const paced = networkOf(GOOD, 'none', new HandshakePacer(clock));
  const accepted = async (listening: Network) => {
    const pair = await connect(listening, networkOf(undefined));
    await vi.waitUntil(() => pair.server.link !== undefined, PATIENCE);
    return pair;
  };
  const [first, evicted, held] = [await accepted(paced), await accepted(paced), await accepted(paced)];
  evicted.server.link.close('crowded out');
  // A whole handshake that began later shows that the held one has had the time.
  const unpaced = await accepted(networkOf(GOOD, 'none'));
  const served = ({ server }: typeof first) => server.events.length === 2;
  await vi.waitUntil(() => served(first) && served(unpaced) && evicted.server.isClosed, PATIENCE);
  expect(held.server.events).toEqual([]);

  await clock.advance(HANDSHAKE_GAP_MS);
  await vi.waitUntil(() => served(held), PATIENCE);
});
