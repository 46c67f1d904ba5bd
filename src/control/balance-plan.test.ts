import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { holdersOf } from '../replication/assignment.js';
import { GAP_SHARE_MAX, LEADER_GAP_MAX, REPLICA_GAP_MAX } from './balance-measures.js';
import { planMoves } from './balance-plan.js';
import { learnersOf, Model, RULES, type Rules, type State } from './testing/balance-model.js';
import { isMoving } from './voter-changes.js';

const RUNS = { seed: 11, numRuns: 300 };

const anyZones = (maxLength: number) => fc.string({ unit: fc.constantFrom('a', 'b', 'c', 'd'), maxLength });
const anyState = fc.constantFrom<State>('up', 'up', 'full', 'draining', 'away', 'lost');
const anyTopic = fc.tuple(
  fc.integer({ min: 1, max: 30 }),
  fc.constantFrom(1, 2, 3, 3),
  fc.constantFrom(0, 0, 0, 1),
  fc.constantFrom('t', 'u', 'v'),
);

/** A cluster gets its topics, then more nodes, then a run of faults with only some moves ending in between. */
const anyStory = fc.record({
  first: anyZones(3),
  topics: fc.array(anyTopic, { minLength: 1, maxLength: 6 }),
  later: anyZones(4),
  faults: fc.array(fc.record({ node: fc.nat(), state: anyState, finishing: fc.nat(4) }), { maxLength: 10 }),
  movesMax: fc.integer({ min: 1, max: 8 }),
});

function expectInEveryStory(check: { round?(model: Model, rules: Rules): void; end?(model: Model): void }): void {
  const property = fc.property(anyStory, ({ first, topics, later, faults, movesMax }) => {
    const model = new Model(`abc${first}`);
    const rules = { ...RULES, movesMax };
    for (const [partitionCount, replicaCount, pinned, tenant] of topics)
      model.create(partitionCount, { replicaCount, pinned: pinned > 0, tenant });
    model.join(later);
    for (const { node, state, finishing } of faults) {
      model.set(node % model.nodes.length, state);
      check.round?.(model, rules);
      model.start(rules);
      model.finish(finishing);
    }
    model.rest(rules);
    check.end?.(model);
  });
  fc.assert(property, RUNS);
}

describe('planMoves, in any story', () => {
  it('keeps one replica a zone and their number, and sends them only to nodes that take them', () => {
    expectInEveryStory({
      round(model, rules) {
        const plan = model.plan(rules);
        expect(new Set(plan.map(({ partition }) => partition)).size).toBe(plan.length);
        for (const { partition, nodeIds } of plan) {
          const before = partition.assignment.nodeIds;
          expect(nodeIds).toHaveLength(before.length);
          expect(nodeIds.every((nodeId) => before.includes(nodeId) || model.isOpen(nodeId))).toBe(true);
          expect(model.isSpread(nodeIds)).toBe(true);
        }
      },
      end: (model) => expect(model.partitions.every(({ assignment }) => model.isSpread(assignment.nodeIds))).toBe(true),
    });
  });

  it('touches nothing without a quorum, and what is pinned or moving only to take a leaving node out', () => {
    expectInEveryStory({
      round(model, rules) {
        for (const { partition, nodeIds } of model.plan(rules)) {
          const { assignment } = partition;
          expect(model.hasQuorum(assignment)).toBe(true);
          if (!assignment.pinned && !isMoving(assignment)) continue;
          const replaceable = isMoving(assignment) ? learnersOf(assignment) : assignment.nodeIds;
          const changed = assignment.nodeIds.filter((nodeId, at) => nodeIds[at] !== nodeId);
          expect(changed).not.toEqual([]);
          expect(changed.every((nodeId) => replaceable.includes(nodeId) && model.isLeaving(nodeId))).toBe(true);
        }
      },
    });
  });

  it('starts no more moves than the limit leaves room for', () => {
    expectInEveryStory({
      round(model, rules) {
        const isLost = (nodeId: number): boolean => model.nodes[nodeId]!.lost === true;
        const running = model.moving().filter(({ assignment }) => !holdersOf(assignment).some(isLost));
        const started = model.plan(rules).filter(({ partition }) => !isMoving(partition.assignment));
        const rebuilds = started.filter(({ partition }) => holdersOf(partition.assignment).some(isLost));
        expect(rebuilds.length).toBeLessThanOrEqual(rules.movesMax);
        const room = rules.movesMax - running.length - rebuilds.length;
        expect(started.length - rebuilds.length).toBeLessThanOrEqual(Math.max(0, room));
      },
    });
  });

  it('comes to rest without going round in circles, and leaves nothing on a leaving node that could go', () => {
    expectInEveryStory({
      end(model) {
        // A move that waits for a node that may yet return keeps its place in the queue.
        if (model.moving().length > 0) return;
        for (const { assignment } of model.partitions.filter((partition) => model.hasQuorum(partition.assignment))) {
          for (const [at, from] of assignment.nodeIds.entries()) {
            const targets = model.nodes.filter(
              ({ nodeId }) => model.isOpen(nodeId) && model.isSpread(assignment.nodeIds.with(at, nodeId)),
            );
            if (model.isLeaving(from)) expect(targets).toEqual([]);
          }
        }
      },
    });
  });

  it('evens out the nodes of each zone once all are well again', () => {
    expectInEveryStory({
      end(model) {
        for (const { nodeId } of model.nodes) model.set(nodeId, 'up');
        for (const partition of model.partitions) partition.assignment = { ...partition.assignment, pinned: false };
        model.rest();
        const replicas = model.replicas();
        for (const { zone } of model.nodes) {
          const counts = replicas.filter((_, nodeId) => model.nodes[nodeId]!.zone === zone);
          const most = Math.max(...counts);
          expect(most - Math.min(...counts)).toBeLessThanOrEqual(Math.max(REPLICA_GAP_MAX, most * GAP_SHARE_MAX));
        }
      },
    });
  });
});

