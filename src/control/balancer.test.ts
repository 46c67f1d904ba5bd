import { describe, expect, it } from 'vitest';
import { defaultSettings, type Settings } from '../config/settings.js';
import { Chore } from '../platform/chore.js';
import { silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { AssignmentWriter } from './assignment-writer.js';
import { BALANCE_EVERY_MS, Balancer, SETTLE_MS } from './balancer.js';
import { draining, forgetting } from './node-changes.js';
import { TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import { MetadataRig } from './testing/metadata-rig.js';
import { TopicCatalog } from './topics.js';
import { isMoving } from './voter-changes.js';

const REBUILD_DELAY_MS = 10_000;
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
  const settings = defaultSettings({ 'replica.rebuild.delay.ms': REBUILD_DELAY_MS, ...overrides });
  const stores = [0, 1, 2, 3].map((nodeId) => {
    const node = rig.connect();
    const writer = new AssignmentWriter(node.store, node.view, rig.clock, fail);
    const balancer = new Balancer({ ...node, nodeId, writer, settings, metrics: new Metrics(), logger: silentLogger });
    new Chore(rig.clock, BALANCE_EVERY_MS, () => balancer.tick(), fail);
    return node.store;
  });
  await rig.clock.advance(SETTLE_MS + SLACK_MS);
  const moving = () => partitions.filter(({ assignment }) => isMoving(assignment));
  const writeCounts = () => stores.map((store) => store.transactionCount);
  return { rig, ...observer, catalog, spec, stores, moving, writeCounts };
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
