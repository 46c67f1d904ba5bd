import type { IncomingMessage } from 'node:http';
import { expect, test } from 'vitest';
import { listener } from '../config/address.js';
import { defaultSettings } from '../config/settings.js';
import { isOpenToAnonymous, namesThisHost } from './access.js';

test.each([
  ['127.0.0.1', '127.0.0.1:9092', true],
  ['127.0.0.1', 'sasl_plaintext://127.0.0.1:9092', false],
  ['10.0.0.1', '127.0.0.1:9092', false],
  ['10.0.0.1', '10.0.0.1:9092', true],
  ['192.0.2.1', '10.0.0.1:9092', false],
  ['192.0.2.1', '0.0.0.0:9092', true],
  ['192.0.2.1', 'sasl_ssl://0.0.0.0:9093,127.0.0.1:9092', false],
])('a caller who reached %s, beside Kafka listeners on %s, may be anonymous: %s', (localHost, bound, isOpen) => {
  const listeners = bound.split(',').map((text) => listener.parse(text)!);
  expect(
    isOpenToAnonymous(localHost, defaultSettings({ listeners, 'http.listener': { host: '0.0.0.0', port: 9644 } })),
  ).toBe(isOpen);
});

test('a Host is ours only if nobody else can point it here', () => {
  const settings = defaultSettings({
    'advertised.listeners': [listener.parse('broker.example:9092')!],
    'http.host.names': ['front.example'],
  });
  const isOurs = (host: string) => namesThisHost({ headers: { host } } as IncomingMessage, settings);
  expect(
    ['localhost:1', '10.0.0.1', '[::1]:2', 'Broker.example:3', 'front.example'].filter((host) => !isOurs(host)),
  ).toEqual([]);
  expect(['', 'example.com', '127.0.0.1.example.com', 'broker.example.com'].filter(isOurs)).toEqual([]);
});
