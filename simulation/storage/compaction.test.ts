import { expect, test, vi } from 'vitest';
import { InterruptedError, Pass } from '../../src/storage/compaction/pass.js';
import { PacedWorkshop } from '../../src/storage/compaction/workshop.js';
import { Watermark } from '../../src/storage/disk-space.js';
import type { Log } from '../../src/storage/log.js';
import { KeyHistory } from '../../src/storage/testing/key-history.js';
import { batchBaseOffset, batchEndOffset, stampBatch } from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import { recordsOf } from '../checks/history.js';
import { taggedBatch } from '../clients/batches.js';
import { expectToHold } from '../testing.js';
import { StorageRig } from './model.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const SEED_COUNT = Number(process.env.SIMULATION_SEEDS ?? 150);
const ROUND_COUNT = 6;

const logOf = (rig: StorageRig): Log => rig.storage.logs.get(0)!;

/** Resolves once the new batches are durable and in sealed segments. */
async function fill(rig: StorageRig, history: KeyHistory): Promise<void> {
  const { storage, world } = rig;
  const { dice } = world;
  const log = logOf(rig);
  log.roll = { segmentBytes: dice.pick([1000, 8000, 100_000]), segmentMs: Infinity };
  for (let count = dice.integer(1, 20); count > 0; count--) {
    if (log.state.lastEpoch < 0 || dice.chance(0.05)) {
      log.promise(log.state.promisedEpoch + 1);
      log.appendMarker(log.state.promisedEpoch);
    }
    const keys = [1, 2, 3].map(() => ({ name: `${dice.integer(1, 12)}`, isDeleted: dice.chance(0.3) }));
    const shape = {
      recordCount: dice.integer(1, 3),
      fillerBytes: Math.floor(dice.scale(1, 5000)),
      timestampMs: 1,
      keys,
    };
    const batch = taggedBatch(count, shape);
    stampBatch(batch, 0, log.state.endOffset, log.state.lastEpoch);
    history.add(batch, recordsOf(batch));
    await new Promise<void>((resolve) => storage.whenRoom(batch.length, () => resolve(log.append(batch, 0))));
  }
  await storage.seal(log, log.state.endOffset);
  expect(log.sealedOffset).toBe(log.state.endOffset);
  await storage.commit.durable();
}

async function compact(rig: StorageRig, roomBytes: number): Promise<void> {
  const { storage, process, world } = rig;
  const log = logOf(rig);
  const { compaction, endOffset } = log.state;
  if (world.dice.chance(0.5)) log.noteCompaction({ ...compaction, horizonOffset: compaction.cleanOffset });
  const space = {
    watermark: roomBytes === Infinity ? Watermark.None : Watermark.NoWrites,
    roomToCompactBytes: roomBytes,
    spend: (bytes: number) => void (space.roomToCompactBytes -= bytes),
  };
  const pass = new Pass(
    log,
    { abortedBetween: async () => [], neededFrom: () => undefined, lastSerialOf: () => -1 },
    Infinity,
    {
      writer: storage.newSegmentWriter(),
      workshop: new PacedWorkshop(process, world.dice.pick([1e6, Infinity]), Infinity, () => false),
      space,
      random: world.dice,
      mapBytesMax: world.dice.pick([256, 4096]),
      isStopped: () => false,
      inputBytes: { value: 0 },
      outputBytes: { value: 0 },
    },
  );
  const segmentCount = log.state.segments.length;
  await pass.run(endOffset).catch((error: unknown) => {
    if (!(error instanceof InterruptedError)) throw error;
    world.reach('a pass ran out of space');
  });
  if (log.state.segments.length < segmentCount) world.reach('segments were merged');
}

async function expectSound(rig: StorageRig, history: KeyHistory, endOffset: number): Promise<void> {
  const log = logOf(rig);
  const { compaction, segments } = log.state;
  expect(log.state.endOffset).toBe(endOffset);
  const offsets: number[] = [];
  for (let offset = 0; offset < endOffset;) {
    const { chunks } = await log.read(offset, endOffset, rig.world.dice.pick([1, 3000, Infinity]));
    for (const batch of splitBatches(chunks[0]!)) {
      expect([batchBaseOffset(batch, 0), history.faultOf(batch, recordsOf(batch))]).toEqual([offset, undefined]);
      offsets.push(...recordsOf(batch).map((record) => record.offset));
      offset = batchEndOffset(batch, 0);
    }
  }
  expect(offsets.filter((offset) => history.mustGo(offset, compaction.cleanOffset))).toEqual([]);
  expect(history.revivedKey(offsets)).toBeUndefined();
  const files = [...rig.drive.names.files.keys()].filter((path) => path.endsWith('.segment'));
  expect(files).toHaveLength(segments.length);
}

test('compaction leaves a sound log and no stray file, through crashes at any point and a full disk', async () => {
  const reached = new Set<string>();
  for (let seed = 0; seed < SEED_COUNT; seed++) {
    const world = await expectToHold(seed, async (world) => {
      const { dice } = world;
      const [rig, history] = [new StorageRig(world), new KeyHistory()];
      await rig.open();
      rig.storage.createLog({ logId: 0, topicId: 'topic', partition: 0 });
      for (let round = 0; round < ROUND_COUNT; round++) {
        await fill(rig, history);
        const { endOffset } = logOf(rig).state;
        const compacting = compact(rig, dice.pick([Infinity, Infinity, 2000]));
        if (dice.chance(0.5)) {
          world.spawn(compacting);
          await world.sleep(dice.scale(0.1, 200));
          rig.crash();
          await rig.open();
        } else {
          await compacting;
          await world.sleep(2000);
        }
        await expectSound(rig, history, endOffset);
      }
    });
    for (const state of world.reached) reached.add(state);
  }
  const wanted = [
    'segments were merged',
    'a pass ran out of space',
    'a write was cut off',
    'a change of a name was lost',
  ];
  expect([...reached]).toEqual(expect.arrayContaining(wanted));
});
