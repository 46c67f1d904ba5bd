import fc from 'fast-check';
import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { kafkaPartitionOf, murmur2, partitionOfShard, SHARD_COUNT, shardOf, stableSeedOf } from './key-routing.js';

const SHARDS = Array.from({ length: SHARD_COUNT }, (_, shard) => shard);

test('a key goes where the default partitioner of kafkajs, which follows Java, puts it', () => {
  const partitioner = kafkajs.Partitioners.DefaultPartitioner();
  const agrees = (key: Uint8Array, count: number): void => {
    const partitionMetadata = Array.from({ length: count }, (_, partitionId) => ({ partitionId, leader: 0 }));
    const message = { key: Buffer.from(key), value: null };
    const padded = Buffer.concat([Buffer.of(1), key, Buffer.of(2)]);
    expect(kafkaPartitionOf(padded, 1, 1 + key.length, count)).toBe(
      partitioner({ topic: 't', partitionMetadata, message } as Parameters<typeof partitioner>[0]),
    );
  };
  fc.assert(fc.property(fc.uint8Array({ maxLength: 40 }), fc.integer({ min: 1, max: 300 }), agrees), {
    seed: 1,
    numRuns: 1000,
  });
});

test('a growth moves shards only to new partitions, and leaves the partitions even', () => {
  for (const [before, after] of [
    [1, 2],
    [4, 7],
    [7, 8],
    [12, 64],
  ] as const) {
    const homes = SHARDS.map((shard) => partitionOfShard(shard, after));
    expect(
      SHARDS.filter((shard) => homes[shard]! < before && homes[shard] !== partitionOfShard(shard, before)),
    ).toEqual([]);
    const sizes = Array.from({ length: after }, () => 0);
    for (const home of homes) sizes[home]!++;
    for (const size of sizes) expect(Math.abs((size * after) / SHARD_COUNT - 1)).toBeLessThan(0.12);
  }
});

test('the numbers that stored topics rest on stay as they are', () => {
  const key = Buffer.from('order-17');
  const shard = shardOf(key, 0, key.length, stableSeedOf('acme', 'orders'));
  const partitions = [4, 7, 100, 5000].map((count) => partitionOfShard(shard, count));
  expect({ hash: murmur2(key, 0, key.length), shard, partitions }).toMatchInlineSnapshot(`
    {
      "hash": 1568318961,
      "partitions": [
        0,
        0,
        43,
        3107,
      ],
      "shard": 50146,
    }
  `);
});
