import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { Work } from '../pacer.js';
import {
  countPartitions,
  includes,
  listPartitions,
  NO_PARTITIONS,
  type PartitionSet,
  partitionSetOf,
} from '../partitions.js';
import type { Assignee } from './assignor.js';
import { ASSIGNORS, electAssignor } from './index.js';

const RUNS = { seed: 848, numRuns: 400 };

function finish<Result>(work: Work<Result>): { result: Result; cost: number } {
  for (let cost = 0; ;) {
    const step = work.next();
    if (step.done) return { result: step.value, cost };
    cost += step.value;
  }
}

/** Members with any earlier assignment, even of partitions that are gone or of topics that they no longer read. */
function groups(subscriptions: 'equal' | 'any'): fc.Arbitrary<Assignee[]> {
  const topic = fc.record({
    count: fc.integer({ min: 1, max: 12 }),
    owners: fc.array(fc.nat(8), { maxLength: 14, size: 'max' }),
  });
  return fc
    .tuple(fc.array(topic, { maxLength: 5 }), fc.array(fc.nat(31), { minLength: 1, maxLength: 8 }))
    .map(([drawn, masks]) => {
      const all = drawn.map(({ count }, index) => ({ topicId: `t${index}`, partitionCount: count }));
      return masks.map((mask, position) => ({
        topics: subscriptions === 'equal' ? all : all.filter((_, index) => mask & (1 << index)),
        current: partitionSetOf(
          drawn.map(({ owners }, index) => ({
            topicId: `t${index}`,
            partitions: [...owners.keys()].filter((partition) => owners[partition] === position),
          })),
        ),
      }));
    });
}

const namesIn = (set: PartitionSet): string[] =>
  listPartitions(set)
    .flatMap(({ topicId, partitions }) => partitions.map((index) => `${topicId}/${index}`))
    .sort();
const namesOf = (topics: Iterable<Assignee['topics'][number]>): string[] =>
  [...topics].flatMap(({ topicId, partitionCount }) =>
    Array.from({ length: partitionCount }, (_, index) => `${topicId}/${index}`),
  );

describe.each(Object.entries(ASSIGNORS))('the %s assignor', (_, assign) => {
  it('gives each partition to exactly one subscriber, and then changes nothing', () => {
    const property = fc.property(groups('any'), (members) => {
      const targets = finish(assign(members)).result;
      const settled = members.map(({ topics }, position) => ({ topics, current: targets[position] ?? NO_PARTITIONS }));
      expect(targets.flatMap(namesIn).sort()).toEqual(namesOf(new Set(members.flatMap(({ topics }) => topics))).sort());
      for (const { topics, current } of settled)
        expect(namesOf(topics)).toEqual(expect.arrayContaining(namesIn(current)));
      expect(finish(assign(settled)).result.map(namesIn)).toEqual(targets.map(namesIn));
    });
    fc.assert(property, RUNS);
  });

  it('works in proportion to members and partitions', () => {
    const costAt = (scale: number): number => {
      const topics = Array.from({ length: 10 * scale }, (_, index) => ({ topicId: `t${index}`, partitionCount: 100 }));
      return finish(assign(Array.from({ length: 100 * scale }, () => ({ topics, current: NO_PARTITIONS })))).cost;
    };
    expect(costAt(10)).toBeLessThan(11 * costAt(1));
  });
});

describe('the uniform assignor', () => {
  it('leaves no partition that a subscriber with two fewer could take', () => {
    const property = fc.property(groups('any'), (members) => {
      const targets = finish(ASSIGNORS.uniform(members)).result;
      const loads = targets.map(countPartitions);
      for (const target of targets) {
        const rivals = loads.filter((_, position) =>
          members[position]?.topics.some(({ topicId }) => target.has(topicId)),
        );
        expect(countPartitions(target) - Math.min(...rivals)).toBeLessThan(2);
      }
    });
    fc.assert(property, RUNS);
  });

  it('keeps as many partitions in place as balance allows', () => {
    const property = fc.property(groups('equal'), (members) => {
      const all = new Set(namesOf(members[0]?.topics ?? []));
      const before = members.map(({ current }) => namesIn(current).filter((name) => all.has(name)));
      const quota = Math.floor(all.size / members.length);
      const extras = Math.min(all.size % members.length, before.filter(({ length }) => length > quota).length);
      const keptMax = before.reduce((sum, { length }) => sum + Math.min(length, quota), extras);
      const after = finish(ASSIGNORS.uniform(members)).result.map(namesIn);
      expect(after.flatMap((names, position) => names.filter((name) => before[position]?.includes(name)))).toHaveLength(
        keptMax,
      );
    });
    fc.assert(property, RUNS);
  });
});

it('the range assignor splits topics of one size alike, the longer runs first', () => {
  const topics = ['left', 'right'].map((topicId) => ({ topicId, partitionCount: 5 }));
  const targets = finish(ASSIGNORS.range([0, 1, 2].map(() => ({ topics, current: NO_PARTITIONS })))).result;
  for (const { topicId } of topics) {
    const owners = [0, 1, 2, 3, 4].map((index) => targets.findIndex((target) => includes(target, topicId, index)));
    expect(owners).toEqual([0, 0, 1, 1, 2]);
  }
});

it('the assignor is the one that most members ask for', () => {
  expect([[null], [null, null, 'range'], ['range', 'uniform']].map(electAssignor)).toEqual([
    'uniform',
    'range',
    'uniform',
  ]);
});
