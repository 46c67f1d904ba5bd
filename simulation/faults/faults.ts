// Every kind of fault. Each one ends by itself, so that a run is healed once they have all resolved.
import { openEpoch } from '../../src/control/election.js';
import { keys } from '../../src/control/records.js';
import type { PartitionInfo } from '../../src/control/view.js';
import { retarget } from '../../src/control/voter-changes.js';
import type { Assignment } from '../../src/replication/assignment.js';
import { CLIENT_HOST, type Cluster } from '../cluster.js';
import type { Dice } from '../fakes/dice.js';
import type { Machine } from '../machine.js';
import type { Harm } from './harm.js';

export interface Strike {
  readonly cluster: Cluster;
  readonly dice: Dice;
  readonly harm: Harm;
  /** Often a leader. */
  readonly victim: Machine;
  /** Resolves when the fault should end. */
  readonly lasting: () => Promise<void>;
}

export type Fault = (strike: Strike) => Promise<void>;

export const MACHINE_FAULTS = {
  kill: ({ victim, lasting }) => takeDown([victim], (machine) => machine.kill(), lasting),
  'power loss': ({ victim, lasting }) => takeDown([victim], (machine) => machine.losePower(), lasting),
  'power loss everywhere': ({ cluster, lasting }) =>
    takeDown(cluster.machines, (machine) => machine.losePower(), lasting),
  async 'kill, then power loss'({ cluster, dice, victim, lasting }) {
    victim.kill();
    victim.start();
    await cluster.world.sleep(dice.scale(1, 100));
    await takeDown([victim], (machine) => machine.losePower(), lasting);
  },
  async 'clean stop'({ victim, lasting }) {
    await victim.stop();
    await lasting();
    victim.start();
  },
  freeze: ({ victim, lasting }) => lasting().then(victim.freeze()),
  async 'clock jump'({ victim, dice }) {
    if (victim.process !== undefined) victim.process.wallSkewMs = dice.integer(-600_000, 600_000);
  },
  async 'slow disk'({ victim: { drive }, dice, lasting }) {
    drive.slowness = dice.scale(5, 100);
    await lasting();
    drive.slowness = 1;
  },
  async 'failed sync'({ victim: { drive }, lasting }) {
    drive.failsNextWrite = true;
    await lasting();
    drive.failsNextWrite = false;
  },
  'full disk': ({ victim, dice, lasting }) =>
    Promise.all([lasting(), lasting()]).then(victim.drive.fill(dice.pick([0, dice.scale(4096, 2_000_000)]))),
  async 'connection reset'({ cluster, dice }) {
    for (const link of dice.some([...cluster.network.links], dice.pick([0.1, 0.5]))) link.vanish();
  },
  async 'late delivery'({ cluster, dice, lasting }) {
    const links = dice.some([...cluster.network.links], 0.2);
    const untilMs = cluster.world.nowMs + dice.scale(20, 1000);
    for (const link of links) link.heldUntilMs = untilMs;
    await lasting();
  },
  'lost replies': ({ cluster, victim, lasting }) => cut(cluster, [[victim.host, CLIENT_HOST]], lasting),
} satisfies Record<string, Fault>;

