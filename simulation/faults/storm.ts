import type { Cluster } from '../cluster.js';
import type { Plan } from '../plan.js';
import { CLUSTER_FAULTS, type Fault, MACHINE_FAULTS, OBJECT_FAULTS } from './faults.js';
import { Harm } from './harm.js';

/** A fault that strikes at one of these moments finds far more than one at a random time. */
const MOMENTS = [
  'a leader appended',
  'a follower appended',
  'records were committed',
  'a batch was acknowledged',
  'the journal was being written',
  'a segment was being written',
  'a pack was being written',
  'pieces were moved',
  'a file was being replaced',
  'a file was removed',
  'the store changed',
  'a new leader was elected',
  'a new leader was elected',
  'a log was truncated',
];

const TIER_MOMENTS = [
  'an object was being uploaded',
  'an object was stored',
  'an object was deleted',
  'records left the local disks',
];

/** Every seed has one of these, since the other faults seldom show anything without a crash or a change of leader. */
const FAVOURITES = ['kill', 'power loss', 'isolation', 'leader after leader', 'needless elections'];

/** Strikes with the seed's share of the faults, and resolves once all have ended. */
export async function storm(cluster: Cluster, plan: Plan): Promise<void> {
  const { world } = cluster;
  const { dice } = world;
  const known = Object.entries<Fault>({ ...MACHINE_FAULTS, ...(cluster.store && CLUSTER_FAULTS) });
  const favourites = known.filter(([name]) => FAVOURITES.includes(name));
  const faults = [dice.pick(favourites), ...dice.some(known, dice.pick([0.07, 0.15, 0.5]))];
  const isTiered = 'remote.storage.enable' in plan.tierConfig;
  if (isTiered) faults.push(...dice.some(Object.entries<Fault>(OBJECT_FAULTS), 0.5));
  const harm = new Harm(cluster);
  const gapMs = plan.stormMs / plan.faultCount;
  const lengthMsMax = dice.pick([100, 700, 700, 1200]);
  const lasting = (): Promise<void> =>
    world.sleep(dice.chance(0.5) ? dice.scale(1, lengthMsMax) : dice.fraction() * lengthMsMax);
  const running: Promise<void>[] = [];
  for (let count = 0; count < plan.faultCount; count++) {
    await world.sleep(dice.chance(0.3) ? 0 : 2.5 * gapMs * dice.fraction());
    if (dice.chance(0.6)) await world.next(dice.pick(isTiered && dice.chance(0.6) ? TIER_MOMENTS : MOMENTS), gapMs);
    if (dice.chance(0.5)) await world.sleep(dice.scale(0.05, 5));
    const [name, fault] = dice.pick(faults);
    const victim = (dice.chance(0.5) && cluster.leaderOfSomePartition()) || dice.pick(cluster.machines);
    world.trace?.(`FAULT ${name}, at ${victim.host}`);
    running.push(fault({ cluster, dice, harm, victim, lasting }).catch(world.crashed));
  }
  await Promise.all(running);
  world.trace?.('every fault has ended');
}
