import { createHmac } from 'node:crypto';
import {
  BATCH_HEADER_BYTES,
  batchCompression,
  batchIsControl,
  batchRecordCount,
  Compression,
} from '../../wire/batch.js';
import { RecordScan } from '../../wire/record-scan.js';
import { inflateRecords } from '../../wire/records.js';

/** The most that is looked at in one partition. */
export const SAMPLE_BATCHES_MAX = 128;
export const SAMPLE_BYTES_MAX = 2 * 1024 * 1024;
const SAMPLE_RECORDS_MAX = 1024;
const INFLATED_BYTES_MAX = 4 * 1024 * 1024;

const HOT_KEYS_MAX = 3;
const HOT_PERCENT_MIN = 10;
/** In a smaller sample any key can look hot. */
const SIGHTINGS_MIN = 5;

export interface HotKey {
  readonly hash: string;
  /** Of the sampled records. */
  readonly share: number;
  /** Of a record that has the key. */
  readonly offset: number;
}

/** The most frequent keys in whole batches that the log has checked. Without `secret`, nobody can test a guess against a hash. */
export async function findHotKeys(batches: readonly Buffer[], secret: Buffer): Promise<HotKey[]> {
  const sightings = new Map<string, { count: number; offset: number }>();
  const scan = new RecordScan();
  const recordCount = batches.reduce((sum, batch) => sum + batchRecordCount(batch, 0), 0);
  const chance = Math.min(1, SAMPLE_RECORDS_MAX / recordCount);
  let [seenCount, sampleCount, inflatedBytes] = [0, 0, 0];
  for (const batch of batches) {
    if (batchIsControl(batch, 0) || inflatedBytes > INFLATED_BYTES_MAX) continue;
    const isPlain = batchCompression(batch, 0) === Compression.None;
    const records = isPlain
      ? batch.subarray(BATCH_HEADER_BYTES)
      : await inflateRecords(batch, INFLATED_BYTES_MAX).catch(() => undefined);
    // One that inflates to more has used up the allowance.
    if (records === undefined) break;
    inflatedBytes += records.length;
    for (scan.begin(batch, 0, records, 0); scan.leftCount > 0;) {
      scan.next();
      // Steps of the golden ratio spread evenly, and unlike a fixed stride they do not fall in step with keys that take turns.
      if ((++seenCount * 0.618033988749895) % 1 >= chance) continue;
      sampleCount++;
      if (scan.keyBytes < 0) continue;
      const key = records.toString('latin1', scan.keyAt, scan.keyAt + scan.keyBytes);
      sightings.set(key, { count: (sightings.get(key)?.count ?? 0) + 1, offset: scan.offset });
    }
  }
  return [...sightings]
    .filter(([, { count }]) => count >= SIGHTINGS_MIN && 100 * count >= HOT_PERCENT_MIN * sampleCount)
    .sort(([, a], [, b]) => b.count - a.count)
    .slice(0, HOT_KEYS_MAX)
    .map(([key, { count, offset }]) => ({
      hash: createHmac('sha256', secret).update(key, 'latin1').digest('hex').slice(0, 16),
      share: count / sampleCount,
      offset,
    }));
}
