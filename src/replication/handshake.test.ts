import { expect, test } from 'vitest';
import { systemRandom } from '../platform/random.js';
import { accept, dial } from './handshake.js';

const alice = { nodeId: 1, processId: 11, clusterId: 'c', secret: 'shared' };
const bob = { ...alice, nodeId: 2, processId: 22 };

function meet(dialer, acceptor, sent = []) {
  const dialing = dial(dialer, 'data', systemRandom, (message) => sent.push(message));
  const accepting = accept(acceptor, systemRandom, (message) => sent.push(message));
  dialing.next();
  accepting.next();
  dialing.next(sent.at(-1));
  return [accepting.next(sent.at(-1)).value, dialing.next(sent.at(-1)).value];
}

test('nodes with the same secret learn who the other is, without sending the secret', () => {
  const sent = [];
  expect(meet(alice, bob, sent)).toMatchObject([
    { nodeId: 1, processId: 11, lane: 'data' },
    { nodeId: 2, processId: 22 },
  ]);
  expect(JSON.stringify(sent)).not.toContain('shared');
});

test.each([
  [{ secret: 'other' }, 'different cluster secret'],
  [{ clusterId: 'd' }, 'in cluster d'],
  [{ nodeId: 2 }, 'also has id 2'],
])('a dialer with %o is refused before it is told anything', (difference, message) => {
  const sent = [];
  expect(() => meet({ ...alice, ...difference }, bob, sent)).toThrow(message);
  expect(sent.length).toBe(2);
});

test('a recorded proof is of no use on another connection', () => {
  const sent = [];
  meet(alice, bob, sent);
  const accepting = accept(bob, systemRandom, () => {});
  accepting.next();
  expect(() => accepting.next(sent[1])).toThrow('different cluster secret');
});
