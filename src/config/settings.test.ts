import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SETTING_NAMES } from './schema.js';
import { defaultSettings, describeSettings, resolveSettings, SettingError, type SettingSources } from './settings.js';
import { unknownVariables, variableName, type GivenValues } from './sources.js';

const CLUSTER = {
  'etcd.endpoints': 'http://127.0.0.1:2379',
  'node.id': 0,
  'broker.rack': 'a',
  'peer.listener': '127.0.0.1:9192',
  'cluster.secret': 'hunter2',
};

function refusal(sources: SettingSources): string {
  try {
    resolveSettings(sources);
  } catch (error) {
    if (error instanceof SettingError) return error.message;
    throw error;
  }
  throw new Error('the settings were accepted');
}

test('flags beat variables, which beat the file, which beats the defaults', () => {
  const settings = resolveSettings({
    flags: { 'num.partitions': '1' },
    environment: { QUORATE_NUM_PARTITIONS: '2', QUORATE_GROUP_MAX_SIZE: '2', QUORATE_MAX_CONNECTIONS: '' },
    file: { path: 'q.yaml', values: { 'num.partitions': '3', 'group.max.size': '3', 'max.connections': '3' } },
  });
  expect(settings).toEqual(defaultSettings({ 'num.partitions': 1, 'group.max.size': 2, 'max.connections': 3 }));
});

test.each<[keyof ReturnType<typeof defaultSettings>, string, unknown]>([
  ['log.retention.ms', '7d', 604_800_000],
  ['log.retention.ms', ' 1.1 Hours ', 3_960_000],
  ['log.retention.ms', '86_400_000', 86_400_000],
  ['log.retention.ms', '-1', -1],
  ['message.max.bytes', '256KiB', 262_144],
  ['message.max.bytes', '1.5mb', 1_500_000],
  ['delete.topic.enable', 'FALSE', false],
  ['log.message.timestamp.type', 'logappendtime', 'LogAppendTime'],
  [
    'listeners',
    'PLAINTEXT://[::1]:0, LocalHost:1',
    [
      { scheme: 'plaintext', host: '::1', port: 0 },
      { scheme: 'plaintext', host: 'localhost', port: 1 },
    ],
  ],
  ['http.listener', ':80', { host: '0.0.0.0', port: 80 }],
])('%s reads %j', (name, text, value) => {
  expect(resolveSettings({ flags: { [name]: text } })[name]).toEqual(value);
});

test.each([
  ['num.partitions', '0'],
  ['num.partitions', '1.000'],
  ['num.partitions', '1,000'],
  ['num.partitions', '2147483648'],
  ['log.retention.ms', '9223372036854775808'],
  ['log.retention.ms', '0.5ms'],
  ['log.retention.ms', '1GiB'],
  ['log.retention.hours', '1ms'],
  ['connections.max.idle.ms', '30d'],
  ['message.max.bytes', '1M'],
  ['memory.budget.bytes', '4MiB'],
  ['allow.anonymous', 'maybe'],
  ['data.dir', ''],
  ['listeners', ''],
  ['listeners', '9092'],
  ['listeners', '127.0.0.1:65536'],
  ['listeners', '0:9092'],
  ['listeners', 'http://127.0.0.1:9092'],
  ['advertised.listeners', '0.0.0.0:9092'],
  ['cores', '65'],
])('%s refuses %j, naming both and what is allowed', (name, text) => {
  expect(refusal({ flags: { [name]: text } })).toContain(`${name} cannot be "${text}"; allowed: `);
});

test('a refusal says where the value came from, and never shows a secret', () => {
  expect(refusal({ environment: { QUORATE_CORES: 'x' } })).toMatch(/^cores \(from QUORATE_CORES\) cannot be "x"/);
  expect(refusal({ file: { path: 'q.yaml', values: { cores: 'x' } } })).toMatch(/^cores \(in q.yaml\) cannot be/);
  expect(refusal({ flags: { 'admin.token': 'hunter2 x' } })).not.toContain('hunter2');
  expect(refusal({ flags: { 'etcd.endpoints': 'http://root:hunter2@etcd:2379' } })).toContain('"http://***@etcd:2379"');
});

