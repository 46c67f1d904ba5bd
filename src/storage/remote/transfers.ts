// Moving remote segments to and from the store. Nothing is handed on before its checksum has matched.
import { crc32c } from '../../../wire/crc.js';
import { type ByteRange, type ObjectStore, ObjectStoreError } from '../../objects/store.js';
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

/** Each chunk is good only until the next one is asked for. */
export type Chunks = (range: ByteRange) => AsyncIterable<Buffer> | Iterable<Buffer>;

export function download(source: SegmentStore, key: string): Chunks {
  return async function* (range) {
    try {
      for await (const chunk of source.store.get(key, range)) {
        source.readBytes.value += chunk.length;
        yield chunk;
        discard(chunk);
      }
    } catch (error) {
      throw counted(source, key, error);
    }
  };
}

export async function fetchIndex(
  source: SegmentStore,
  segment: RemoteSegment,
  chunks = download(source, segment.key),
): Promise<RemoteIndex> {
  const bytes = Buffer.allocUnsafe(segment.sizeBytes - segment.dataBytes);
  let filled = 0;
  for await (const chunk of chunks({ start: segment.dataBytes, end: segment.sizeBytes }))
    filled += chunk.copy(bytes, filled);
  try {
    return decodeIndex(bytes.subarray(0, filled), segment);
  } catch (error) {
    throw counted(source, segment.key, error);
  }
}

/** Reads consecutive blocks with one request, and gives each, in memory of its own, as soon as it has arrived. */
export async function* fetchBlocks(
  source: SegmentStore,
  key: string,
  blocks: readonly Block[],
  allocate = (sizeBytes: number): Buffer => Buffer.allocUnsafeSlow(sizeBytes),
  chunks = download(source, key),
): AsyncGenerator<Buffer> {
  const last = blocks.at(-1)!;
  let next = 0;
  let target: Buffer | undefined;
  let filled = 0;
  for await (const chunk of chunks({ start: blocks[0]!.position, end: last.position + last.sizeBytes })) {
    for (let at = 0; at < chunk.length;) {
      const { sizeBytes, crc, baseOffset } = blocks[next]!;
      target ??= allocate(sizeBytes);
      const copied = chunk.copy(target, filled, at);
      at += copied;
      if ((filled += copied) < sizeBytes) break;
      if (crc32c(target) !== crc) {
        const error = new ObjectStoreError('damaged', `the block at offset ${baseOffset} of ${key} fails its checksum`);
        throw counted(source, key, error);
      }
      yield target;
      [target, filled] = [undefined, 0];
      next++;
    }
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

function counted(source: SegmentStore, key: string, error: unknown): unknown {
  if (error instanceof ObjectStoreError) source.readFailed(key, error);
  return error;
}
