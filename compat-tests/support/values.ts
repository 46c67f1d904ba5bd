import { setTimeout as sleep } from 'node:timers/promises';
import { loadCodecs } from '../../wire/compression/index.js';
import { encodeBatch } from '../../wire/records.js';

// Encoding a compressed batch needs them.
await loadCodecs();

export type BatchOptions = Parameters<typeof encodeBatch>[1];

/** A batch of keyless records, stamped now. */
export function batchOf(values: readonly (string | Buffer)[], options?: BatchOptions): Buffer {
  const timestampMs = Date.now();
  return encodeBatch(
    values.map((value) => ({ key: null, value: Buffer.from(value), timestampMs })),
    options,
  );
}

/** One record that takes this much of a log. Its bulk is a header, as so large a value would go to the object store. */
export function bulkOf(sizeBytes: number, options?: BatchOptions): Buffer {
  const headers = [{ key: 'bulk', value: Buffer.alloc(sizeBytes) }];
  return encodeBatch([{ key: null, value: Buffer.alloc(0), headers, timestampMs: Date.now() }], options);
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

export function first<T>(items: readonly T[] | null | undefined): T {
  const item = items?.[0];
  if (item === undefined) throw new Error('expected at least one item, but found none');
  return item;
}

/** Showing that something does not happen is the one case where a test has to let time pass. */
export function settlesWithin(promise: Promise<unknown>, durationMs: number): Promise<boolean> {
  const settled = () => true;
  return Promise.race([promise.then(settled, settled), sleep(durationMs, false)]);
}
