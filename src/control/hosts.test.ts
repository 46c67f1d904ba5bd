import fc from 'fast-check';
import { expect, test } from 'vitest';
import { initialAssignment } from '../replication/assignment.js';
import type { BalanceNode } from './balance-layout.js';
import { planMoves } from './balance-plan.js';
import { checkReplicas, hostOf, Load, placeTopic } from './placement.js';
import { Refusal } from './refusal.js';

/** Host `h` has nodes `h`, `h + 100` and so on. */
function nodesOf(hosts: readonly (readonly [zone: string | null, coreCount: number])[]): BalanceNode[] {
  return hosts.flatMap(([zone, coreCount], hostId) =>
    Array.from({ length: coreCount }, (_, core) => ({
      nodeId: hostId + 100 * core,
      hostId: core === 0 ? undefined : hostId,
      zone,
      live: true,
    })),
  );
}

/** With five replicas a zone may hold two, so only the rule about hosts keeps them apart. */
const FIVE_HOSTS = nodesOf('aabbc'.split('').map((zone) => [zone, 2]));

test('a topic is placed on different hosts, or refused', () => {
  const hosts = fc.array(fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.integer({ min: 1, max: 3 })), { minLength: 1 });
  let placedCount = 0;
  const property = fc.property(hosts, fc.integer({ min: 1, max: 7 }), (shape, replicaCount) => {
    const placement = placeTopic(nodesOf(shape), new Load(), 6, replicaCount);
    const onSingleCores = placeTopic(nodesOf(shape.map(([zone]) => [zone, 1])), new Load(), 6, replicaCount);
    expect(placement instanceof Refusal).toBe(onSingleCores instanceof Refusal);
    if (placement instanceof Refusal) return;
    placedCount++;
    for (const nodeIds of placement) expect(new Set(nodeIds.map((nodeId) => nodeId % 100)).size).toBe(replicaCount);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
  expect(placedCount).toBeGreaterThan(50);
});

test('one host spreads single replicas over its cores, and refuses two', () => {
  const nodes = nodesOf([[null, 3]]);
  expect(placeTopic(nodes, new Load(), 3, 1)).toEqual([[0], [100], [200]]);
  expect(placeTopic(nodes, new Load(), 3, 2)).toMatchObject({ message: expect.stringContaining('only 1 host(s)') });
});

test('a chosen assignment may not name two cores of a host', () => {
  expect(checkReplicas(FIVE_HOSTS, 0, [0, 101, 2, 3, 4])).toBeUndefined();
  expect(checkReplicas(FIVE_HOSTS, 0, [0, 100, 2, 3, 4])?.message).toContain('0 and 100, which are cores of one host');
});

test('a drained core hands its replica to a sibling, but never to a host that has one', () => {
  const nodeIds = [0, 1, 2, 3, 4];
  const assignment = { ...initialAssignment(nodeIds), voters: nodeIds.map((nodeId) => ({ nodeId, replicaId: 1 })) };
  const plan = (isDrained: (node: BalanceNode) => boolean) =>
    planMoves(
      FIVE_HOSTS.map((node) => (isDrained(node) ? { ...node, closed: 'draining' } : node)),
      [{ logId: 0, assignment, topic: { tenant: 't', partitions: [] } }],
      { movesMax: 16, balancesReplicas: true, balancesLeaders: false, poolOf: () => undefined },
    ).map((move) => move.nodeIds);

  expect(plan(({ nodeId }) => nodeId === 1)).toEqual([[0, 101, 2, 3, 4]]);
  expect(plan((node) => hostOf(node) === 1)).toEqual([]);
});
