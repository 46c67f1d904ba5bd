import { createRequire } from 'node:module';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkBatch } from './batch-check.js';
import { ApiVersions } from './generated/api-versions.js';
import { JoinGroup } from './generated/join-group.js';
import { Metadata } from './generated/metadata.js';
import { Produce } from './generated/produce.js';
import { loadSchemas } from './generator/load.js';
import { MalformedMessageError, Reader } from './reader.js';
import { decodeBatch } from './records.js';
import { defaultsOf, messages, mutations, SEED } from './testing/arbitraries.js';
import { RULES } from './testing/batches.js';
import { decodeWhole, encode, versionsOf, type AnyCodec } from './testing/codecs.js';

const cases = [];
for (const [file, api] of loadSchemas()) {
  const codec = ((await import(`./generated/${file}.ts`)) as Record<string, AnyCodec>)[api.name]!;
  cases.push({ name: api.request.name, codec, side: 'Request' as const, struct: api.request });
  cases.push({ name: api.response.name, codec, side: 'Response' as const, struct: api.response });
}

describe.each(cases)('$name, at every version', ({ codec, side, struct }) => {
  test('survives a round trip', () => {
    for (const version of versionsOf(codec)) {
      fc.assert(
        fc.property(messages(struct, version), (message) => {
          expect(decodeWhole(codec, side, encode(codec, side, message, version), version)).toEqual(message);
        }),
        { seed: SEED + version, numRuns: 15 },
      );
    }
  });

  test('fills in defaults', () => {
    for (const version of versionsOf(codec)) {
      expect(decodeWhole(codec, side, encode(codec, side, {}, version), version)).toEqual(defaultsOf(struct));
    }
  });

  test('when damaged, is malformed or is another message', () => {
    let malformedCount = 0;
    for (const version of versionsOf(codec)) {
      fc.assert(
        fc.property(messages(struct, version), mutations, (message, mutate) => {
          const bytes = mutate(encode(codec, side, message, version));
          try {
            encode(codec, side, codec[`decode${side}`](new Reader(bytes), version), version);
          } catch (error) {
            expect(error).toBeInstanceOf(MalformedMessageError);
            malformedCount++;
          }
        }),
        { seed: SEED + version, numRuns: 30 },
      );
    }
    expect(malformedCount).toBeGreaterThan(0);
  });
});

describe('tagged fields', () => {
  const hexOf = (response: unknown): string => encode(ApiVersions, 'Response', response, 3).toString('hex');
  const decode = (tags: string): unknown =>
    decodeWhole(ApiVersions, 'Response', Buffer.from(`00000100000000${tags}`, 'hex'), 3);

  test('are written only when they differ from their defaults', () => {
    expect(hexOf({ supportedFeatures: [], finalizedFeaturesEpoch: -1 })).toBe('0000010000000000');
    expect(hexOf({ finalizedFeaturesEpoch: 2 })).toBe('000001000000000101080000000000000002');
    const atDefaults = { currentLeader: { leaderId: -1 } };
    const produce = (partition: object): Buffer =>
      encode(Produce, 'Response', { responses: [{ partitionResponses: [partition] }] }, 10);
    expect(produce(atDefaults)).toEqual(produce({}));
  });

  test('are skipped when unknown', () => {
    expect(decode('020301016302abcd')).toMatchObject({ zkMigrationReady: true });
  });

  test('must fill the size they declare', () => {
    expect(() => decode('0103020100')).toThrow('declares 2 bytes but holds 1');
  });
});

test('null is written as empty in a version that has no null', () => {
  const bytes = encode(JoinGroup, 'Response', { protocolName: null }, 5);
  expect(decodeWhole(JoinGroup, 'Response', bytes, 5)).toMatchObject({ protocolName: '' });
});

test('a version with no layout is not guessed at', () => {
  expect(() => encode(Metadata, 'Request', {}, 14)).toThrow('Metadata has versions 0 to 13, not 14');
});

test('a frame of tiny elements is refused before it becomes objects', () => {
  const frame = Buffer.alloc(4 + 2 * 1_000_001);
  frame.writeInt32BE(1_000_001);
  expect(() => Metadata.decodeRequest(new Reader(frame), 1)).toThrow('more than 1000000 elements');
});

describe('against the codecs of kafkajs', () => {
  const require = createRequire(import.meta.url);
  const theirRequest = async (path: string, fields: object): Promise<Reader> => {
    const create = require(`kafkajs/src/protocol/requests/${path}/request.js`) as (fields: object) => {
      encode(): Promise<{ buffer: Buffer }>;
    };
    return new Reader((await create(fields).encode()).buffer);
  };
  const theirResponse = (path: string, bytes: Buffer): Promise<unknown> =>
    (
      require(`kafkajs/src/protocol/requests/${path}/response.js`) as { decode(bytes: Buffer): Promise<unknown> }
    ).decode(bytes);

  test.each([0, 1, 2, 3, 4, 5, 6, 7])('Produce v%i', async (version) => {
    const topicData = [{ topic: 'orders', partitions: [{ partition: 3, messages: [{ key: 'k', value: 'v' }] }] }];
    const reader = await theirRequest(`produce/v${version}`, { acks: -1, timeout: 500, topicData });
    const request = Produce.decodeRequest(reader, version);
    expect(reader.remaining).toBe(0);
    expect(request).toMatchObject({
      acks: -1,
      timeoutMs: 500,
      topicData: [{ name: 'orders', partitionData: [{ index: 3 }] }],
    });

    const batch = request.topicData[0]!.partitionData[0]!.records!;
    if (version < 3) expect(checkBatch(batch, RULES)).toMatchObject({ message: expect.stringContaining('magic') });
    else {
      expect(checkBatch(batch, RULES)).toBeUndefined();
      expect(await decodeBatch(batch)).toMatchObject([{ key: Buffer.from('k'), value: Buffer.from('v') }]);
    }

    const response = { responses: [{ name: 'orders', partitionResponses: [{ index: 3, baseOffset: 2 ** 40 }] }] };
    expect(await theirResponse(`produce/v${version}`, encode(Produce, 'Response', response, version))).toMatchObject({
      topics: [
        {
          topicName: 'orders',
          partitions: [{ partition: 3, [version < 3 ? 'offset' : 'baseOffset']: String(2 ** 40) }],
        },
      ],
    });
  });

  test.each([0, 1, 2, 3, 4, 5, 6])('Metadata v%i', async (version) => {
    const reader = await theirRequest(`metadata/v${version}`, { topics: ['orders'] });
    expect(Metadata.decodeRequest(reader, version)).toMatchObject({
      topics: [{ name: 'orders' }],
      allowAutoTopicCreation: true,
    });
    const response = {
      brokers: [{ nodeId: 1, host: 'zone-a', port: 9 }],
      topics: [{ name: 'orders', partitions: [{ leaderId: 1, replicaNodes: [1, 2], isrNodes: [1] }] }],
    };
    expect(await theirResponse(`metadata/v${version}`, encode(Metadata, 'Response', response, version))).toMatchObject({
      brokers: response.brokers,
      topicMetadata: [{ topic: 'orders', partitionMetadata: [{ leader: 1, replicas: [1, 2], isr: [1] }] }],
    });
  });
});