export const CLUSTER_FAULTS = {
  'power loss in several': ({ cluster, dice, lasting }) =>
    takeDown(dice.some(cluster.machines, 0.6), (machine) => machine.losePower(), lasting),
  'zone loss': ({ cluster, victim, lasting }) =>
    takeDown(
      cluster.machines.filter(({ zone }) => zone === victim.zone),
      (machine) => machine.losePower(),
      lasting,
    ),
  async isolation(strike) {
    const { cluster, dice, victim, lasting } = strike;
    const routes = cluster.machines.flatMap(({ host }) => [[victim.host, host] as const, [host, victim.host] as const]);
    const ended = lasting();
    await Promise.all([cut(cluster, routes, () => ended), dice.chance(0.5) && loseStore(cluster, [victim], ended)]);
  },
  /** Each leader in turn reaches only some of its followers and then dies, which leaves logs that disagree. */
  async 'leader after leader'({ cluster, dice }) {
    const { world, machines, network } = cluster;
    const restarts: Promise<void>[] = [];
    for (let count = dice.integer(2, 4); count > 0; count--) {
      const leader = cluster.leaderOfSomePartition();
      if (leader !== undefined) {
        const mends = dice.some(machines, 0.7).map(({ host }) => network.cut(leader.host, host));
        await world.next(dice.pick(['a leader appended', 'records were committed']), 60);
        await world.sleep(dice.scale(0.1, 30));
        const pause = (): Promise<void> => world.sleep(dice.scale(1, 150));
        restarts.push(takeDown([leader], () => (dice.chance(0.5) ? leader.kill() : leader.losePower()), pause));
        for (const mend of mends) mend();
      }
      await world.next('a new leader was elected', 200);
      await world.sleep(dice.scale(0.1, 30));
    }
    await Promise.all(restarts);
  },
  /** What a second controller, or a mistaken failure detector, would do. */
  async 'needless elections'({ cluster, dice }) {
    for (let count = dice.integer(1, 4); count > 0; count--) {
      const info = dice.pick(cluster.allPartitions());
      if (info !== undefined && info.assignment.voters.length > 0) assign(cluster, info, openEpoch(info.assignment));
      await cluster.world.sleep(dice.scale(1, 100));
    }
  },
  'one-way cuts'({ cluster, dice, lasting }) {
    const { machines } = cluster;
    const routes = machines.flatMap((from) => machines.map((to) => [from.host, to.host] as const));
    return cut(cluster, dice.some(routes, 0.3), lasting);
  },
  'store outage': ({ cluster, dice, victim, lasting }) =>
    loseStore(cluster, dice.chance(0.5) ? [victim] : cluster.machines, lasting()),
  async 'lagging watch'({ victim: { storeRoute }, dice, lasting }) {
    storeRoute.watchLagMs = dice.scale(20, 1000);
    await Promise.all([lasting(), lasting()]);
    storeRoute.watchLagMs = 0;
  },
  async 'store timeouts'({ cluster, lasting }) {
    for (const { storeRoute } of cluster.machines) storeRoute.timeoutChance = 0.5;
    await Promise.all([lasting(), lasting()]);
    for (const { storeRoute } of cluster.machines) storeRoute.timeoutChance = 0;
  },
  async move({ cluster, dice }) {
    const info = dice.pick(cluster.allPartitions());
    if (info === undefined || info.revision === 0) return;
    const { machines } = cluster;
    const zones = info.assignment.nodeIds.map((nodeId) => machines[nodeId]!.zone);
    zones.push(...zones.splice(0, dice.integer(0, 2)));
    const nodeIds = zones.map((zone) => dice.pick(machines.filter((machine) => machine.zone === zone)).nodeId);
    move(cluster, info, nodeIds);
  },
  async wipe({ harm, victim, lasting }) {
    const machine = harm.victim(victim);
    if (machine !== undefined) await takeDown([machine], () => harm.wipe(machine), lasting);
  },
  /** Of the two copies that hold the latest records, one is wiped and the other is down. */
  async 'wipe beside a laggard'({ cluster, dice, harm, victim, lasting }) {
    const { world, machines, network } = cluster;
    const laggard = dice.pick(machines);
    const mends = machines.map(({ host }) => network.cut(host, laggard.host));
    await world.next('a batch was acknowledged', 100);
    await world.sleep(dice.scale(1, 50));
    const wiped = harm.victim(dice.pick(machines.filter((machine) => machine !== laggard)));
    const endings = [takeDown([victim], () => victim.losePower(), lasting)];
    if (wiped !== undefined)
      endings.push(
        takeDown(
          [wiped],
          () => harm.wipe(wiped),
          () => world.sleep(1),
        ),
      );
    for (const mend of mends) mend();
    await Promise.all(endings);
  },
  async 'segment damage'({ harm, victim }) {
    const machine = harm.victim(victim);
    if (machine !== undefined) harm.damageSegment(machine);
  },
  async 'damage before a start'({ harm, dice, victim, lasting }) {
    const machine = harm.victim(victim);
    if (machine === undefined) return;
    machine.losePower();
    if (dice.chance(0.7)) harm.damageJournal(machine);
    else harm.damageSealedFile(machine);
    await lasting();
    machine.start();
  },
} satisfies Record<string, Fault>;

export const OBJECT_FAULTS = {
  async 'object store outage'({ cluster: { objects }, lasting }) {
    objects.outages++;
    await lasting();
    objects.outages--;
  },
  async 'slow object store'({ cluster: { objects }, dice, lasting }) {
    objects.slowness = dice.scale(5, 100);
    await lasting();
    objects.slowness = 1;
  },
  async 'flaky object store'({ cluster: { objects }, dice, lasting }) {
    objects.failureChance = dice.pick([0, 0.1, 0.3]);
    objects.corruptionChance = dice.pick([0.1, 0.4]);
    await Promise.all([lasting(), lasting()]);
    objects.failureChance = objects.corruptionChance = 0;
  },
} satisfies Record<string, Fault>;

/** Writes the wanted placement into the store, as an operator's reassignment does. */
export function move(cluster: Cluster, info: PartitionInfo, nodeIds: number[]): void {
  assign(cluster, info, { ...retarget(info.assignment, nodeIds), pinned: true });
}

function assign({ store }: Cluster, { topic, index }: PartitionInfo, assignment: Assignment): void {
  store!.commit({
    expect: [],
    apply: [{ put: keys.partition(topic.topicId, index), value: JSON.stringify(assignment) }],
  });
}

async function takeDown(
  machines: readonly Machine[],
  end: (machine: Machine) => void,
  lasting: () => Promise<void>,
): Promise<void> {
  for (const machine of machines) end(machine);
  await Promise.all(machines.map((machine) => lasting().then(() => machine.start())));
}

async function cut(
  { network, world }: Cluster,
  routes: readonly (readonly [from: string, to: string])[],
  lasting: () => Promise<void>,
): Promise<void> {
  world.trace?.(`cut: ${routes.map((route) => route.join('>')).join(' ')}`);
  const mends = routes.map(([from, to]) => network.cut(from, to));
  await lasting();
  for (const mend of mends) mend();
}

export async function loseStore({ store }: Cluster, machines: readonly Machine[], ended: Promise<void>): Promise<void> {
  for (const { storeRoute } of machines) storeRoute.outages++;
  await ended;
  for (const { storeRoute } of machines) storeRoute.outages--;
  for (const client of store!.clients) client.notify();
}
