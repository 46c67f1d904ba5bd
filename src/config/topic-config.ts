import { batchBytesCeiling, checkBatchLimit } from './cross-checks.js';
import { describeSetting, type ConfigDescription, type ConfigSynonym, synonymsIn } from './description.js';
import { NOTHING_DYNAMIC, type Overrides } from './dynamic.js';
import { nearestName } from './nearest.js';
import { SCHEMA, type Definition, type Settings } from './schema.js';
import { bare, SettingError } from './setting-error.js';
import { BROKER_NAMES, HONOURED, TOPIC_SCHEMA } from './topic-schema.js';
import { parseConfig, parseValue } from './values.js';

export type TopicOverrides = Overrides;

export interface TopicConfig {
  /** -1 for no limit, as under any `cleanup.policy` without `delete`. */
  readonly retentionMs: number;
  /** Negative for no limit. */
  readonly retentionBytes: number;
  readonly isCompacted: boolean;
  /** False under `compact` alone, which promises to keep the latest record of every key. */
  readonly mayDeleteRecords: boolean;
  readonly deleteRetentionMs: number;
  readonly minCompactionLagMs: number;
  readonly maxCompactionLagMs: number;
  readonly minCleanableDirtyRatio: number;
  readonly segmentBytes: number;
  readonly segmentMs: number;
  readonly maxMessageBytes: number;
  readonly minInsyncReplicas: number;
  readonly timestampType: 'CreateTime' | 'LogAppendTime';
  /** Never negative: "no limit" is a span so long that no timestamp falls outside it. */
  readonly timestampBeforeMaxMs: number;
  readonly timestampAfterMaxMs: number;
}

/** Throws SettingError, whose message can go to the client. */
export function checkTopicOverrides(overrides: TopicOverrides, settings: Settings): void {
  for (const [name, text] of Object.entries(overrides)) {
    const definition = TOPIC_SCHEMA.get(name);
    if (definition === undefined) throw unknownConfig(name);
    parseConfig(definition.type, text, name);
  }
  if (valueOf('min.compaction.lag.ms', overrides, settings) > valueOf('max.compaction.lag.ms', overrides, settings))
    throw new SettingError('min.compaction.lag.ms cannot be more than max.compaction.lag.ms');
  if (overrides['max.message.bytes'] === undefined) return;
  checkBatchLimit('max.message.bytes', valueOf('max.message.bytes', overrides, settings), settings);
}

/** For overrides that have passed `checkTopicOverrides`, on this node or another. */
export function resolveTopicConfig(overrides: TopicOverrides, settings: Settings): TopicConfig {
  const policy = valueOf('cleanup.policy', overrides, settings);
  return {
    retentionMs: policy.includes('delete') ? valueOf('retention.ms', overrides, settings) : -1,
    retentionBytes: policy.includes('delete') ? valueOf('retention.bytes', overrides, settings) : -1,
    isCompacted: policy.includes('compact'),
    mayDeleteRecords: policy.includes('delete') || !policy.includes('compact'),
    deleteRetentionMs: valueOf('delete.retention.ms', overrides, settings),
    minCompactionLagMs: valueOf('min.compaction.lag.ms', overrides, settings),
    maxCompactionLagMs: valueOf('max.compaction.lag.ms', overrides, settings),
    minCleanableDirtyRatio: valueOf('min.cleanable.dirty.ratio', overrides, settings),
    segmentBytes: valueOf('segment.bytes', overrides, settings),
    segmentMs: valueOf('segment.ms', overrides, settings),
    // The node that checked the override may have had a larger budget than this one has now.
    maxMessageBytes: Math.min(valueOf('max.message.bytes', overrides, settings), batchBytesCeiling(settings)),
    minInsyncReplicas: valueOf('min.insync.replicas', overrides, settings),
    timestampType: valueOf('message.timestamp.type', overrides, settings),
    timestampBeforeMaxMs: valueOf('message.timestamp.before.max.ms', overrides, settings),
    timestampAfterMaxMs: valueOf('message.timestamp.after.max.ms', overrides, settings),
  };
}

export function describeTopicConfig(
  overrides: TopicOverrides,
  settings: Settings,
  dynamic = NOTHING_DYNAMIC,
): ConfigDescription[] {
  return [...TOPIC_SCHEMA].map(([name, { type, fallback, description: documentation, inheritsFrom }]) => {
    const builtIn: ConfigSynonym = {
      name: BROKER_NAMES[name] ?? name,
      value: type.format(fallback),
      source: 'default',
    };
    const beneath = name in BROKER_NAMES ? [builtIn] : [];
    const synonyms = [
      ...synonymsIn(overrides, name, type, 'topic'),
      ...(inheritsFrom ? describeSetting(inheritsFrom, settings, dynamic).synonyms : beneath),
    ];
    const { value, source } = synonyms[0] ?? builtIn;
    return { name, value, source, type: type.configType, sensitive: false, readOnly: false, documentation, synonyms };
  });
}

function valueOf<Name extends keyof typeof HONOURED>(
  name: Name,
  overrides: TopicOverrides,
  settings: Settings,
): Settings[(typeof HONOURED)[Name]] {
  const setting = HONOURED[name];
  const { type }: Definition<unknown> = SCHEMA[setting];
  const text = overrides[name];
  return text === undefined ? settings[setting] : (parseValue(type, text, name) as Settings[typeof setting]);
}

function unknownConfig(name: string): SettingError {
  const intended =
    Object.entries(HONOURED).find(([, setting]) => setting === name)?.[0] ??
    nearestName(name, [...TOPIC_SCHEMA.keys()]);
  return new SettingError(`Unknown topic config name: ${bare(name)}${intended ? `; did you mean ${intended}?` : ''}`);
}
