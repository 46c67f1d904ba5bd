import { expect, test, vi } from 'vitest';
import { ClusterView } from '../control/view.js';
import { systemClock } from '../platform/clock.js';
import { CanaryTopics, placeAround } from './topics.js';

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

test('a topic is deleted although its pool had ended before this process began', async () => {
  const view = new ClusterView(systemClock);
  const records = ['_canary', '_canary.gone', 'default'].map((tenant, firstLogId) => [
    `topics/${tenant}/node-0`,
    { topicId: tenant, tenant, name: 'node-0', config: {}, firstLogId, placement: [[0]] },
  ]);
  const entries = [...records, ['nodes/0', { nodeId: 0 }]];
  view.reset(
    entries.map(([key, value]) => ({ key, value: JSON.stringify(value), revision: 1 })),
    1,
  );
  const catalog = { delete: vi.fn() };
  await new CanaryTopics({ nodeId: 0, view, catalog }, 1).deleteMisplaced();
  expect(catalog.delete.mock.calls[0][0].map(({ tenant }) => tenant)).toEqual(['_canary.gone']);
});
