import { expect, test, vi } from 'vitest';
import { comparePositions } from '../../src/storage/epochs.js';
import { expectToHold } from '../testing.js';
import { cutTo, StorageRig } from './model.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const SEED_COUNT = Number(process.env.SIMULATION_SEEDS ?? 300);
const STEP_COUNT = 120;

/** Each log must come back as a prefix of a state that it has been in, with all that it had called durable. */
async function crashAndRecover(rig: StorageRig): Promise<void> {
  const { world } = rig;
  const closesFirst = world.dice.chance(0.15);
  if (closesFirst) await rig.storage.close();
  const before = new Map(rig.storage.logs);
  rig.crash();
  while (world.dice.chance(0.3)) {
    world.spawn(rig.open());
    await world.sleep(world.dice.scale(0.1, 40));
    rig.crash();
  }
  await rig.open();

  for (const [logId, versions] of rig.versions.entries()) {
    const state = rig.storage.logs.get(logId)?.state;
    const old = before.get(logId);
    const candidates = versions.map((model) =>
      model && state && comparePositions(state.end, model.end) < 0 ? cutTo(model, state.end) : model,
    );
    const fitting = candidates.filter((model) => rig.matches(logId, model));
    expect(fitting.length, `log ${logId} came back as ${JSON.stringify(state)}`).toBeGreaterThan(0);
    if (old !== undefined && old.durablePromisedEpoch >= 0) {
      expect(state?.identity).toEqual(old.state.identity);
      expect(state!.promisedEpoch).toBeGreaterThanOrEqual(old.durablePromisedEpoch);
      expect(comparePositions(state!.end, old.durable), `log ${logId} lost durable entries`).toBeGreaterThanOrEqual(0);
    }
    if (old !== undefined && state?.endOffset !== old.state.endOffset) world.reach('lost what was not durable');
    versions.splice(0, Infinity, await firstWithSameBytes(rig, logId, fitting));
  }
}

/** States that differ only in their batches are told apart by reading. */
async function firstWithSameBytes(rig: StorageRig, logId: number, fitting: StorageRig['versions'][number]) {
  let failure: unknown;
  for (const model of fitting) {
    rig.versions[logId]!.push(model);
    try {
      for (let offset = model?.startOffset ?? 0; offset < (model?.end.offset ?? 0);)
        offset = await rig.expectBatches(logId, offset, Infinity);
      return model;
    } catch (error) {
      failure = error;
    }
  }
  throw failure;
}

/** However the logs came to be, two rounds leave no pack, and no file that is not listed. */
async function expectPacksToGo(rig: StorageRig): Promise<void> {
  const { world, storage, drive } = rig;
  const countFiles = (end: string): number => [...drive.names.files.keys()].filter((path) => path.endsWith(end)).length;
  if (countFiles('.pack') > 0) world.reach('packs outlasted a crash');
  rig.space.roomToCompactBytes = Infinity;
  for (const log of storage.logs.values()) await storage.flush(log);
  for (let step = 0; step < 20; step++) {
    await world.sleep(rig.limits.moveRoundMs / 8 + 100);
    storage.reviewPacks();
  }
  expect(countFiles('.pack')).toBe(0);
  expect(countFiles('.segment')).toBe([...storage.logs.values()].flatMap(({ state }) => state.segments).length);
}

test('storage agrees with plain arrays through any changes, restarts and crashes', async () => {
  const reached = new Set<string>();
  for (let seed = 0; seed < SEED_COUNT; seed++) {
    const world = await expectToHold(seed, async (world) => {
      const { dice } = world;
      const rig = new StorageRig(world);
      const pauseChance = dice.pick([0.1, 0.5, 0.9]);
      await rig.open();
      for (let step = 0; step < STEP_COUNT; step++) {
        await rig.change();
        for (const logId of rig.versions.keys()) expect(rig.matches(logId, rig.modelOf(logId))).toBe(true);
        for (const { state } of rig.storage.logs.values())
          expect(state.segments[0]?.endOffset ?? Infinity, 'a file is kept in vain').toBeGreaterThan(state.startOffset);
        if (dice.chance(pauseChance)) await world.sleep(dice.scale(0.01, 20));
        if (dice.chance(0.05)) await rig.awaitDurable();
        if (dice.chance(0.05)) rig.space.roomToCompactBytes = dice.pick([-1, 0, Infinity]);
        rig.storage.reviewPacks();
        const logId = dice.integer(0, rig.versions.length - 1);
        if (dice.chance(0.1)) await rig.read(logId);
        if (dice.chance(0.2)) rig.meanwhile(rig.read(logId));
        if (dice.chance(0.1)) rig.meanwhile(rig.repair(logId));
        if (dice.chance(0.05)) await crashAndRecover(rig);
      }
      await crashAndRecover(rig);
      await expectPacksToGo(rig);
      await crashAndRecover(rig);
      expect(rig.alarms).toEqual([]);
    });
    for (const state of world.reached) reached.add(state);
  }
  expect([...reached]).toEqual(
    expect.arrayContaining([
      'truncated',
      'lost what was not durable',
      'a write was cut off',
      'a change of a name was lost',
      'a file was renamed',
      'a segment was read',
      'a pack was read',
      'packs outlasted a crash',
      'a piece was repaired',
    ]),
  );
});
