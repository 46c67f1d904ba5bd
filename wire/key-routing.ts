// Which partition a key belongs in. Stored records rest on every number here, so none can change.

export const SHARD_COUNT = 65_536;

const KAFKA_SEED = 0x9747b28c;
const MURMUR_FACTOR = 0x5bd1e995;
const GOLDEN_RATIO = 0x9e3779b9;

/** All that it takes to route a key of a topic with `key.routing=stable`. */
export interface StableRouting {
  readonly seed: number;
  readonly partitionCount: number;
}

/** As a signed 32-bit integer. With the default seed it is the hash of Kafka's Java client. */
export function murmur2(bytes: Uint8Array, start: number, end: number, seed = KAFKA_SEED): number {
  let hash = seed ^ (end - start);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    let word = bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
    word = Math.imul(word, MURMUR_FACTOR);
    hash = Math.imul(hash, MURMUR_FACTOR) ^ Math.imul(word ^ (word >>> 24), MURMUR_FACTOR);
  }
  if (at < end) {
    for (let shift = 0; at < end; shift += 8) hash ^= bytes[at++]! << shift;
    hash = Math.imul(hash, MURMUR_FACTOR);
  }
  return mixed(hash);
}

export function hashOfText(text: string): number {
  const bytes = Buffer.from(text);
  return murmur2(bytes, 0, bytes.length);
}

/** Where Java and kafkajs put the key. */
export function kafkaPartitionOf(bytes: Uint8Array, start: number, end: number, partitionCount: number): number {
  return (murmur2(bytes, start, end) & 0x7fffffff) % partitionCount;
}

export function stableSeedOf(tenant: string, topicName: string): number {
  return hashOfText(`${tenant}/${topicName}`);
}

export function shardOf(bytes: Uint8Array, start: number, end: number, seed: number): number {
  return murmur2(bytes, start, end, seed) & (SHARD_COUNT - 1);
}

/**
 * Lamping and Veach's jump consistent hash, with a generator that needs only 32-bit integers. When a topic grows, a
 * shard either stays or moves to one of the new partitions, and no more move than it takes to even them out.
 */
export function partitionOfShard(shard: number, partitionCount: number): number {
  let partition = 0;
  for (let state = mixed(shard + 1), next = 0; next < partitionCount;) {
    partition = next;
    state = (state + GOLDEN_RATIO) | 0;
    next = Math.floor(((partition + 1) * 2 ** 32) / ((mixed(mixed(state)) >>> 0) + 1));
    if (next <= partition) next = partition + 1;
  }
  return partition;
}

export function stablePartitionOf(bytes: Uint8Array, start: number, end: number, routing: StableRouting): number {
  return partitionOfShard(shardOf(bytes, start, end, routing.seed), routing.partitionCount);
}

/** The last step of MurmurHash2. */
function mixed(value: number): number {
  const product = Math.imul(value ^ (value >>> 13), MURMUR_FACTOR);
  return product ^ (product >>> 15);
}
