import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, Resource } from '../driver/admin.js';
import type { System } from '../systems.js';
import { type Connect, findCoordinators, withConnections } from '../timings/connections.js';
import { expectEqual } from '../timings/replies.js';
import type { Figure } from '../timings/timing.js';
import { ConsumerGroup } from './consumer-group.js';
import type { Feature } from './feature.js';

const TOPIC = 'features-rebalances';
/** At both sizes, a new member takes partitions from several others. */
const PARTITION_COUNT = 420;
/** Kafka's default, and the least that it lets a group ask for. */
const EQUAL_INTERVAL_MS = 5000;
const CASES = [false, true].flatMap((isEqual) => [20, 200].map((size) => ({ size, isEqual })));
/** Longer than Kafka's least time between two assignments, and than a rebalance at an interval of 1 s. */
const GAP_MS = 1500;

let groupsMade = 0;

export const consumerRebalances: Feature = async (system) => {
  const admin = new Admin(system.addresses);
  await admin.createTopic(TOPIC, PARTITION_COUNT, system.topicSettings);
  return {
    measure: () =>
      withConnections(async (connect) => {
        const groups = await Promise.all(CASES.map((shape) => formGroup(system, connect, shape)));
        // Nearly all of a rebalance is waiting, so the longer ones may overlap.
        const figures = await Promise.all(groups.map(({ time }, at) => sleep((at + 1) * GAP_MS).then(time)));
        for (const { group } of groups) await group.disband();
        return figures;
      }),
    finish: () => admin.deleteTopics([TOPIC]),
  };
};

async function formGroup({ addresses }: System, connect: Connect, { size, isEqual }: (typeof CASES)[number]) {
  const groupId = `features-${groupsMade++}`;
  const coordinator = (await findCoordinators(addresses[0]!, [groupId])).get(groupId)!;
  if (isEqual) {
    const settings = { 'consumer.heartbeat.interval.ms': String(EQUAL_INTERVAL_MS) };
    await new Admin(addresses).changeSettings(Resource.Group, [{ name: groupId }], {}, settings);
  }
  const newcomer = await connect(coordinator);
  const clients = [];
  while (clients.length < size) clients.push(await connect(coordinator));
  const group = new ConsumerGroup(groupId, TOPIC, PARTITION_COUNT);
  await group.form(clients);
  const time = async (): Promise<Figure> => {
    const intervalMs = await group.intervalMs();
    if (isEqual) expectEqual('the heartbeat interval', intervalMs, EQUAL_INTERVAL_MS);
    const startMs = performance.now();
    await group.add(newcomer, intervalMs);
    const heartbeats = isEqual ? `heartbeats of ${EQUAL_INTERVAL_MS / 1000} s` : 'default heartbeats';
    return {
      name: `KIP-848 rebalance, ${size} members, ${heartbeats}`,
      unit: 'ms',
      value: performance.now() - startMs,
    };
  };
  return { group, time };
}
