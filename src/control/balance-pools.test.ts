import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Model, RULES, type State } from './testing/balance-model.js';

const TENANTS = ['t', 'u', 'v'];
const anyTenant = fc.constantFrom(...TENANTS);
const anyPoolZones = fc.constantFrom('abc', 'cab', 'bcd', 'def', 'abcab', 'abcde');
const anyEvent = fc.record({
  tenant: anyTenant,
  pool: fc.constantFrom(undefined, 'p', 'q'),
  created: fc.nat(8),
  pinned: fc.boolean(),
  node: fc.nat(),
  state: fc.constantFrom<State>('up', 'up', 'up', 'full', 'draining', 'away', 'lost'),
  finishing: fc.nat(4),
});

test('through pins, unpins and faults, replicas go only to their own pool, and in the end all are there', () => {
  const events = fc.array(anyEvent, { minLength: 1, maxLength: 12, size: 'max' });
  const property = fc.property(anyPoolZones, anyPoolZones, events, fc.boolean(), (p, q, story, isBalancing) => {
    const model = new Model('abca').join(p, 'p').join(q, 'q');
    const rules = { movesMax: 4, balancesReplicas: isBalancing, balancesLeaders: isBalancing };
    const isHome = (tenant: string, nodeId: number): boolean => model.nodes[nodeId]!.pool === model.pins.get(tenant);
    for (const { tenant, pool, created, pinned, node, state, finishing } of story) {
      model.create(created, { tenant, pinned }).set(node % model.nodes.length, state);
      model.pins.set(tenant, pool);
      for (const { partition, nodeIds } of model.plan(rules)) {
        const added = nodeIds.filter((nodeId) => !partition.assignment.nodeIds.includes(nodeId));
        expect(added.every((nodeId) => isHome(partition.topic.tenant, nodeId) && model.isOpen(nodeId))).toBe(true);
        expect([nodeIds.length, model.isSpread(nodeIds)]).toEqual([3, true]);
      }
      model.start(rules);
      model.finish(finishing);
    }
    for (const { nodeId } of model.nodes) model.set(nodeId, 'up');
    model.rest(rules);
    for (const { topic, assignment } of model.partitions)
      expect(assignment.nodeIds.every((nodeId) => isHome(topic.tenant, nodeId))).toBe(true);
  });
  fc.assert(property, { seed: 13, numRuns: 200 });
});

test('a tenant moves to its pool in one move a partition, with its leaders spread, and no other moves', () => {
  const model = new Model('abc').join('def', 'p').create(30).create(30, { tenant: 'u' });
  expect(model.plan()).toEqual([]);
  model.pins.set('t', 'p');
  expect(model.plan().map(({ reason }) => reason)).toEqual(Array(RULES.movesMax).fill('pool'));
  expect(model.rest()).toBe(30);
  expect(model.leaders(model.of('t'))).toEqual([0, 0, 0, 10, 10, 10]);
});

test('moves to a pool that never end do not hold up the rebuilding of lost replicas', () => {
  const model = new Model('abca').join('def', 'p').create(30).create(60, { tenant: 'u' });
  model.pins.set('t', 'p');
  expect(model.start()).toHaveLength(RULES.movesMax);
  expect(model.plan()).toEqual([]);
  model.set(0, 'lost').start();
  const rebuilding = model.moving().filter(({ assignment }) => assignment.voters.some(({ nodeId }) => nodeId === 0));
  expect(rebuilding).toHaveLength(RULES.movesMax);
  expect(model.moving().length).toBeGreaterThan(RULES.movesMax);
  expect(model.plan()).toEqual([]);
});

test('an unpin takes the moves under way back without copying', () => {
  const model = new Model('abcabc').join('abc', 'p').create(6);
  model.pins.set('t', 'p');
  model.start();
  model.pins.clear();
  model.start();
  expect([model.moving(), model.replicas().slice(6)]).toEqual([[], [0, 0, 0]]);
});

test('a drained node is emptied into its own pool or not at all', () => {
  const model = new Model('abc').join('abc', 'p');
  model.pins.set('t', 'p');
  model.create(6).create(6, { tenant: 'u' }).set(0, 'draining').set(4, 'draining').rest();
  expect(model.replicas()).toEqual([6, 6, 6, 6, 6, 6]);
  model.join('ab', 'p').rest();
  expect(model.replicas().filter((_, nodeId) => [0, 4, 7].includes(nodeId))).toEqual([6, 0, 6]);
});
