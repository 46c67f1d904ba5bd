import { execFile } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { waitFor } from '../../scripts/cluster/index.js';
import { ensureLibrdkafkaPython } from '../../scripts/tools/index.js';
import type { ObjectStore } from '../../src/objects/store.js';
import { DescribeLogDirs } from '../../wire/generated/describe-log-dirs.js';
import type { Codec } from './clients/client.js';
import { keysIn } from './object-store.js';
import type { Probe } from './probe.js';
import { recordsIn, type TopicPartition } from './requests.js';
import { first } from './values.js';

const RELAY = fileURLToPath(new URL('clients/librdkafka-relay.py', import.meta.url));

/** Objects go as soon as nothing refers to them. */
export const BRISK_COLLECTION = {
  'object.store.grace.ms': 0,
  'object.catalog.num.partitions': 2,
  'log.retention.check.interval.ms': 100,
};

export function sha256(bytes: Buffer | null): string {
  return createHash('sha256')
    .update(bytes ?? '')
    .digest('hex');
}

/** Random in a stretch whose length shares no factor with any slice, so that a slice out of place shows. */
export function bodyOf(sizeBytes: number): Buffer {
  return Buffer.alloc(sizeBytes, randomBytes(1_000_003));
}

export async function hashesIn(probe: Probe, from: TopicPartition): Promise<string[]> {
  return (await recordsIn(await probe.readBatches(from))).map(({ value }) => sha256(value));
}

/** Resolves to the hashes of the values that librdkafka read, once it has written them all to `to`. */
export async function relayWithLibrdkafka(
  addresses: readonly string[],
  from: string,
  to: string,
  count: number,
  codec: Codec = 'none',
): Promise<string[]> {
  const { command, env } = await ensureLibrdkafkaPython();
  const options = { env: { ...process.env, ...env }, timeout: 170_000 };
  const { stdout } = await promisify(execFile)(
    command,
    [RELAY, addresses.join(), from, to, `${count}`, codec],
    options,
  );
  return stdout.trim().split('\n');
}

export async function logBytesOn(probe: Probe, nodeId: number, { topic, partition }: TopicPartition): Promise<number> {
  const client = await probe.clientOf(nodeId);
  const { results } = await client.send(DescribeLogDirs, 4, { topics: [{ topic, partitions: [partition] }] });
  return first(first(first(results).topics).partitions).partitionSize;
}

export async function payloadKeysOf(store: ObjectStore, probe: Probe, topic: string): Promise<string[]> {
  const keys = await keysIn(store, (await probe.describeTopic(topic)).topicId);
  return keys.filter((key) => key.endsWith('.payload'));
}

export async function untilPayloadCount(store: ObjectStore, probe: Probe, topic: string, count: number): Promise<void> {
  await waitFor(
    `${topic} to have ${count} payloads`,
    async () => (await payloadKeysOf(store, probe, topic)).length === count,
  );
}
