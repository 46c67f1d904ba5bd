import { demandConvergence, demandStability } from './checks/convergence.js';
import { demandWholeTiers } from './checks/tiers.js';
import { Cluster } from './cluster.js';
import { type Violation, World } from './fakes/world.js';
import { storm } from './faults/storm.js';
import { drawPlan } from './plan.js';
import { Workload } from './workload.js';

export interface SeedResult {
  readonly seed: number;
  readonly violation: Violation | undefined;
  readonly reached: ReadonlySet<string>;
  readonly eventCount: number;
  readonly simulatedMs: number;
}

/** One whole run: start a cluster, work it under faults, heal it, and demand that it recovers. */
export async function runSeed(seed: number, print?: (line: string) => void): Promise<SeedResult> {
  const world = new World(seed, print);
  await world.run(async () => {
    const plan = drawPlan(world.dice, seed);
    world.trace?.(`seed ${seed}: ${JSON.stringify(plan)}`);
    const cluster = new Cluster(world, plan);
    for (const machine of cluster.machines) machine.start();
    const workload = new Workload(cluster, plan);
    const started = workload.start();
    // Some storms hit a cluster that is still being founded.
    if (world.dice.chance(0.9)) await started;
    await Promise.all([storm(cluster, plan), started]);
    await workload.finish();
    await demandStability(cluster);
    await demandWholeTiers(cluster);
    await demandConvergence(cluster);
  });
  const { violation, reached, eventCount, nowMs: simulatedMs } = world;
  return { seed, violation, reached, eventCount, simulatedMs };
}
