import { expect } from 'vitest';
import { World } from './fakes/world.js';

/** Runs a script in a world of its own, and fails the test if it throws or if any check is violated meanwhile. */
export async function expectToHold(seed: number, script: (world: World) => Promise<void>): Promise<World> {
  const world = new World(seed, process.env.SIMULATION_TRACE === undefined ? undefined : console.log);
  await world.run(() => script(world));
  expect(world.violation, `seed ${seed}`).toBeUndefined();
  return world;
}
