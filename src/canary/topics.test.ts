import { expect, test } from 'vitest';
import { placeAround } from './topics.js';

const nodes = [0, 1, 2, 3, 4, 5].map((nodeId) => ({ nodeId, zone: 'abc'[nodeId % 3], live: true }));

test('every node leads its own topic, and all follow equally many', () => {
  expect(nodes.map(({ nodeId }) => placeAround(nodeId, nodes, 3).join(''))).toEqual(
    '012 123 234 345 450 501'.split(' '),
  );
});

test('there is no place for a node that is drained, or with too few zones', () => {
  expect(placeAround(1, nodes.with(1, { ...nodes[1], closed: 'draining' }), 3)).toBeUndefined();
  expect(placeAround(0, nodes.slice(0, 2), 3)).toBeUndefined();
  expect(placeAround(9, nodes, 3)).toBeUndefined();
});
