import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { checkPlacement, Load, type Placement, type PlacementNode, placeTopic } from './placement.js';
import { Refusal } from './refusal.js';

const RUNS = { seed: 7, numRuns: 500 };

/** One letter for each node, naming its zone. A capital is a dead node. */
function nodesOf(zones: string): PlacementNode[] {
  return zones
    .split('')
    .map((zone, nodeId) => ({ nodeId, zone: zone.toLowerCase(), live: zone === zone.toLowerCase() }));
}

function place(nodes: PlacementNode[], load: Load, partitionCount: number, replicaCount: number): Placement {
  const placement = placeTopic(nodes, load, partitionCount, replicaCount);
  if (placement instanceof Refusal) throw new Error(placement.message);
  for (const nodeIds of placement) load.add(nodeIds);
  return placement;
}

function isSafe(nodes: PlacementNode[], chosen: PlacementNode[]): boolean {
  const largestShare = Math.max(...chosen.map(({ zone }) => chosen.filter((node) => node.zone === zone).length));
  const zoneCount = new Set(nodes.map(({ zone }) => zone)).size;
  const spread = largestShare === 1 || (chosen.length > zoneCount && largestShare < chosen.length / 2);
  return spread && chosen.filter(({ live }) => live).length > chosen.length / 2;
}

function subsets(nodes: PlacementNode[], size: number): PlacementNode[][] {
  if (size === 0) return [[]];
  return nodes.flatMap((node, at) => subsets(nodes.slice(at + 1), size - 1).map((rest) => [node, ...rest]));
}

const anyNodes = fc
  .string({ unit: fc.constantFrom(...'aabbccdABC'.split('')), minLength: 1, maxLength: 9 })
  .map(nodesOf);
const spreadOf = (counts: number[]): number => Math.max(...counts) - Math.min(...counts);

describe('placeTopic', () => {
  it('finds a safe placement with a live preferred leader exactly when there is one', () => {
    const property = fc.property(anyNodes, fc.integer({ min: 1, max: 7 }), (nodes, replicaCount) => {
      const placement = placeTopic(nodes, new Load(), 8, replicaCount);
      expect(placement instanceof Refusal).toBe(!subsets(nodes, replicaCount).some((set) => isSafe(nodes, set)));
      if (placement instanceof Refusal) return;
      expect(placement).toHaveLength(8);
      for (const nodeIds of placement) {
        const chosen = nodeIds.map((nodeId) => nodes[nodeId]!);
        expect(new Set(nodeIds).size).toBe(replicaCount);
        expect(isSafe(nodes, chosen) && chosen[0]?.live).toBe(true);
      }
    });
    fc.assert(property, RUNS);
  });

  it('keeps leaders and replicas even over equal zones, whatever the sizes of the topics', () => {
    const sizes = fc.array(fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 20 })), {
      minLength: 1,
      maxLength: 60,
      size: 'max',
    });
    const property = fc.property(fc.integer({ min: 1, max: 4 }), sizes, (nodesPerZone, partitionCounts) => {
      const nodes = nodesOf('abc'.repeat(nodesPerZone));
      const load = new Load();
      for (const partitionCount of partitionCounts) {
        const own = new Load();
        for (const nodeIds of place(nodes, load, partitionCount, 3)) own.add(nodeIds);
        expect(spreadOf(nodes.map(({ nodeId }) => own.leadersOn(nodeId)))).toBeLessThanOrEqual(1);
      }
      expect(spreadOf(nodes.map(({ nodeId }) => load.leadersOn(nodeId)))).toBeLessThanOrEqual(1);
      expect(spreadOf(nodes.map(({ nodeId }) => load.replicasOn(nodeId)))).toBeLessThanOrEqual(3);
    });
    fc.assert(property, { ...RUNS, numRuns: 200 });
  });

  it('favours an empty node without handing it a whole topic', () => {
    const load = new Load();
    place(nodesOf('abc'), load, 30, 1);
    expect(place(nodesOf('abca'), load, 5, 1).flat()).toEqual([3, 0, 1, 2, 3]);
  });

  it('uses the node of a dead zone, as a follower', () => {
    expect(place(nodesOf('Abc'), new Load(), 2, 3)).toEqual([
      [1, 2, 0],
      [2, 1, 0],
    ]);
  });

  it.each([
    ['ab', 3, 'only 2 broker(s) are registered'],
    ['aab', 3, 'in 2 zone(s)'],
    ['aabc', 4, 'in 3 zone(s)'],
    ['aBC', 3, 'live brokers'],
  ])('says why %s cannot hold %i replicas', (zones, replicaCount, reason) => {
    expect(placeTopic(nodesOf(zones), new Load(), 1, replicaCount)).toMatchObject({
      errorCode: ErrorCode.InvalidReplicationFactor,
      message: expect.stringContaining(reason),
    });
  });
});

describe('checkPlacement', () => {
  it('accepts exactly the safe sets of nodes', () => {
    const cases = anyNodes.chain((nodes) => fc.tuple(fc.constant(nodes), fc.shuffledSubarray(nodes, { minLength: 1 })));
    const property = fc.property(cases, ([nodes, chosen]) => {
      expect(checkPlacement(nodes, [chosen.map(({ nodeId }) => nodeId)]) === undefined).toBe(isSafe(nodes, chosen));
    });
    fc.assert(property, RUNS);
  });

  it.each([
    [[[]], 'partition 0 has no replicas'],
    [[[0, 1], [0]], 'partition 1 has 1 replica(s)'],
    [[[9]], 'no such broker'],
    [[[1, 1]], 'more than once'],
    [[[0, 1, 3]], 'in zone a'],
    [[[2]], 'live brokers'],
  ])('explains what is wrong with %j', (placement, reason) => {
    expect(checkPlacement(nodesOf('abCa'), placement)).toMatchObject({
      errorCode: ErrorCode.InvalidReplicaAssignment,
      message: expect.stringContaining(reason),
    });
  });
});
