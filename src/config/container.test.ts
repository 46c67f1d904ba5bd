import { expect, test } from 'vitest';
import { withContainerDefaults } from './container.js';
import { formatSetting } from './schema.js';
import { defaultSettings, resolveSettings } from './settings.js';
import { type GivenValues, parseSource } from './sources.js';

test.each<[GivenValues, string]>([
  [{}, 'PLAINTEXT://127.0.0.1:9092,PLAINTEXT://172.17.0.2:19092'],
  [{ 'advertised.listeners': 'laptop:5000' }, 'PLAINTEXT://laptop:5000,PLAINTEXT://172.17.0.2:19092'],
  [{ 'advertised.listeners': 'laptop:5000,broker:19092' }, 'PLAINTEXT://laptop:5000,PLAINTEXT://broker:19092'],
  [{ listeners: 'sasl_ssl://:9093,[::]:9094' }, 'SASL_SSL://127.0.0.1:9093,PLAINTEXT://172.17.0.2:9094'],
  [{ listeners: '10.0.0.1:9092' }, 'PLAINTEXT://10.0.0.1:9092'],
  [{ listeners: '127.0.0.1:0' }, ''],
])('given %j, a container advertises "%s"', (values, advertised) => {
  const settings = defaultSettings(withContainerDefaults(parseSource(values, String), '172.17.0.2'));
  expect(formatSetting('advertised.listeners', settings)).toBe(advertised);
});

const environment = { QUORATE_CONTAINER_DEFAULTS_ENABLE: 'true' };

test('a container admits anonymous clients only when told to', () => {
  expect(() => resolveSettings({ environment })).toThrow('--allow-anonymous');
  expect(resolveSettings({ environment, flags: { 'allow.anonymous': true } })).toMatchObject({
    listeners: [{ port: 9092 }, { port: 19_092 }],
    'http.listener': { host: '0.0.0.0', port: 9644 },
  });
});

test("a file overrides the container's addresses", () => {
  const file = { path: 'quorate.yaml', values: { listeners: '127.0.0.1:1', 'http.listener': '127.0.0.1:2' } };
  expect(resolveSettings({ environment, file })).toMatchObject({
    listeners: [{ port: 1 }],
    'http.listener': { port: 2 },
  });
});
