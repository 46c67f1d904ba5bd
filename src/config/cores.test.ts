import { expect, test } from 'vitest';
import { settingsOfCore } from './cores.js';
import { resolveSettings } from './settings.js';

const HOST = {
  cores: 3,
  'data.dir': '/data',
  listeners: '127.0.0.1:9092,127.0.0.1:0',
  'advertised.listeners': 'outer:19092,other:19092',
  'etcd.endpoints': 'http://127.0.0.1:2379',
  'node.id': 7,
  'broker.rack': 'a',
  'peer.listener': '0.0.0.0:9192',
  'advertised.peer.listener': 'outer:19192',
  'cluster.secret': 'hunter2',
};

test("the first core has the host's settings, and further ones the next ports", () => {
  const host = resolveSettings({ flags: HOST });
  expect(settingsOfCore(host, 0)).toEqual(host);
  expect(settingsOfCore(host, 2)).toMatchObject({
    'node.id': 2_000_007,
    'data.dir': '/data/core-2',
    listeners: [{ port: 9094 }, { port: 0 }],
    'advertised.listeners': [
      { host: 'outer', port: 19_094 },
      { host: 'other', port: 19_094 },
    ],
    'peer.listener': { port: 9194 },
    'advertised.peer.listener': { host: 'outer', port: 19_194 },
  });
});

test.each([
  [{ 'node.id': 1_000_000 }, 'node.id cannot be 1000000; allowed: below 1000000'],
  [{ 'peer.listener': '0.0.0.0:9094' }, 'listeners (127.0.0.1:9092 to 9094) overlaps peer.listener'],
  [{ 'http.listener': '127.0.0.1:9093' }, 'overlaps http.listener (127.0.0.1:9093)'],
  [{ 'advertised.peer.listener': 'outer:19090' }, 'overlaps advertised.peer.listener'],
  [{ 'advertised.peer.listener': 'outer:65534' }, 'goes past 65535'],
])('%j is refused with several cores only', (flags, message) => {
  expect(() => resolveSettings({ flags: { ...HOST, ...flags } })).toThrow(message);
  expect(resolveSettings({ flags: { ...HOST, ...flags, cores: 1 } }).cores).toBe(1);
});
