// Whether two nodes hold the same logs. Each compacts in its own time, so a log that either has thinned is compared
// by what compaction must keep.
import { createHash } from 'node:crypto';
import { batchIsControl, batchRecordCount } from '../../../wire/batch.js';
import { decodeBatch } from '../../../wire/records.js';

export interface LogExtent {
  readonly topicId: string;
  readonly partition: number;
  readonly startOffset: number;
  readonly endOffset: number;
}

export interface LogDigest extends LogExtent {
  readonly isThinned: boolean;
  readonly bytesSha256: string;
  /** Of the latest value of each key, and all records without one. Transactions are taken to have committed. */
  readonly latestSha256: string;
}

export async function digestLog(extent: LogExtent, batches: AsyncIterable<Buffer> | Buffer[]): Promise<LogDigest> {
  const [bytesHash, latestHash] = [createHash('sha256'), createHash('sha256')];
  const latest = new Map<string | number, Buffer>();
  let recordCount = 0;
  for await (const batch of batches) {
    bytesHash.update(batch);
    recordCount += batchRecordCount(batch, 0);
    if (batchIsControl(batch, 0)) continue;
    for (const { key, value, offset } of await decodeBatch(batch)) {
      const name = key?.toString('latin1') ?? offset;
      // Deleting first keeps the map in order of offset.
      latest.delete(name);
      if (value !== null) latest.set(name, Buffer.concat([Buffer.from(`${offset} ${name} `), value]));
    }
  }
  for (const entry of latest.values()) latestHash.update(entry);
  const isThinned = recordCount < extent.endOffset - extent.startOffset;
  return { ...extent, isThinned, bytesSha256: bytesHash.digest('hex'), latestSha256: latestHash.digest('hex') };
}

/** The logs of either node that the other has no match for. */
export function unmatchedLogs(first: readonly LogDigest[], second: readonly LogDigest[]): LogDigest[] {
  const without = (logs: readonly LogDigest[], others: readonly LogDigest[]) =>
    logs.filter((log) => !others.some((other) => match(log, other)));
  return [...without(first, second), ...without(second, first)];
}

function match(a: LogDigest, b: LogDigest): boolean {
  const contents = a.isThinned || b.isThinned ? 'latestSha256' : 'bytesSha256';
  return (['topicId', 'partition', 'startOffset', 'endOffset', contents] as const).every(
    (field) => a[field] === b[field],
  );
}