test('any text is either accepted or refused in one short line', () => {
  const texts = fc.oneof(fc.string({ unit: 'binary', maxLength: 2000 }), fc.stringMatching(/^[-\d._:[\]a-z ,]{0,12}$/));
  const property = fc.property(fc.oneof(fc.constantFrom(...SETTING_NAMES), texts), texts, (name, text) => {
    try {
      describeSettings(resolveSettings({ flags: { [name]: text } }));
    } catch (error) {
      expect(error).toBeInstanceOf(SettingError);
      expect((error as Error).message).toMatch(/^[^\n]{1,800}$/);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("Kafka's coarser units are accepted: the finest wins within a source, the stronger source across them", () => {
  const retentionOf = (sources: SettingSources) => resolveSettings(sources)['log.retention.ms'];
  expect(retentionOf({ flags: { 'log.retention.hours': -1 } })).toBe(-1);
  expect(retentionOf({ flags: { 'log.retention.minutes': 1, 'log.retention.hours': 1 } })).toBe(60_000);
  expect(retentionOf({ flags: { 'log.retention.ms': 5, 'log.retention.minutes': 1 } })).toBe(5);
  expect(retentionOf({ flags: { 'log.retention.hours': 2 }, environment: { QUORATE_LOG_RETENTION_MS: '5' } })).toBe(
    7_200_000,
  );
  expect(resolveSettings({ environment: { QUORATE_LOG_ROLL_HOURS: '1' } })['log.roll.ms']).toBe(3_600_000);
});

describe('unknown names', () => {
  test.each([
    ['num.partitons', 'num.partitions'],
    ['NUM_PARTITIONS', 'num.partitions'],
    ['log.dirs', 'data.dir'],
    ['zone', 'broker.rack'],
  ])('%s suggests %s', (typed, intended) => {
    expect(refusal({ flags: { [typed]: '1' } })).toBe(`"${typed}" is not a setting; did you mean ${intended}?`);
    expect(refusal({ environment: { [variableName(`${typed}z`)]: '1' } })).toContain(`mean ${variableName(intended)}?`);
  });

  test('Kubernetes service links are ignored, and unrelated variables only reported', () => {
    const environment = {
      QUORATE_PORT: 'tcp://10.0.0.1:9092',
      QUORATE_PORT_9092_TCP_ADDR: '10.0.0.1',
      QUORATE_SERVICE_HOST: '10.0.0.1',
      QUORATE_SERVICE_PORT_KAFKA: '9092',
      QUORATE_ETCD_PORT: 'tcp://10.0.0.2:2379',
      QUORATE_IMAGE_TAG: 'v1',
    };
    expect(resolveSettings({ environment })).toEqual(defaultSettings());
    expect(unknownVariables(environment)).toEqual(['QUORATE_IMAGE_TAG']);
  });
});

describe('rules between settings', () => {
  test.each<[GivenValues, RegExp]>([
    [{ 'etcd.endpoints': 'etcd:2379' }, /node\.id.*broker\.rack.*peer\.listener.*cluster\.secret/],
    [{ ...CLUSTER, 'cluster.secret': undefined }, /needs cluster\.secret \(QUORATE_CLUSTER_SECRET\)$/],
    [{ ...CLUSTER, 'peer.listener': '[::]:9192' }, /\[::\]:9192.*--advertise-peer/],
    [{ 'peer.listener': '127.0.0.1:9192' }, /needs etcd\.endpoints/],
    [{ 'default.replication.factor': 3 }, /allowed: 1, unless etcd/],
    [{ listeners: '10.0.0.1:9092' }, /--allow-anonymous/],
    [{ listeners: '127.0.0.1.example.com:9092' }, /--allow-anonymous/],
    [{ listeners: ':9092' }, /--allow-anonymous.*--advertise/],
    [{ 'advertised.listeners': 'a:1,b:2' }, /one address for each/],
    [{ 'message.max.bytes': 16 * 2 ** 20 + 1 }, /at most 16MiB.*needs memory\.budget\.bytes=65MiB/],
    [{ 'group.min.session.timeout.ms': '1h' }, /at most group\.max\.session\.timeout\.ms/],
  ])('%j is refused', (flags, message) => {
    expect(refusal({ flags })).toMatch(message);
  });

  test('a cluster node defaults to three replicas', () => {
    expect(resolveSettings({ flags: { ...CLUSTER, 'etcd.endpoints': ['a:1', 'https://b:2/'] } })).toMatchObject({
      'default.replication.factor': 3,
      'etcd.endpoints': ['http://a:1', 'https://b:2'],
    });
  });
});

test('descriptions give plain values and true sources, and hide secrets', () => {
  const described = describeSettings(resolveSettings({ flags: { ...CLUSTER, 'log.retention.ms': '1h' } }));
  const entry = (name: string) => described.find((candidate) => candidate.name === name);
  expect(entry('log.retention.ms')).toMatchObject({
    value: '3600000',
    type: 'long',
    source: 'static',
    synonyms: [
      { value: '3600000', source: 'static' },
      { value: '86400000', source: 'default' },
    ],
  });
  expect(entry('default.replication.factor')).toMatchObject({ value: '3', source: 'default', type: 'int' });
  expect(entry('cluster.secret')).toMatchObject({ value: null, sensitive: true, source: 'static' });
  expect(JSON.stringify(described)).not.toContain('hunter2');
});

test.each([
  ['replica.move.bytes.per.second', '5 MB/s', { 'replica.move.bytes.per.second': 5e6 }],
  ['log.scrub.bytes.per.second', '64mib / sec', { 'log.scrub.bytes.per.second': 64 * 2 ** 20 }],
  ['message.max.bytes', '256\u00a0KiB', { 'message.max.bytes': 262_144 }],
  ['log.retention.hours', '2 weeks', { 'log.retention.ms': 14 * 86_400_000 }],
  ['offsets.retention.minutes', '1.5h', { 'offsets.retention.minutes': 90 }],
])('%s can be typed as %s', (name, text, expected) => {
  expect(resolveSettings({ flags: { [name]: text } })).toMatchObject(expected);
});

test.each([
  ['replica.move.bytes.per.second', '5 Mb/s'],
  ['message.max.bytes', '5 MB/s'],
  ['log.retention.hours', '90m'],
])('%s cannot be typed as %s', (name, text) => {
  expect(() => resolveSettings({ flags: { [name]: text } })).toThrow(`${name} cannot be "${text}"`);
});
