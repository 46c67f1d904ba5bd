import fc from 'fast-check';
import { expect, test } from 'vitest';
import { GAP_SHARE_MAX, LEADER_GAP_MAX, REPLICA_GAP_MAX } from './balance-measures.js';
import { planMoves } from './balance-plan.js';
import { Model, RULES } from './testing/balance-model.js';

const RUNS = { seed: 5, numRuns: 150 };
const TENANTS = ['t', 'u', 'v', 'w'];

function expectEven(counts: readonly number[], gapMax: number): void {
  const most = Math.max(...counts);
  expect(most - Math.min(...counts), counts.join()).toBeLessThanOrEqual(Math.max(gapMax, most * GAP_SHARE_MAX));
}

const times = (length: number, nodeIds: number[]): number[][] => Array.from({ length }, () => nodeIds);

/** Topics whose partitions all lie on the same nodes: `picks` chooses one in each zone, and `first` the leader. */
const anyBunches = fc.array(
  fc.record({
    tenant: fc.constantFrom(...TENANTS),
    length: fc.integer({ min: 1, max: 12 }),
    picks: fc.tuple(fc.nat(), fc.nat(), fc.nat()),
    first: fc.nat(2),
  }),
  { minLength: 1, maxLength: 12, size: 'max' },
);

test('from any start, each tenant ends up spread within each zone, and so do the totals', () => {
  const shape = fc.record({ nodesPerZone: fc.integer({ min: 1, max: 3 }), movesMax: fc.integer({ min: 2, max: 16 }) });
  const property = fc.property(shape, anyBunches, ({ nodesPerZone, movesMax }, bunches) => {
    const model = new Model('abc'.repeat(nodesPerZone));
    for (const { tenant, length, picks, first } of bunches) {
      const nodeIds = picks.map((pick, at) => ((first + at) % 3) + 3 * (pick % nodesPerZone));
      model.put(tenant, times(length, nodeIds));
    }
    model.rest({ ...RULES, movesMax });
    for (const partitions of [model.partitions, ...TENANTS.map((tenant) => model.of(tenant))]) {
      for (const zone of [0, 1, 2]) {
        const counts = model.replicas(partitions).filter((_, nodeId) => nodeId % 3 === zone);
        expectEven(counts, REPLICA_GAP_MAX);
      }
      // With more nodes, a partition may have no replica on the one that leads too few.
      if (nodesPerZone === 1) expectEven(model.leaders(partitions), LEADER_GAP_MAX);
    }
    expect(model.partitions.every(({ assignment }) => model.isSpread(assignment.nodeIds))).toBe(true);
  });
  fc.assert(property, RUNS);
});

test('two tenants that each fill one node trade places, with no copy to spare', () => {
  const model = new Model('abca').put('t', times(12, [1, 2, 0])).put('u', times(12, [2, 1, 3]));
  expect(model.rest({ ...RULES, balancesLeaders: false })).toBe(10);
  expect([model.replicas(model.of('t')), model.replicas()]).toEqual([
    [7, 12, 12, 5],
    [12, 24, 24, 12],
  ]);
});

test('a new node gets its share of every tenant without any trade', () => {
  const model = new Model('abc');
  for (const tenant of TENANTS) for (let topic = 0; topic < 10; topic++) model.create(1, { tenant });
  expect(model.join('a').rest({ ...RULES, balancesLeaders: false })).toBe(19);
  expect(TENANTS.map((tenant) => model.replicas(model.of(tenant))[3])).toEqual([5, 5, 5, 4]);
});

test('pinned partitions are not traded, and nothing is with balancing off', () => {
  const bunched = (pinned: boolean) => new Model('ab').put('t', times(8, [0, 1])).put('u', times(8, [1, 0]), pinned);
  expect(bunched(false).plan()).toHaveLength(6);
  expect(bunched(true).plan()).toEqual([]);
  expect(bunched(false).plan({ ...RULES, balancesLeaders: false })).toEqual([]);
});

test('a search for trades that finds none reads each of 1,000 tenants a fixed number of times', () => {
  const model = new Model('ab');
  for (let at = 0; at < 1000; at++) model.put(`t${at}`, times(10, at % 2 === 0 ? [0, 1] : [1, 0]), at % 2 === 1);
  let readCount = 0;
  const counted = model.partitions.map(({ logId, topic, assignment }) => ({
    logId,
    assignment,
    get topic() {
      readCount++;
      return topic;
    },
  }));
  expect(planMoves(model.nodes, counted, { ...RULES, poolOf: () => undefined })).toEqual([]);
  expect(readCount).toBeLessThanOrEqual(6 * counted.length);
});
