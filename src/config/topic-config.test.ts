import { expect, test } from 'vitest';
import { withDynamic } from './dynamic.js';
import { defaultSettings, resolveSettings, SettingError } from './settings.js';
import { checkTopicOverrides, describeTopicConfig, resolveTopicConfig } from './topic-config.js';

const settings = defaultSettings({ 'log.retention.bytes': 500 });

const entry = (name: string, overrides: Record<string, string>) =>
  describeTopicConfig(overrides, settings).find((candidate) => candidate.name === name);

test('each honoured config overrides its setting', () => {
  const overrides = {
    'cleanup.policy': 'compact,delete',
    'delete.retention.ms': '9',
    'min.compaction.lag.ms': '10',
    'max.compaction.lag.ms': '11',
    'min.cleanable.dirty.ratio': '0.25',
    'retention.ms': '-1',
    'retention.bytes': '2',
    'segment.bytes': '3MiB',
    'segment.ms': '4',
    'max.message.bytes': '5',
    'min.insync.replicas': '6',
    'message.timestamp.type': 'LogAppendTime',
    'message.timestamp.before.max.ms': '7',
    'message.timestamp.after.max.ms': '8',
  };
  expect(resolveTopicConfig(overrides, settings)).toEqual({
    retentionMs: -1,
    retentionBytes: 2,
    isTiered: false,
    isMessageLimitSet: true,
    localRetention: { retentionMs: -1, retentionBytes: 2 },
    isCopyDisabled: false,
    deletesOnDisable: false,
    isCompacted: true,
    hasStableRouting: false,
    mayDeleteRecords: true,
    deleteRetentionMs: 9,
    minCompactionLagMs: 10,
    maxCompactionLagMs: 11,
    minCleanableDirtyRatio: 0.25,
    segmentBytes: 3 * 2 ** 20,
    segmentMs: 4,
    maxMessageBytes: 5,
    minInsyncReplicas: 6,
    timestampType: 'LogAppendTime',
    timestampBeforeMaxMs: 7,
    timestampAfterMaxMs: 8,
  });
  expect(resolveTopicConfig({}, settings)).toMatchObject({
    retentionMs: 86_400_000,
    retentionBytes: 500,
    maxMessageBytes: 1_048_588,
  });
});

test.each(['compact', ''])('retention does not apply under the policy "%s"', (policy) => {
  expect(resolveTopicConfig({ 'cleanup.policy': policy }, settings)).toMatchObject({
    retentionMs: -1,
    retentionBytes: -1,
  });
});

test.each(['-2', '-2147483648', '-9223372036854775808'])('retention.bytes can be %s, as in Kafka', (text) => {
  const overrides = { 'retention.bytes': text };
  checkTopicOverrides(overrides, settings);
  expect(resolveTopicConfig(overrides, settings).retentionBytes).toBeLessThan(0);
  expect(entry('retention.bytes', overrides)?.value).toBe(text);
});

test('the shortest lag of compaction cannot be more than the longest', () => {
  const overrides = { 'min.compaction.lag.ms': '2', 'max.compaction.lag.ms': '1' };
  expect(() => checkTopicOverrides(overrides, settings)).toThrow('cannot be more than max.compaction.lag.ms');
});

test.each([
  ['cleanup.policy', 'delete,shred', 'for configuration cleanup.policy'],
  ['compression.type', 'brotli', 'Invalid value brotli for configuration compression.type'],
  ['unclean.leader.election.enable', 'true', 'lose acknowledged records'],
  ['retention.ms', '-2', 'or -1 for no limit'],
  ['segment.bytes', '1024', 'from 1MiB'],
  ['flush.messages', '0', 'at least 1'],
  ['min.cleanable.dirty.ratio', '2', 'from 0 to 1'],
  ['max.message.bytes', '100MiB', 'needs memory.budget.bytes=400MiB'],
  ['retension.ms', '1', 'did you mean retention.ms?'],
  ['message.max.bytes', '1', 'did you mean max.message.bytes?'],
  ['__proto__', '1', 'Unknown topic config name: __proto__'],
  ['retention.ms', '1'.repeat(20_000), 'longer than the limit'],
])('%s is refused (%#)', (name, text, message) => {
  const check = () => checkTopicOverrides({ [name]: text }, settings);
  expect(check).toThrow(SettingError);
  expect(check).toThrow(message);
});

