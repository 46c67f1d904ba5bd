import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { batchBaseOffset, stampBatch } from '../../../wire/batch.js';
import { encodeBatch, splitBatches } from '../../../wire/records.js';
import type { ByteRange, ObjectStore } from '../../objects/store.js';
import { BlockCache, type Slot } from './block-cache.js';
import { RemoteReader } from './remote-reader.js';
import { encodeIndex, type RemoteSegment, SegmentPlan } from './remote-segment.js';
import type { SegmentStore } from './transfers.js';

const BLOCK_BYTES = 1000;
let nowMs = 0;
const clock = { monotonicMs: () => nowMs };

/** A log of one-record batches, cut into objects. */
function storedLog(name: string, sizesBySegment: readonly (readonly number[])[], tenant = 'acme') {
  const objects = new Map<string, Buffer>();
  const batches: Buffer[] = [];
  const segments = sizesBySegment.map((sizes, at): RemoteSegment => {
    const plan = new SegmentPlan(BLOCK_BYTES);
    const own = sizes.map((size) => {
      const batch = encodeBatch([{ key: null, value: Buffer.alloc(size, batches.length), timestampMs: 1 }]);
      stampBatch(batch, 0, batches.push(batch) - 1, 0);
      return batch;
    });
    for (const part of [own.slice(0, 3), own.slice(3)]) plan.add(Buffer.concat(part));
    const key = `${name}-${at}`;
    objects.set(key, Buffer.concat([...own, encodeIndex({ blocks: plan.blocks, aborted: [] })]));
    const { baseOffset, endOffset, dataBytes, epochs } = plan;
    const sizeBytes = objects.get(key)!.length;
    return { key, baseOffset, endOffset, dataBytes, sizeBytes, epochs, maxTimestamp: 1, writtenMs: 1, markerCount: 0 };
  });
  const requests: ByteRange[] = [];
  async function* get(key: string, range: ByteRange): AsyncGenerator<Buffer> {
    requests.push(range);
    for (let at = range.start; at < range.end; at += 700)
      yield objects.get(key)!.subarray(at, Math.min(at + 700, range.end));
  }
  const source: SegmentStore = {
    store: { get } as unknown as ObjectStore,
    tenant,
    readBytes: { value: 0 },
    readFailed() {},
  };
  return { batches, segments, source, requests, objects };
}

class Consumer {
  offset = 0;
  readonly chunks: Buffer[] = [];
  private readonly reader: RemoteReader;
  private readonly held: Slot[] = [];
  private lent: Buffer[] = [];

  constructor(
    readonly log: ReturnType<typeof storedLog>,
    cache: BlockCache,
  ) {
    this.reader = new RemoteReader(log.source, cache, () => {});
  }

  get isDone(): boolean {
    return this.offset === this.log.batches.length && this.lent.length === 0;
  }

  fetch(maxBytes: number, segments = this.log.segments): void {
    // The last slice is copied only now, after the other consumers have had their way with the cache.
    this.chunks.push(...this.lent.splice(0).map((chunk) => Buffer.from(chunk)));
    for (const slot of this.held.splice(0)) slot.release();
    const endOffset = this.log.batches.length;
    const { slice } =
      (this.offset < endOffset && this.reader.read(segments, endOffset, this.offset, endOffset, maxBytes, this.held)) ||
      {};
    this.lent = slice?.chunks ?? [];
    this.offset = slice?.endOffset ?? this.offset;
  }
}

test('any number of consumers get their logs whole through a cache that never passes its budget', async () => {
  const sizes = fc.array(fc.array(fc.integer({ min: 0, max: 4000 }), { minLength: 1, maxLength: 25 }), {
    minLength: 1,
    maxLength: 5,
  });
  const limits = fc.record({
    cacheBytes: fc.integer({ min: 12_000, max: 50_000 }),
    maxBytes: fc.integer({ min: 1, max: 4000 }),
  });
  const property = fc.asyncProperty(
    fc.array(sizes, { minLength: 1, maxLength: 12 }),
    limits,
    async (logs, { cacheBytes, maxBytes }) => {
      const cache = new BlockCache(cacheBytes, clock);
      const consumers = logs.map((each, at) => new Consumer(storedLog(`log-${at}`, each, `tenant-${at % 2}`), cache));
      for (let round = 0; round < 3000 && !consumers.every(({ isDone }) => isDone); round++) {
        for (const consumer of consumers) consumer.fetch(maxBytes);
        expect(cache.heldBytes).toBeLessThanOrEqual(cacheBytes);
        await nextTurn();
        nowMs += 20;
      }
      for (const { chunks, log } of consumers)
        expect(Buffer.concat(chunks).equals(Buffer.concat(log.batches))).toBe(true);
    },
  );
  await fc.assert(property, { seed: 9, numRuns: 60, endOnFailure: true });
});

test('a replay reads each byte once, in long ranges, and a look at one record reads one block', async () => {
  const sizes = [Array.from({ length: 400 }, () => 900)];
  const replaying = new Consumer(storedLog('replayed', sizes), new BlockCache(64_000, clock));
  for (; !replaying.isDone; await nextTurn()) replaying.fetch(BLOCK_BYTES);
  expect(replaying.log.source.readBytes.value).toBe(replaying.log.segments[0]!.sizeBytes);
  expect(replaying.log.requests.length).toBeLessThan(60);

  const looking = new Consumer(storedLog('looked-at', sizes), new BlockCache(64_000, clock));
  for (; looking.offset === 0; await nextTurn()) looking.fetch(1);
  expect(looking.log.requests).toHaveLength(2);
});

test('replays of small objects that fill the cache take about one request for each', async () => {
  const sizes = Array.from({ length: 40 }, () => [900, 900, 900, 900]);
  const cache = new BlockCache(64_000, clock);
  const consumers = Array.from({ length: 8 }, (_, at) => new Consumer(storedLog(`small-${at}`, sizes), cache));
  for (; !consumers.every(({ isDone }) => isDone); await nextTurn())
    for (const consumer of consumers) consumer.fetch(BLOCK_BYTES);
  expect(consumers.flatMap(({ log }) => log.requests).length / 8 / sizes.length).toBeLessThan(1.3);
});

test('a damaged block is an error, and a hole between segments is a gap', async () => {
  const consumer = new Consumer(storedLog('holed', [[10], [10, 10], [10], [10]]), new BlockCache(64_000, clock));
  consumer.log.objects.get('holed-3')![70]! ^= 1;
  const segments = consumer.log.segments.toSpliced(1, 1);
  const readAll = async () => {
    for (; !consumer.isDone; await nextTurn()) consumer.fetch(1, segments);
  };
  await expect(readAll()).rejects.toMatchObject({ reason: 'damaged' });
  expect(splitBatches(Buffer.concat(consumer.chunks)).map((batch) => batchBaseOffset(batch, 0))).toEqual([0, 1, 3]);
});
