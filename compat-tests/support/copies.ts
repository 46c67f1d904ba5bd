// Compares a partition with its copy, as consumers see them.
import { expect } from 'vitest';
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import { committedBatches } from '../../scripts/cluster/read-committed.js';
import { batchBaseOffset, batchEndOffset, BatchField, batchIsControl, batchRecordCount } from '../../wire/batch.js';
import { scrape } from './metrics.js';
import { sha256 } from './payloads.js';
import { type Probe, succeeded } from './probe.js';
import { batchesIn, fetchFrom, listOffset, SpecialTime, type TopicPartition } from './requests.js';

async function boundsOf(probe: Probe, of: TopicPartition): Promise<[number, number]> {
  const { client, endOffset } = await probe.leader(of);
  return [succeeded(await listOffset(client, of, SpecialTime.Earliest)).offset, endOffset];
}

/** The offset and a hash of each batch with records: of every byte but the leader's epoch. */
async function deliveredBatches(probe: Probe, of: TopicPartition, isolationLevel: 0 | 1): Promise<string[]> {
  const found: string[] = [];
  for (let [offset] = await boundsOf(probe, of); ;) {
    const reply = await waitFor('a fetch', async () =>
      succeeded(await fetchFrom((await probe.leader(of)).client, of, offset, { isolationLevel })),
    );
    const batches = batchesIn(reply);
    if (offset >= (isolationLevel === 1 ? reply.lastStableOffset : reply.highWatermark)) return found;
    for (const batch of committedBatches(batches, reply.abortedTransactions ?? [])) {
      if (batchIsControl(batch, 0) || batchRecordCount(batch, 0) === 0) continue;
      found.push(`${batchBaseOffset(batch, 0)} ${sha256(batch.subarray(BatchField.Magic))}`);
    }
    if (batches.length > 0) offset = batchEndOffset(batches.at(-1)!, 0);
  }
}

export async function untilCopied(source: Probe, copy: Probe, of: TopicPartition): Promise<void> {
  await waitFor(`the copy of ${of.topic}/${of.partition}`, async () => {
    expect(await boundsOf(copy, of)).toEqual(await boundsOf(source, of));
    return true;
  });
}

export async function expectExactCopy(source: Probe, copy: Probe, of: TopicPartition): Promise<void> {
  await untilCopied(source, copy, of);
  for (const level of [0, 1] as const) {
    const original = await deliveredBatches(source, of, level);
    expect(original).not.toEqual([]);
    expect(await deliveredBatches(copy, of, level)).toEqual(original);
  }
}

/** Summed over the nodes. `name` follows `quorate_mirror_`. */
export async function mirrorMetric(nodes: readonly BrokerNode[], name: string, mirror: string, reason?: string) {
  const series = `quorate_mirror_${name}{tenant="default",mirror="${mirror}"${reason ? `,reason="${reason}"` : ''}}`;
  const scrapes = await Promise.all(nodes.filter(({ isRunning }) => isRunning).map(scrape));
  return scrapes.reduce((sum, samples) => sum + (samples.get(series) ?? 0), 0);
}
