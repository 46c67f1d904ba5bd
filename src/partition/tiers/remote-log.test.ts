import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { BATCH_HEADER_BYTES, stampBatch } from '../../../wire/batch.js';
import { encodeBatch } from '../../../wire/records.js';
import { writeGap } from '../../../wire/thinned-batch.js';
import type { ByteRange } from '../../objects/store.js';
import { BlockCache, type Slot } from '../../storage/remote/block-cache.js';
import { encodeIndex, SegmentPlan } from '../../storage/remote/remote-segment.js';
import type { SegmentStore } from '../../storage/remote/transfers.js';
import type { Partition } from '../partition.js';
import type { Manifest } from './decisions.js';
import { RemoteLog } from './remote-log.js';

const EMPTY_COUNT = 500;

test('a fetch gets past more empty batches than the cache has room for', async () => {
  const empties = Array.from({ length: EMPTY_COUNT }, (_, offset) => {
    const header = Buffer.alloc(BATCH_HEADER_BYTES);
    writeGap(header, offset, offset + 1, 0);
    return header;
  });
  const survivor = encodeBatch([{ key: Buffer.from('key'), value: Buffer.from('value'), timestampMs: 1 }]);
  stampBatch(survivor, 0, EMPTY_COUNT, 0);
  const batches = Buffer.concat([...empties, survivor]);
  const plan = new SegmentPlan(1000);
  plan.add(batches);
  const object = Buffer.concat([batches, encodeIndex({ blocks: plan.blocks, aborted: [] })]);
  const { endOffset, dataBytes, epochs } = plan;

  async function* get(_key: string, { start, end }: ByteRange) {
    await nextTurn();
    yield object.subarray(start, end);
  }
  const source = { store: { get }, tenant: 'acme', readBytes: { value: 0 } } as unknown as SegmentStore;
  const partition = { log: { state: { startOffset: endOffset } }, firstOffset: 0, tellWatchers() {} };
  const cache = new BlockCache(dataBytes / 3, { monotonicMs: () => 0 });
  const remote = new RemoteLog(partition as Partition, source, cache, async () => {});
  const segment = { key: 'object', baseOffset: 0, endOffset, dataBytes, sizeBytes: object.length, epochs };
  remote.manifest = { segments: [segment] } as unknown as Manifest;

  let fetched: Buffer | undefined;
  for (let attempt = 0; attempt < 200 && fetched === undefined; attempt++) {
    const held: Slot[] = [];
    const found = await remote.read(0, endOffset, 1 << 20, held);
    fetched = found && Buffer.concat(found.slice.chunks);
    for (const slot of held) slot.release();
    await nextTurn();
  }
  expect(fetched).toEqual(survivor);
});