test('what is described can be given back, as tools that copy a topic do', () => {
  const described = describeTopicConfig({}, settings);
  const copied = Object.fromEntries(described.map(({ name, value }) => [name, value ?? '']));
  checkTopicOverrides(copied, settings);
  expect({ ...resolveTopicConfig(copied, settings), isMessageLimitSet: false }).toEqual(
    resolveTopicConfig({}, settings),
  );
  expect(describeTopicConfig(copied, settings).map(({ value }) => value)).toEqual(described.map(({ value }) => value));
});

test('longs are described to the digit, and units as plain numbers', () => {
  for (const text of ['9223372036854775807', '9223372036854775806', '9007199254740993']) {
    expect(entry('retention.ms', { 'retention.ms': text })?.value).toBe(text);
  }
  expect(entry('flush.ms', {})?.value).toBe('9223372036854775807');
  expect(entry('retention.ms', { 'retention.ms': '2s' })?.value).toBe('2000');
});

test('synonyms run from the topic through the broker to the default', () => {
  expect(entry('retention.bytes', { 'retention.bytes': '9' })).toMatchObject({
    source: 'topic',
    synonyms: [
      { name: 'retention.bytes', value: '9', source: 'topic' },
      { name: 'log.retention.bytes', value: '500', source: 'static' },
      { name: 'log.retention.bytes', value: '-1', source: 'default' },
    ],
  });
  expect(entry('retention.bytes', {})).toMatchObject({ value: '500', source: 'static' });
  expect(entry('cleanup.policy', {})).toMatchObject({ value: 'delete', source: 'default', type: 'list' });
});

test('a stored limit that no longer fits the budget is lowered to fit', () => {
  expect(resolveTopicConfig({ 'max.message.bytes': '100MiB' }, settings).maxMessageBytes).toBe(16 * 2 ** 20);
});

const TIERED = { 'remote.storage.enable': 'true' };
const DAY_MS = 86_400_000;

test.each([
  [{}, {}, 30 * DAY_MS, DAY_MS],
  [{ 'retention.ms': '90d' }, {}, 90 * DAY_MS, DAY_MS],
  [{ 'retention.ms': '5' }, {}, 5, 5],
  [{ 'local.retention.ms': '7' }, {}, 30 * DAY_MS, 7],
  [{ 'cleanup.policy': 'compact' }, {}, -1, DAY_MS],
  [{}, { 'log.retention.ms': 60 * DAY_MS }, 60 * DAY_MS, 60 * DAY_MS],
  [{}, { 'log.retention.ms': -1, 'log.local.retention.ms': 9 }, -1, 9],
])('a tiered topic with %j, on a node with %j, keeps %i ms and %i of them locally', (own, given, allMs, localMs) => {
  const config = resolveTopicConfig({ ...TIERED, ...own }, defaultSettings(given));
  expect([config.retentionMs, config.localRetention.retentionMs]).toEqual([allMs, localMs]);
});

test('tiering needs a shared store, and local limits within the whole ones', () => {
  const inCluster = defaultSettings({ 'etcd.endpoints': ['http://etcd:2379'] });
  expect(() => checkTopicOverrides(TIERED, inCluster)).toThrow('set object.store.url');
  checkTopicOverrides(TIERED, { ...inCluster, 'object.store.url': 's3://bucket' });
  for (const [name, value] of [
    ['local.retention.ms', '31d'],
    ['local.retention.ms', '-1'],
    ['local.retention.bytes', '501'],
  ])
    expect(() => checkTopicOverrides({ ...TIERED, [name!]: value! }, settings)).toThrow(`${name} cannot be`);
});

test('a message.max.bytes with the value of its default is set, wherever it was given', () => {
  const limit = { 'message.max.bytes': '1048588' };
  const other = { 'log.retention.ms': '5' };
  const unset = [defaultSettings(), withDynamic(settings, { broker: other, cluster: {} })];
  const set = [
    resolveSettings({ flags: limit }),
    resolveSettings({ environment: { QUORATE_MESSAGE_MAX_BYTES: '1048588' } }),
    withDynamic(resolveSettings({ flags: limit }), { broker: other, cluster: {} }),
    withDynamic(settings, { broker: limit, cluster: {} }),
    withDynamic(settings, { broker: {}, cluster: limit }),
  ];
  for (const each of [...unset, ...set]) {
    expect(resolveTopicConfig({}, each).isMessageLimitSet).toBe(set.includes(each));
    const { source } = describeTopicConfig({}, each).find(({ name }) => name === 'max.message.bytes')!;
    expect(source !== 'default').toBe(set.includes(each));
  }
});
