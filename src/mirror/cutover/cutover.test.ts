import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { ApiCodec } from '../../../wire/codec.js';
import { ApiVersions } from '../../../wire/generated/api-versions.js';
import { DescribeConfigs } from '../../../wire/generated/describe-configs.js';
import { IncrementalAlterConfigs } from '../../../wire/generated/incremental-alter-configs.js';
import { ListOffsets } from '../../../wire/generated/list-offsets.js';
import { Metadata } from '../../../wire/generated/metadata.js';
import { readRequestHeader, writeResponseHeader } from '../../../wire/headers.js';
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { defaultSettings } from '../../config/settings.js';
import type { MirrorLink } from '../../control/mirror-records.js';
import type { ClusterView } from '../../control/view.js';
import { systemClock } from '../../platform/clock.js';
import { tcpNetwork } from '../../platform/tcp-network.js';
import { Budget } from '../../service/payloads/budget.js';
import { SourceClient } from '../source/client.js';
import { OTHER_REPLY_BYTES_MAX, SourceError } from '../source/connection.js';
import { readLinkages } from '../source/fence.js';
import { Seal } from '../source/seal.js';
import { fateOf } from './positions.js';
import { findStranded } from './stranded.js';

const SOURCE_TOPIC_ID = 'AAAAAAAAAAAAAAAAAAAAAQ';
const PARTS = {
  network: tcpNetwork,
  clock: systemClock,
  seal: new Seal(defaultSettings(), 'here'),
  replyMemory: new Budget(OTHER_REPLY_BYTES_MAX, systemClock),
};
const VERSIONS = new Map<ApiCodec<unknown, never, never, unknown>, number>([
  [ApiVersions, 0],
  [Metadata, 12],
  [ListOffsets, 5],
  [DescribeConfigs, 2],
  [IncrementalAlterConfigs, 0],
]);

/** An unfenced Quorate whose one topic ends at 7. It sends each `?` of the name as a byte that is not UTF-8. */
async function startSource(name: string, onRequest: (apiName: string) => void = () => {}): Promise<SourceClient> {
  const replies = (): Record<string, object> => ({
    ApiVersions: {
      apiKeys: Array.from(VERSIONS, ([{ key }, version]) => ({ apiKey: key, minVersion: 0, maxVersion: version })),
    },
    Metadata: {
      brokers: [{ nodeId: 0, ...address }],
      topics: [{ name, topicId: SOURCE_TOPIC_ID, partitions: [{ partitionIndex: 0, leaderId: 0 }] }],
    },
    ListOffsets: { topics: [{ name, partitions: [{ partitionIndex: 0, offset: 7 }] }] },
    DescribeConfigs: { results: [{ resourceName: name, configs: [{ name: 'quorate.fenced', value: 'false' }] }] },
    IncrementalAlterConfigs: { responses: [{ resourceName: name }] },
  });
  const answer = (frame: Buffer): Buffer => {
    const { apiKey, correlationId } = readRequestHeader(new Reader(frame));
    const [codec, version] = [...VERSIONS].find(([{ key }]) => key === apiKey)!;
    onRequest(codec.name);
    const writer = new Writer();
    writer.int32(0);
    writeResponseHeader(writer, codec, version, correlationId);
    codec.encodeResponse(writer, replies()[codec.name] as never, version);
    const reply = writer.finish();
    reply.writeInt32BE(reply.length - 4);
    const at = reply.indexOf(name);
    if (at >= 0) reply.write(name.replaceAll('?', '\xff'), at, 'latin1');
    return reply;
  };
  const server = createServer((socket) => {
    let unread = Buffer.alloc(0);
    socket.on('error', () => {});
    socket.on('data', (chunk: Buffer) => {
      unread = Buffer.concat([unread, chunk]);
      for (
        let end;
        unread.length >= 4 && (end = 4 + unread.readInt32BE()) <= unread.length;
        unread = unread.subarray(end)
      )
        socket.write(answer(unread.subarray(4, end)));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const address = { host: '127.0.0.1', port: (server.address() as AddressInfo).port };
  const client = new SourceClient(PARTS, { source: { bootstrap: [address] } });
  onTestFinished(() => {
    client.close();
    server.close();
  });
  return client;
}

describe('the watch after a promotion', () => {
  async function watch(reversesAt?: string) {
    const link = { name: 'standby', mirrorId: 'first', sourceTopicId: SOURCE_TOPIC_ID, epochFloor: 1 };
    const mirror: MirrorLink = { ...link, isPromoted: true, promotedAt: [5] };
    const topic = { name: 'orders', topicId: 'here', record: { mirror } };
    const asked: string[] = [];
    const client = await startSource('orders', (apiName) => {
      asked.push(apiName);
      if (apiName === reversesAt) topic.record = { mirror: { ...link, name: 'again', mirrorId: 'second' } };
    });
    const view = { topicsOf: () => [topic] } as unknown as ClusterView;
    const record = { id: 'first', source: { bootstrap: [] }, topics: '.*' };
    const { stranded } = await findStranded({ view }, { tenant: 'default', name: 'standby', record, client }, []);
    return { stranded, hasFenced: asked.includes(IncrementalAlterConfigs.name) };
  }

  test('fences a source that has come back, and finds its tail', async () => {
    const stranded = [{ topic: 'orders', partition: 0, fromOffset: 5, endOffset: 7 }];
    expect(await watch()).toEqual({ stranded, hasFenced: true });
  });

  test.each([Metadata.name, ListOffsets.name, DescribeConfigs.name])(
    'leaves the source alone if the topic is reversed while %s is under way',
    async (apiName) => expect(await watch(apiName)).toEqual({ stranded: [], hasFenced: false }),
  );
});

// Any other error would stop the controller, and then each of its successors.
describe("a source's name that is not UTF-8", () => {
  test('is read with replacement characters', async () => {
    const { topics } = await (await startSource('bad?name')).metadata(null);
    expect(topics[0]?.name).toBe('bad\ufffdname');
  });

  test("is the source's fault if it is then too long, in a reply or in a request", async () => {
    await expect((await startSource('?'.repeat(20_000))).metadata(null)).rejects.toBeInstanceOf(SourceError);
    const client = await startSource('orders');
    await expect(readLinkages(client, ['\ufffd'.repeat(20_000)])).rejects.toBeInstanceOf(SourceError);
    expect([...(await readLinkages(client, ['orders'])).keys()]).toEqual(['orders']);
  });
});

test.each([
  [null, false, false, 'copied'],
  [null, false, true, 'contested'],
  [3, false, false, 'copied'],
  [3, false, true, 'contested'],
  [3, true, false, 'copied'],
  [3, true, true, 'contested'],
  [5, false, true, 'same'],
  [5, true, true, 'moved'],
  [7, false, false, 'copied'],
  [7, false, true, 'contested'],
  [7, true, false, 'moved'],
])('position 5 meets %s (committed here: %s, being read: %s) and is %s', (offset, isOwn, isRead, fate) => {
  const held = offset === null ? null : { offset, metadata: '', isOwn };
  expect(fateOf({ held, isRead }, { topic: 't', index: 0, offset: 5, metadata: '' }, false)).toBe(fate);
});