describe('planMoves', () => {
  it('leaves alone whatever placement has made of equal zones', () => {
    const sizes = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1, maxLength: 30, size: 'max' });
    const property = fc.property(fc.integer({ min: 1, max: 4 }), sizes, (nodesPerZone, partitionCounts) => {
      const model = new Model('abc'.repeat(nodesPerZone));
      for (const partitionCount of partitionCounts) model.create(partitionCount);
      expect(model.plan()).toEqual([]);
    });
    fc.assert(property, RUNS);
  });

  it('gives a new node its share of every topic and of the leaders, with no copy to spare', () => {
    const model = new Model('abc').create(12).create(12).create(12).join('a');
    const moveCount = model.rest({ ...RULES, balancesLeaders: false });
    expect([moveCount, model.replicas()]).toEqual([17, [19, 36, 36, 17]]);
    const topics = new Set(model.partitions.map(({ topic }) => topic));
    expect([...topics].map(({ partitions }) => model.replicas(partitions)[3])).toEqual([6, 6, 5]);
    model.rest();
    expect(Math.max(...model.leaders()) - Math.min(...model.leaders())).toBeLessThanOrEqual(LEADER_GAP_MAX);
  });

  it('waits for a node that is away, and spreads the leaders of a lost one until it returns', () => {
    const model = new Model('abc').create(30);
    expect(model.set(0, 'away').plan()).toEqual([]);
    model.set(0, 'lost').rest();
    expect([model.replicas(), model.leaders()]).toEqual([
      [30, 30, 30],
      [0, 15, 15],
    ]);
    model.set(0, 'up').rest();
    expect(model.leaders()[0]).toBeGreaterThanOrEqual(9);
  });

  it('rebuilds lost replicas before it moves drained ones', () => {
    const model = new Model('abcabc').create(2).set(0, 'draining');
    const lostId = model.partitions[1]!.assignment.nodeIds.find((nodeId) => model.nodes[nodeId]!.zone === 'b')!;
    expect(model.partitions[0]!.assignment.nodeIds).toContain(0);
    const plan = model.set(lostId, 'lost').plan({ ...RULES, movesMax: 1 });
    expect(plan.map(({ partition }) => model.partitions.indexOf(partition))).toEqual([1]);
  });

  it('takes a move back to the node it was leaving when its target is lost', () => {
    const model = new Model('abc').create(12).join('a');
    const started = model.start();
    model.join('a').set(3, 'lost');
    const redirected = model.plan().filter(({ reason }) => reason === 'evacuation');
    expect(redirected).toHaveLength(started.length);
    for (const { nodeIds } of redirected) expect(nodeIds.toSorted((a, b) => a - b)).toEqual([0, 1, 2]);
  });

  it('separates replicas when a node comes back in another zone', () => {
    const model = new Model('abc').create(6).set(2, 'up', 'a').join('c');
    model.rest();
    expect(model.partitions.every(({ assignment }) => model.isSpread(assignment.nodeIds))).toBe(true);
  });

  it('drains even when balancing is off', () => {
    const model = new Model('abc').create(12).join('a');
    const rules = { ...RULES, balancesReplicas: false, balancesLeaders: false };
    expect(model.plan(rules)).toEqual([]);
    model.set(0, 'draining').rest(rules);
    expect(model.replicas()).toEqual([0, 12, 12, 12]);
  });

  it('reads each of 200,000 partitions a fixed number of times', () => {
    const model = new Model('abcabc');
    for (let topic = 0; topic < 8; topic++) model.create(25_000);
    let readCount = 0;
    const counted = model.partitions.map((partition) => ({
      logId: partition.logId,
      topic: partition.topic,
      get assignment() {
        readCount++;
        return partition.assignment;
      },
    }));
    const rules = { ...RULES, poolOf: () => undefined };
    expect(planMoves(model.nodes, counted, rules)).toEqual([]);
    expect(readCount).toBeLessThanOrEqual(2 * counted.length);
    readCount = 0;
    expect(planMoves(model.join('a').set(1, 'lost').nodes, counted, rules)).toHaveLength(RULES.movesMax);
    expect(readCount).toBeLessThanOrEqual(4 * counted.length);
  });
});
