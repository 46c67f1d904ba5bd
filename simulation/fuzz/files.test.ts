import { expect, test, vi } from 'vitest';
import { BLOCK_BYTES } from '../../src/platform/disk.js';
import { DamageError, SegmentDamageError } from '../../src/storage/errors.js';
import { damageFile } from '../faults/harm.js';
import { StorageRig } from '../storage/model.js';
import { expectToHold } from '../testing.js';
import { mutate } from './mutate.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const SEED_COUNT = Number(process.env.SIMULATION_SEEDS ?? 150);

type Verdict = 'unharmed' | 'refused to start' | 'refused a read';

/** Fills a data directory, stops cleanly, damages the files that match, and starts again. */
async function damageAndRead(rig: StorageRig, pattern: RegExp, fileCount: number): Promise<Verdict> {
  const { world, drive } = rig;
  const { dice } = world;
  await rig.open();
  for (let step = 0; step < 60; step++) await rig.change().then(() => world.sleep(dice.scale(0.01, 5)));
  for (const log of rig.storage.logs.values())
    await world.until(() => log.durable.offset === log.state.endOffset, 1000);
  await rig.awaitDurable();
  await rig.storage.close();
  rig.process.isAlive = false;

  const paths = [...drive.names.files.keys()].filter((path) => pattern.test(path));
  for (let count = Math.min(fileCount, paths.length); count > 0; count--) {
    const path = paths.splice(dice.integer(0, paths.length - 1), 1)[0]!;
    const inode = drive.names.files.get(path)!;
    const position = dice.integer(0, Math.floor((inode.sizeBytes - 1) / BLOCK_BYTES)) * BLOCK_BYTES;
    if (dice.chance(0.5) || inode.sizeBytes === 0) damageFile(drive, path);
    else inode.write([mutate(inode.content().subarray(position, position + 300), dice)], position, true);
  }

  try {
    await rig.open();
  } catch (error) {
    if (error instanceof DamageError) return 'refused to start';
    throw error;
  }
  let verdict: Verdict = 'unharmed';
  for (const logId of rig.versions.keys()) {
    const model = rig.modelOf(logId);
    expect(rig.matches(logId, model), `log ${logId} has changed in silence`).toBe(true);
    for (let offset = model?.startOffset ?? 0; offset < (model?.end.offset ?? 0);) {
      try {
        offset = await rig.expectBatches(logId, offset, Infinity);
      } catch (error) {
        if (!(error instanceof SegmentDamageError)) throw error;
        expect(error.toOffset).toBeGreaterThanOrEqual(offset);
        offset = error.toOffset + 1;
        verdict = 'refused a read';
      }
    }
  }
  return verdict;
}

test.each<[string, RegExp, number, Verdict[]]>([
  ['a damaged journal is harmless or refused', /\.journal$/, 1, ['refused to start', 'unharmed']],
  ['damaged segments are read right or not at all', /\.segment$/, 3, ['refused a read', 'unharmed']],
  ['damaged packs are read right or not at all', /\.pack$/, 3, ['refused a read', 'unharmed']],
  ['damaged indexes are harmless', /\.index$/, 5, ['unharmed']],
  ['one damaged copy of the checkpoint is harmless', /^checkpoint/, 1, ['unharmed']],
  ['two damaged copies of the checkpoint are refused', /^checkpoint/, 2, ['refused to start', 'unharmed']],
])('%s', async (_name, pattern, fileCount, expected) => {
  const verdicts = new Set<Verdict>();
  for (let seed = 0; seed < SEED_COUNT; seed++) {
    await expectToHold(seed, async (world) => {
      verdicts.add(await damageAndRead(new StorageRig(world), pattern, fileCount));
    });
  }
  expect(verdicts).toContain(expected[0]);
  expect(expected).toEqual(expect.arrayContaining([...verdicts]));
});
