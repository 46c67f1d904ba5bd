// What an unclean election does to a compacted copy. A whole simulated cluster would report the records that it loses.
import { expect, test, vi } from 'vitest';
import { Replica } from '../../src/replication/replica.js';
import type { Log } from '../../src/storage/log.js';
import { BATCH_HEADER_BYTES, batchBaseOffset, batchEndOffset, stampBatch } from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import { writeGap } from '../../wire/thinned-batch.js';
import { taggedBatch } from '../clients/batches.js';
import type { World } from '../fakes/world.js';
import { expectToHold } from '../testing.js';
import { StorageRig } from './model.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const logOf = (rig: StorageRig): Log => rig.storage.logs.get(0)!;

/** A copy that has got ten offsets, all of them a gap, from a leader which is clean to a hundred. */
async function partlyFilled(world: World): Promise<StorageRig> {
  const rig = new StorageRig(world);
  await rig.open();
  const log = rig.storage.createLog({ logId: 0, topicId: 'topic', partition: 0 });
  log.promise(0);
  log.appendMarker(0);
  log.noteCompaction({ cleanOffset: 100, horizonOffset: 90, sweptOffset: 0, milestones: [{ offset: 100, wallMs: 0 }] });
  const gap = Buffer.alloc(BATCH_HEADER_BYTES);
  writeGap(gap, 0, 10, 0);
  log.append(gap, 0);
  return rig;
}

async function rangesOf(log: Log): Promise<string[]> {
  const ranges: string[] = [];
  for (let offset = 0; offset < log.state.endOffset;) {
    const { chunks, endOffset } = await log.read(offset, log.state.endOffset, Infinity);
    for (const batch of splitBatches(chunks[0]!))
      ranges.push(`${batchBaseOffset(batch, 0)}-${batchEndOffset(batch, 0)}`);
    offset = endOffset;
  }
  return ranges;
}

test.each([
  'cut',
  'cut, flush',
  'cut, flush, crash',
  'cut, crash',
  'cut, crash, flush, crash',
  'flush, cut',
  'flush, cut, crash',
  'crash, cut, flush, crash',
])('a log that is truncated inside a gap goes on from there: %s', (steps) =>
  expectToHold(1, async (world) => {
    const rig = await partlyFilled(world);
    for (const step of steps.split(', ')) {
      const log = logOf(rig);
      if (step === 'flush') await rig.storage.flush(log);
      else if (step === 'cut') {
        log.promise(1);
        log.truncate({ epoch: 0, offset: 4 });
        log.appendMarker(1);
        const batch = taggedBatch(1, { recordCount: 2, fillerBytes: 1, timestampMs: 1 });
        stampBatch(batch, 0, 4, 1);
        log.append(batch, 0);
      } else {
        await rig.storage.commit.durable();
        rig.crash();
        await rig.open();
      }
    }
    expect(await rangesOf(logOf(rig))).toEqual(['0-4', '4-6']);
  }),
);

test('a copy that is elected while it is being filled does not take its own new records for compacted', () =>
  expectToHold(1, async (world) => {
    const log = logOf(await partlyFilled(world));
    const ignore = (): void => {};
    const replica = new Replica(
      log,
      {
        nodeId: 0,
        processId: 7,
        restless: new Set(),
        outletTo: () => expect.unreachable(),
        caughtUpChanged: ignore,
        isDamaged: () => false,
        report: ignore,
      },
      {
        isInternal: false,
        isWatched: false,
        established: ignore,
        advanced: ignore,
        deposed: ignore,
        learntCommit: ignore,
        learntCompaction: ignore,
      },
    );
    replica.assign({
      epoch: 1,
      leader: { nodeId: 0, processId: 7 },
      nodeIds: [0],
      voters: [{ nodeId: 0, replicaId: log.state.identity.replicaId }],
      nextVoters: null,
    });
    expect(log.state.compaction).toEqual({ cleanOffset: 10, horizonOffset: 10, sweptOffset: 0, milestones: [] });
  }));
