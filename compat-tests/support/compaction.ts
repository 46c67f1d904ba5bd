import { waitFor } from '../../scripts/cluster/index.js';
import type { Compression } from '../../wire/batch.js';
import { encodeBatch } from '../../wire/records.js';
import type { Probe } from './probe.js';
import { recordsIn, type TopicPartition } from './requests.js';

export const BRISK_CLEANER = { 'log.cleaner.backoff.ms': 50 };
/** Every record is compacted at once, and tombstones stay. */
export const EAGER = { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': 20 };

/** From `KEY=VALUE`, or `KEY` alone for a tombstone. */
export function keyedBatch(
  texts: readonly string[],
  options: { compression?: Compression; timestampMs?: number } = {},
) {
  const { timestampMs = Date.now(), compression = 0 } = options;
  const records = texts.map((text) => {
    const [key = '', value] = text.split('=');
    return { key: Buffer.from(key), value: value === undefined ? null : Buffer.from(value), timestampMs };
  });
  return encodeBatch(records, { compression });
}

export function entryOf({ key, value }: { key: Buffer | string | null; value: Buffer | null }): string {
  return value === null ? String(key) : `${String(key)}=${String(value)}`;
}

export async function entriesOf(probe: Probe, from: TopicPartition): Promise<string[]> {
  return (await recordsIn(await probe.readBatches(from))).map(entryOf);
}

export async function untilEntriesAre(probe: Probe, from: TopicPartition, wanted: readonly string[]): Promise<void> {
  await waitFor(
    `${from.topic} to be compacted to ${wanted.length} records`,
    async () => (await entriesOf(probe, from)).join() === wanted.join(),
  );
}

/**
 * Fills a topic with batches of every codec that lose their head, their tail or everything, between long runs that
 * go altogether. Resolves to what is left, once it is compacted.
 */
export async function fillWithHoles(probe: Probe, to: TopicPartition): Promise<string[]> {
  const left: string[] = [];
  for (const compression of [0, 1, 2, 3, 4] as const) {
    const [head, tail] = [`head ${compression}=${'h'.repeat(300)}`, `tail ${compression}=${'t'.repeat(300)}`];
    const dead = Array.from({ length: 500 }, (_, index) => `dead=${index}`);
    for (const texts of [dead, [head, ...dead], dead, dead, [...dead, tail]])
      await probe.append(to, keyedBatch(texts, { compression }));
    left.push(head, tail);
  }
  await probe.append(to, keyedBatch(['dead']));
  await untilEntriesAre(probe, to, [...left, 'dead']);
  return [...left, 'dead'];
}
