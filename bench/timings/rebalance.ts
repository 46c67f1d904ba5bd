import type { System } from '../systems.js';
import { findCoordinators, withConnections } from './connections.js';
import { Group } from './group.js';
import { type Effort, type Figure, medianMs } from './timing.js';

const GROUP_ID = 'timings-rebalance';
const SMALL_SIZE = 20;
const LARGE_SIZE = 200;

export function timeRebalances(system: System, effort: Effort): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const coordinator = (await findCoordinators(system.addresses[0]!, [GROUP_ID])).get(GROUP_ID)!;
    const group = new Group(GROUP_ID);
    // Growing by one member at a time sits out the initial delay, and is most of the warm-up.
    while (group.size < LARGE_SIZE) await group.add(await connect(coordinator));
    const newcomer = await connect(coordinator);
    const timeAt = async (size: number): Promise<Figure> => {
      if (group.size > size) await group.shrinkTo(size);
      const value = await medianMs(system, effort, async () => {
        const startMs = performance.now();
        await group.add(newcomer);
        const elapsedMs = performance.now() - startMs;
        await group.shrinkTo(size);
        return elapsedMs;
      });
      return { name: `rebalance, ${size} members`, unit: 'ms', value };
    };
    const large = await timeAt(LARGE_SIZE);
    const small = await timeAt(SMALL_SIZE);
    await group.shrinkTo(0);
    return [small, large];
  });
}
