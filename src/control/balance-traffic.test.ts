import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { TrafficSample } from './balance-traffic.js';
import { Load } from './placement.js';
import { Model, type Partition, RULES } from './testing/balance-model.js';

const MB = 1_000_000;
type Rates = ReadonlyMap<Partition, number>;

function sampleOf(rates: Rates): TrafficSample {
  const load = new Load();
  for (const [{ assignment }, rate] of rates) load.add(assignment.nodeIds, rate);
  return { load, busiest: new Map([...rates].map(([{ logId }, rate]) => [logId, rate])), others: new Map() };
}

function rulesFor(history: readonly Rates[], rules = RULES) {
  return { ...rules, traffic: { samples: history.map(sampleOf), copyBytesPerSecond: 64 * MB } };
}

/** Takes turns as the balancer does, and gives the number of moves. */
function cool(model: Model, rates: Rates, rules = RULES): number {
  let moveCount = 0;
  for (let turn = 0; turn < 100; turn++) {
    const started = model.start(rulesFor([rates], rules)).length;
    if (started === 0) return moveCount;
    model.finish();
    moveCount += started + model.rest(rules);
  }
  throw new Error('the moves never end');
}

const at = (partitions: readonly Partition[], rate: number): Rates => new Map(partitions.map((each) => [each, rate]));
const ledBy = (model: Model, nodeId: number) =>
  model.partitions.filter(({ assignment }) => assignment.nodeIds[0] === nodeId);
const squares = (counts: readonly number[]): number => counts.reduce((sum, count) => sum + count ** 2, 0);

test('any steady traffic comes to rest, and each plan evens it out and leaves the counts as even as they were', () => {
  const tenants = ['t', 'u', 'v'];
  const topic = fc.tuple(fc.integer({ min: 1, max: 12 }), fc.constantFrom(...tenants), fc.nat(5));
  const story = fc.record({
    zones: fc.constantFrom('abc', 'abca', 'abcd', 'abcabc'),
    topics: fc.array(topic, { minLength: 2, maxLength: 6 }),
    heat: fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 30 })), { minLength: 2, maxLength: 12, size: 'max' }),
  });
  const kinds = new Set<string>();
  const property = fc.property(story, ({ zones, topics, heat }) => {
    const model = new Model(zones);
    for (const [count, tenant, die] of topics) model.create(count, { tenant, pinned: die === 5 });
    model.rest();
    const { partitions, nodes } = model;
    const rates = new Map(heat.map(([pick, rate]) => [partitions[pick % partitions.length]!, rate * MB]));
    const unevenness = (kind: 'replicas' | 'leaders') => {
      const { load } = sampleOf(rates);
      return {
        total: squares(model[kind]()),
        tenants: squares(tenants.flatMap((tenant) => model[kind](model.of(tenant)))),
        traffic: squares(nodes.map(({ nodeId }) => load[`${kind}On`](nodeId))),
      };
    };
    const before = { replicas: unevenness('replicas'), leaders: unevenness('leaders') };
    const plan = model.start(rulesFor([rates]));
    if (plan.length === 0) return;
    const kind = model.finish() > 0 ? 'replicas' : 'leaders';
    kinds.add(kind);
    const after = unevenness(kind);
    expect(after.traffic).toBeLessThan(before[kind].traffic);
    expect(after.total).toBeLessThanOrEqual(before[kind].total);
    expect(after.tenants).toBeLessThanOrEqual(before[kind].tenants);
    expect(plan.length).toBeLessThanOrEqual(RULES.movesMax);
    expect(plan.every(({ partition, nodeIds }) => !partition.assignment.pinned && model.isSpread(nodeIds))).toBe(true);
    expect(cool(model, rates)).toBeLessThanOrEqual(4 * rates.size);
  });
  fc.assert(property, { seed: 17, numRuns: 300 });
  expect(kinds).toEqual(new Set(['replicas', 'leaders']));
});

test('three busy leaders on one node end up on three, in exchange for two idle ones', () => {
  const model = new Model('abc').create(12);
  const hot = ledBy(model, 0).slice(0, 3);
  expect(cool(model, at(hot, 10 * MB))).toBe(4);
  expect([model.leaders(hot), model.leaders()]).toEqual([
    [1, 1, 1],
    [4, 4, 4],
  ]);
});

test('busy followers on one node are parted, unless a copy could not catch up or replicas may not move', () => {
  const model = new Model('abca').put('t', [
    [1, 2, 0],
    [2, 1, 0],
    [3, 1, 2],
    [3, 2, 1],
  ]);
  const hot = model.partitions.slice(0, 2);
  const rules = { ...RULES, balancesLeaders: false };
  expect(cool(model, at(hot, 40 * MB), rules)).toBe(0);
  expect(cool(model, at(hot, 10 * MB), { ...rules, balancesReplicas: false })).toBe(0);
  expect(cool(model, at(hot, 10 * MB), rules)).toBe(2);
  expect(model.replicas(hot)).toEqual([1, 2, 2, 1]);
});

test('nothing moves for a lone busy partition, light or wandering traffic, or with leaders left alone', () => {
  const model = new Model('abc').create(12);
  const [first, second] = [ledBy(model, 0), ledBy(model, 1)];
  const plan = (history: Rates[], rules = RULES) => model.plan(rulesFor(history, rules));
  expect(plan([at(first, 10 * MB)])).not.toEqual([]);
  expect(plan([at(first, 10 * MB)], { ...RULES, balancesLeaders: false })).toEqual([]);
  expect(plan([at(first.slice(0, 1), 100 * MB)])).toEqual([]);
  expect(plan([at(first, MB)])).toEqual([]);
  expect(plan([at(second, 10 * MB), at(first, 10 * MB)])).toEqual([]);
  expect(plan([at(first.slice(2), 10 * MB), at(first.slice(0, 2), 10 * MB)])).toEqual([]);
  expect(plan([new Map([...at(model.partitions, 10 * MB), ...at(first, 14 * MB)])])).toEqual([]);
});
