import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ConnectionClosedError, encodeRequestFrame } from '../scripts/cluster/wire-client.js';
import { ErrorCode } from '../wire/errors.js';
import { Metadata } from '../wire/generated/metadata.js';
import { Produce } from '../wire/generated/produce.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { produce, produceRequest } from './support/requests.js';
import { batchOf, bulkOf, range } from './support/values.js';

const MB = 1_000_000;

const deployment = useDeployment(1);

const metadataFrame = () => encodeRequestFrame(Metadata, 1, { topics: [] }, 1);

function changed(change: (frame: Buffer) => unknown, frame = metadataFrame()): Buffer {
  change(frame);
  return frame;
}

const claiming = (sizeBytes: number, frame?: Buffer) => changed((bytes) => bytes.writeInt32BE(sizeBytes), frame);

test.each([
  ['a length of 2 GB', claiming(2 ** 31 - 1)],
  ['a length just over socket.request.max.bytes', claiming(100 * 2 ** 20 + 1)],
  ['a negative length', claiming(-1)],
  ['a length of zero', Buffer.alloc(4)],
  ['half a header', claiming(3).subarray(0, 7)],
  ['a body cut short', claiming(metadataFrame().length - 6).subarray(0, -2)],
  ['an unknown API', changed((frame) => frame.writeInt16BE(9999, 4))],
  ['an unsupported version', changed((frame) => frame.writeInt16BE(99, 6))],
  ['a client id longer than its frame', changed((frame) => frame.writeInt16BE(30_000, 12))],
  ['an array of two billion topics', changed((frame) => frame.writeInt32BE(2e9, frame.length - 4))],
  ['an HTTP request', Buffer.from('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n')],
  ['the start of a TLS handshake', Buffer.from('160301020001000200', 'hex')],
])('%s closes that connection only', async (_, bytes) => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('bystander'));
  const [offender, bystander] = [await probe.connect(), await probe.connect()];

  offender.sendRaw(bytes);

  expect(await offender.closed).toBeInstanceOf(ConnectionClosedError);
  expect(await produce(bystander, to, batchOf(['x']))).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 0 });
});

test.each([
  { claim: '2 GB', sizeBytes: 2000 * MB },
  { claim: '99 MB', sizeBytes: 99 * MB },
])('frames that claim $claim and send little take no memory, and hold up nobody', async ({ sizeBytes }) => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('claims'));
  const large = bulkOf(900_000);
  await probe.append(to, large);
  const before = await scrape(deployment.node(0));

  for (const _ of range(20)) {
    (await probe.connect()).sendRaw(
      claiming(sizeBytes, encodeRequestFrame(Produce, 9, produceRequest(to, batchOf(['x'])), 1)),
    );
  }
  // Accepted after the others, so by its reply they have been read.
  expect(await produce(await probe.connect(), to, large)).toMatchObject({ errorCode: ErrorCode.None, baseOffset: 1 });

  // Memory that is allocated but untouched is not resident, so both are checked.
  const after = await scrape(deployment.node(0));
  for (const series of ['process_resident_memory_bytes', 'nodejs_external_memory_bytes']) {
    expect(Number(after.get(series)) - Number(before.get(series)), series).toBeLessThan(50 * MB);
  }
});

test('a request that arrives a byte at a time is served', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('dribble'));
  const client = await probe.connect();

  for (const byte of encodeRequestFrame(Produce, 9, produceRequest(to, batchOf(['slow']), 0), 1)) {
    client.sendRaw(Buffer.of(byte));
    await setImmediate();
  }

  await waitFor('the record', async () => (await probe.endOffset(to)) > 0);
  expect(await probe.readTexts(to)).toEqual(['slow']);
});

test('a request larger than the memory budget is served', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('huge'), 80);
  const records = bulkOf(MB);
  const topicData = [{ name: topic, partitionData: range(80).map((index) => ({ index, records })) }];

  const { responses } = await (await probe.connect()).send(Produce, 9, { acks: -1, timeoutMs: 60_000, topicData });

  expect(responses.flatMap((response) => response.partitionResponses.map(({ errorCode }) => errorCode))).toEqual(
    Array(80).fill(ErrorCode.None),
  );
});

test('a client that leaves in the middle of a request stores nothing', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('abandoned'));
  const client = await probe.connect();
  client.sendRaw(encodeRequestFrame(Produce, 9, produceRequest(to, batchOf(['abandoned'])), 1).subarray(0, -1));
  client.close();

  await probe.append(to, batchOf(['kept']));
  expect(await probe.readTexts(to)).toEqual(['kept']);
});
