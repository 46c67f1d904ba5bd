// Moving remote segments to and from the store. Nothing is handed on before its checksum has matched.
import { crc32c } from '../../../wire/crc.js';
import { type ByteRange, type ObjectStore, ObjectStoreError, readWhole } from '../../objects/store.js';
import { discard } from '../../platform/discard.js';
import type { CounterCell } from '../../telemetry/metrics.js';
import { InterruptedError } from '../compaction/pass.js';
import { type Block, decodeIndex, type RemoteIndex, type RemoteSegment, type SegmentPlan } from './remote-segment.js';

/** The store, as one tenant's segments use it. */
export interface SegmentStore {
  readonly store: ObjectStore;
  readonly tenant: string;
  readonly readBytes: CounterCell;
  readFailed(key: string, error: ObjectStoreError): void;
}

/** As much of that as reading needs. */
export type SegmentSource = Omit<SegmentStore, 'store'> & {
  readonly store: { get(key: string, range: ByteRange): AsyncIterable<Buffer> };
};

/** Reads an object into `memory` with one request. The result stands in for the store, and gives its index and blocks. */
export async function fetchWhole(
  source: SegmentSource,
  { key, sizeBytes }: RemoteSegment,
  memory: Buffer,
): Promise<SegmentSource> {
  let filled = 0;
  try {
    for await (const chunk of source.store.get(key, { start: 0, end: sizeBytes })) {
      filled += chunk.copy(memory, filled);
      discard(chunk);
    }
  } catch (error) {
    throw counted(source, key, error);
  }
  async function* get(_key: string, { start, end }: ByteRange): AsyncGenerator<Buffer> {
    yield memory.subarray(start, end);
  }
  return { ...source, store: { get } };
}

export async function fetchIndex(source: SegmentSource, segment: RemoteSegment): Promise<RemoteIndex> {
  try {
    const bytes = await readWhole(source.store.get(segment.key, { start: segment.dataBytes, end: segment.sizeBytes }));
    source.readBytes.value += bytes.length;
    return decodeIndex(bytes, segment);
  } catch (error) {
    throw counted(source, segment.key, error);
  }
}

/** Reads consecutive blocks with one request, and gives each, in memory of its own, as soon as it has arrived. */
export async function* fetchBlocks(
  source: SegmentSource,
  key: string,
  blocks: readonly Block[],
  allocate = (sizeBytes: number): Buffer => Buffer.allocUnsafeSlow(sizeBytes),
): AsyncGenerator<Buffer> {
  const last = blocks.at(-1)!;
  let next = 0;
  let target: Buffer | undefined;
  let filled = 0;
  try {
    for await (const chunk of source.store.get(key, {
      start: blocks[0]!.position,
      end: last.position + last.sizeBytes,
    })) {
      source.readBytes.value += chunk.length;
      for (let at = 0; at < chunk.length;) {
        const { sizeBytes, crc, baseOffset } = blocks[next]!;
        target ??= allocate(sizeBytes);
        const copied = chunk.copy(target, filled, at);
        at += copied;
        if ((filled += copied) < sizeBytes) break;
        if (crc32c(target) !== crc)
          throw new ObjectStoreError('damaged', `the block at offset ${baseOffset} of ${key} fails its checksum`);
        yield target;
        [target, filled] = [undefined, 0];
        next++;
      }
      discard(chunk);
    }
  } catch (error) {
    throw counted(source, key, error);
  }
}

/** Sends the batches that were planned, and then reads the whole object back. */
export async function storeSegment(
  source: SegmentStore,
  { key, sizeBytes }: RemoteSegment,
  plan: SegmentPlan,
  batches: AsyncIterable<Buffer>,
  index: Buffer,
): Promise<void> {
  async function* body(): AsyncGenerator<Buffer> {
    let sentBytes = 0;
    let crc = 0;
    for await (const chunk of batches) {
      if ((sentBytes += chunk.length) > plan.dataBytes) break;
      crc = crc32c(chunk, crc);
      yield chunk;
    }
    // Compaction has replaced some of the batches since.
    if (sentBytes !== plan.dataBytes || crc !== plan.crc) throw new InterruptedError();
    yield index;
  }
  await source.store.put(key, body(), sizeBytes);
  let storedBytes = 0;
  let crc = 0;
  for await (const chunk of source.store.get(key)) {
    storedBytes += chunk.length;
    crc = crc32c(chunk, crc);
    discard(chunk);
  }
  source.readBytes.value += storedBytes;
  if (storedBytes !== sizeBytes || crc !== crc32c(index, plan.crc))
    throw new ObjectStoreError('damaged', `the object ${key} was read back different from how it was sent`);
}

function counted(source: SegmentSource, key: string, error: unknown): unknown {
  if (error instanceof ObjectStoreError) source.readFailed(key, error);
  return error;
}
