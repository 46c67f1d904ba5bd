import { describe, expect, it } from 'vitest';
import { defaultSettings, type Settings } from '../config/settings.js';
import { Chore } from '../platform/chore.js';
import { TrafficMeter } from '../partition/traffic-meter.js';
import { silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { AssignmentWriter } from './assignment-writer.js';
import { BALANCE_EVERY_MS, Balancer, SETTLE_MS } from './balancer.js';
import { draining, forgetting } from './node-changes.js';
import { TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import { MetadataRig } from './testing/metadata-rig.js';
import { TopicCatalog } from './topics.js';
import { TrafficWatch } from './traffic-watch.js';
import type { PartitionInfo } from './view.js';
import { isMoving } from './voter-changes.js';

const REBUILD_DELAY_MS = 10_000;
const TRAFFIC_DELAY_MS = 20_000;
const SLACK_MS = 2 * BALANCE_EVERY_MS;

function fail(error: unknown): never {
  throw error;
}

/** Four nodes that each run a balancer. Node 3 shares zone a with node 0, and at first holds nothing. */
async function start(overrides: Partial<Settings> = {}) {
  const rig = new MetadataRig(['a', 'b', 'c', 'a']);
  const observer = rig.connect();
  const catalog = new TopicCatalog(observer);
  const spec = { tenant: 't', name: 'a', config: {}, partitionCount: 12, replicaCount: 3 };
  rig.fullNodeIds.add(3);
  await rig.finish(catalog.create([spec], 1000));
  const { partitions } = observer.view.topic('t', 'a')!;
  for (const partition of partitions) await rig.elect(partition);
  const settings = defaultSettings({
    'replica.rebuild.delay.ms': REBUILD_DELAY_MS,
    'traffic.rebalance.delay.ms': TRAFFIC_DELAY_MS,
    ...overrides,
  });
  const bytesPerSecond = new Map<PartitionInfo, number>();
  const copies = [0, 1, 2, 3].map(
    () => new Map(partitions.map((info) => [info.logId, { info, committedBytes: 0, leader: undefined }])),
  );
  rig.clock.every(1000, () => {
    for (const [{ assignment, logId }, bytes] of bytesPerSecond)
      copies[assignment.nodeIds[0]!]!.get(logId)!.committedBytes += bytes;
  });
  const meters = copies.map((held) => new TrafficMeter(held, rig.clock));
  const askTraffic = (nodeId: number) =>
    Promise.resolve(rig.unheardNodeIds.has(nodeId) ? undefined : meters[nodeId]!.report());
  const stores = [0, 1, 2, 3].map((nodeId) => {
    const node = rig.connect();
    const writer = new AssignmentWriter(node.store, node.view, rig.clock, fail);
    const traffic = new TrafficWatch({ ...node, nodeId, settings, askTraffic });
    const telemetry = { metrics: new Metrics(), logger: silentLogger };
    const balancer = new Balancer({ ...node, ...telemetry, nodeId, writer, traffic, settings });
    new Chore(rig.clock, traffic.periodMs, () => traffic.sample(), fail);
    new Chore(rig.clock, BALANCE_EVERY_MS, () => balancer.tick(), fail);
    return node.store;
  });
  await rig.clock.advance(SETTLE_MS + SLACK_MS);
  const moving = () => partitions.filter(({ assignment }) => isMoving(assignment));
  const writeCounts = () => stores.map((store) => store.transactionCount);
  const hot = partitions.filter(({ assignment }) => assignment.nodeIds[0] === 0).slice(0, 3);
  const heat = (rate: number): void => hot.forEach((partition) => bytesPerSecond.set(partition, rate));
  const hotLeaders = () => new Set(hot.map(({ assignment }) => assignment.nodeIds[0]));
  return { rig, ...observer, catalog, spec, stores, moving, writeCounts, heat, hotLeaders };
}

describe('Balancer', () => {
  it('writes nothing until there is room elsewhere, and then only the controller does, within the limit', async () => {
    const { rig, moving, writeCounts } = await start({ 'replica.moves.max': 2 });
    expect(writeCounts()).toEqual([0, 0, 0, 0]);
    rig.fullNodeIds.clear();
    await rig.clock.advance(5000);
    expect([moving().length, writeCounts()]).toEqual([2, [1, 0, 0, 0]]);
    await rig.elect(moving()[0]!);
    await rig.clock.advance(SLACK_MS);
    expect([moving().length, writeCounts()]).toEqual([2, [2, 0, 0, 0]]);
  });

  it('rebuilds once a node has been dead for the delay without a break', async () => {
    const { rig, moving } = await start();
    rig.deadNodeIds.add(0);
    await rig.clock.advance(REBUILD_DELAY_MS - SLACK_MS);
    rig.deadNodeIds.clear();
    await rig.clock.advance(SLACK_MS);
    rig.deadNodeIds.add(0);
    rig.fullNodeIds.clear();
    await rig.clock.advance(REBUILD_DELAY_MS - SLACK_MS);
    expect(moving()).toEqual([]);
    await rig.clock.advance(2 * SLACK_MS);
    expect(moving()).toHaveLength(12);
  });

  it('with rebalancing off, empties a dead node only if it is drained', async () => {
    const { rig, view, store, moving } = await start({ 'auto.replica.rebalance.enable': false });
    rig.fullNodeIds.clear();
    rig.deadNodeIds.add(0);
    await rig.clock.advance(REBUILD_DELAY_MS + SLACK_MS);
    expect(moving()).toEqual([]);
    await store.transact(draining(view.nodes.get(0)!));
    await rig.clock.advance(SLACK_MS);
    expect(moving()).toHaveLength(12);
  });

  it('gives nothing to a node until it has stayed up for a while', async () => {
    const { rig, moving } = await start();
    rig.deadNodeIds.add(3);
    await rig.clock.advance(SLACK_MS);
    rig.fullNodeIds.clear();
    rig.deadNodeIds.clear();
    await rig.clock.advance(SETTLE_MS - SLACK_MS);
    expect(moving()).toEqual([]);
    await rig.clock.advance(2 * SLACK_MS);
    expect(moving()).toHaveLength(5);
  });

  it('carries on after the store has been away', async () => {
    const { rig, stores, moving } = await start();
    stores[0]!.away = true;
    rig.fullNodeIds.clear();
    await rig.clock.advance(2000);
    expect(moving()).toEqual([]);
    stores[0]!.away = false;
    await rig.clock.advance(SLACK_MS);
    expect(moving()).toHaveLength(5);
  });

  it('parts busy leaders once they have been busy for the whole delay, and then rests', async () => {
    const { rig, writeCounts, heat, hotLeaders } = await start();
    for (const rate of [10_000_000, 0, 10_000_000]) {
      heat(rate);
      await rig.clock.advance(rate > 0 ? TRAFFIC_DELAY_MS * 0.7 : TRAFFIC_DELAY_MS * 0.3);
    }
    expect(writeCounts()).toEqual([0, 0, 0, 0]);
    await rig.clock.advance(TRAFFIC_DELAY_MS * 0.5);
    expect(hotLeaders()).toEqual(new Set([0, 1, 2]));
    await rig.clock.advance(TRAFFIC_DELAY_MS * 3);
    expect(writeCounts()).toEqual([1, 0, 0, 0]);
  });

  it('moves nothing for its traffic while a node does not say what it has', async () => {
    const { rig, heat, hotLeaders } = await start();
    heat(10_000_000);
    rig.unheardNodeIds.add(1);
    await rig.clock.advance(TRAFFIC_DELAY_MS * 2);
    expect(hotLeaders()).toEqual(new Set([0]));
  });

  it('strikes a forgotten node off every tombstone', async () => {
    const { rig, view, store, catalog, spec } = await start();
    const length = TRANSACTION_OPERATIONS_MAX + 5;
    const specs = Array.from({ length }, (_, at) => ({ ...spec, name: `gone-${at}`, partitionCount: 1 }));
    await rig.finish(catalog.create(specs, 1000));
    const topics = specs.map(({ name }) => view.topic('t', name)!);
    await rig.finish(catalog.delete(topics, 1000));
    await store.transact(forgetting(view.nodes.get(3)!));
    await rig.clock.advance(2 * SLACK_MS);
    expect([...view.tombstones.values()].map(({ value }) => value.nodeIds)).toEqual(specs.map(() => [0, 1, 2]));
  });
});
