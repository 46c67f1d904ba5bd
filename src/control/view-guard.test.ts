import { expect, test, vi } from 'vitest';
import { systemClock } from '../platform/clock.js';
import type { StoreObserver } from './store/store.js';
import { guardView } from './view-guard.js';
import { ClusterView } from './view.js';

function cluster(revision: number, more: object = {}) {
  return { key: 'cluster', value: JSON.stringify({ formatVersion: 1, clusterId: 'ours', ...more }), revision };
}

test.each<[string, (observer: StoreObserver) => void]>([
  ['is empty', (observer) => observer.reset([], 20)],
  ['is empty', (observer) => observer.change([{ key: 'cluster', value: undefined, revision: 11 }])],
  ['has seen 10', (observer) => observer.reset([cluster(1)], 9)],
  ['holds cluster theirs', (observer) => observer.reset([cluster(1, { clusterId: 'theirs' })], 20)],
  ['being restored', (observer) => observer.change([cluster(11, { filling: 'restore' })])],
  ['being restored', (observer) => observer.reset([cluster(120, { revisionBase: 100 })], 120)],
])('nothing of a store reaches the view once it is wrong: %s', (reason, spoil) => {
  const [view, fail, listener] = [new ClusterView(systemClock), vi.fn(), vi.fn()];
  const observer = guardView(view, fail);
  observer.reset([cluster(1)], 5);
  observer.reset([cluster(1)], 10);
  view.subscribe(listener);
  spoil(observer);
  observer.change([{ key: 'drains/1', value: '{}', revision: 200 }]);
  expect(fail.mock.calls).toEqual([[expect.objectContaining({ message: expect.stringContaining(reason) })]]);
  expect([view.revision, listener.mock.calls]).toEqual([10, []]);
});
