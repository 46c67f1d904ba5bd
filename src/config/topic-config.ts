import { batchBytesCeiling, checkBatchLimit } from './cross-checks.js';
import type { Definition } from './definition.js';
import { describeSetting, type ConfigDescription, type ConfigSynonym, synonymsIn } from './description.js';
import { NOTHING_DYNAMIC, type Overrides, withDynamic } from './dynamic.js';
import { nearestName } from './nearest.js';
import { hasObjectStore } from './object-store.js';
import { isLimitSet, SCHEMA, type Settings } from './schema.js';
import { bare, SettingError } from './setting-error.js';
import { BROKER_NAMES, HONOURED, KEY_ROUTING, TIERING, TOPIC_SCHEMA } from './topic-schema.js';
import { parseConfig, parseValue } from './values.js';

export type TopicOverrides = Overrides;

export interface TopicConfig {
  /** -1 for no limit, as under any `cleanup.policy` without `delete`. */
  readonly retentionMs: number;
  /** Negative for no limit. */
  readonly retentionBytes: number;
  readonly isTiered: boolean;
  /** What the replicas' disks keep. Unless the topic is tiered, the two limits above. */
  readonly localRetention: { readonly retentionMs: number; readonly retentionBytes: number };
  readonly isCopyDisabled: boolean;
  readonly deletesOnDisable: boolean;
  readonly isCompacted: boolean;
  readonly hasStableRouting: boolean;
  /** False under `compact` alone, which promises to keep the latest record of every key. */
  readonly mayDeleteRecords: boolean;
  readonly deleteRetentionMs: number;
  readonly minCompactionLagMs: number;
  readonly maxCompactionLagMs: number;
  readonly minCleanableDirtyRatio: number;
  readonly segmentBytes: number;
  readonly segmentMs: number;
  readonly maxMessageBytes: number;
  /** If so, it limits a batch with its large values, and not only what goes into the log. */
  readonly isMessageLimitSet: boolean;
  readonly minInsyncReplicas: number;
  readonly timestampType: 'CreateTime' | 'LogAppendTime';
  /** Never negative: "no limit" is a span so long that no timestamp falls outside it. */
  readonly timestampBeforeMaxMs: number;
  readonly timestampAfterMaxMs: number;
}

/** Throws SettingError, whose message can go to the client. */
export function checkTopicOverrides(overrides: TopicOverrides, settings: Settings, before: TopicOverrides = {}): void {
  for (const [name, text] of Object.entries(overrides)) {
    const definition = TOPIC_SCHEMA.get(name);
    if (definition === undefined) throw unknownConfig(name);
    parseConfig(definition.type, text, name);
  }
  if (valueOf('min.compaction.lag.ms', overrides, settings) > valueOf('max.compaction.lag.ms', overrides, settings))
    throw new SettingError('min.compaction.lag.ms cannot be more than max.compaction.lag.ms');
  checkTiering(overrides, settings, before);
  if (overrides['max.message.bytes'] === undefined) return;
  checkBatchLimit('max.message.bytes', valueOf('max.message.bytes', overrides, settings), settings);
}

/** For overrides that have passed `checkTopicOverrides`, on this node or another. */
export function resolveTopicConfig(overrides: TopicOverrides, settings: Settings): TopicConfig {
  const policy = valueOf('cleanup.policy', overrides, settings);
  const isTiered = isOn('remote.storage.enable', overrides);
  const retentionMs = policy.includes('delete')
    ? valueOf('retention.ms', overrides, inheritedBy(overrides, settings))
    : -1;
  const retentionBytes = policy.includes('delete') ? valueOf('retention.bytes', overrides, settings) : -1;
  const localMs = valueOf('local.retention.ms', overrides, settings);
  return {
    retentionMs,
    retentionBytes,
    isTiered,
    localRetention: isTiered
      ? {
          retentionMs: tighter(retentionMs, localMs === -2 ? settings['log.retention.ms'] : localMs),
          retentionBytes: tighter(retentionBytes, valueOf('local.retention.bytes', overrides, settings)),
        }
      : { retentionMs, retentionBytes },
    isCopyDisabled: isOn('remote.log.copy.disable', overrides),
    deletesOnDisable: isOn('remote.log.delete.on.disable', overrides),
    isCompacted: policy.includes('compact'),
    hasStableRouting: hasStableRouting(overrides),
    mayDeleteRecords: policy.includes('delete') || !policy.includes('compact'),
    deleteRetentionMs: valueOf('delete.retention.ms', overrides, settings),
    minCompactionLagMs: valueOf('min.compaction.lag.ms', overrides, settings),
    maxCompactionLagMs: valueOf('max.compaction.lag.ms', overrides, settings),
    minCleanableDirtyRatio: valueOf('min.cleanable.dirty.ratio', overrides, settings),
    segmentBytes: valueOf('segment.bytes', overrides, settings),
    segmentMs: valueOf('segment.ms', overrides, settings),
    // The node that checked the override may have had a larger budget than this one has now.
    maxMessageBytes: Math.min(valueOf('max.message.bytes', overrides, settings), batchBytesCeiling(settings)),
    isMessageLimitSet: overrides['max.message.bytes'] !== undefined || isLimitSet(settings, 'message.max.bytes'),
    minInsyncReplicas: valueOf('min.insync.replicas', overrides, settings),
    timestampType: valueOf('message.timestamp.type', overrides, settings),
    timestampBeforeMaxMs: valueOf('message.timestamp.before.max.ms', overrides, settings),
    timestampAfterMaxMs: valueOf('message.timestamp.after.max.ms', overrides, settings),
  };
}

export function hasStableRouting({ 'key.routing': text }: TopicOverrides): boolean {
  return text !== undefined && parseValue(KEY_ROUTING.type, text, 'key.routing') === 'stable';
}

export function describeTopicConfig(
  overrides: TopicOverrides,
  settings: Settings,
  dynamic = NOTHING_DYNAMIC,
): ConfigDescription[] {
  const inForce = withDynamic(settings, dynamic);
  const keepsLonger = inheritedBy(overrides, inForce) !== inForce;
  return [...TOPIC_SCHEMA].map(([name, { type, fallback, description: documentation, inheritsFrom }]) => {
    const builtIn: ConfigSynonym = {
      name: BROKER_NAMES[name] ?? name,
      value: type.format(fallback),
      source: 'default',
    };
    const beneath = name in BROKER_NAMES ? [builtIn] : [];
    const synonyms = [
      ...synonymsIn(overrides, name, type, 'topic'),
      ...(name === 'retention.ms' && keepsLonger
        ? describeSetting('log.remote.retention.ms', settings, dynamic).synonyms
        : []),
      ...(inheritsFrom ? describeSetting(inheritsFrom, settings, dynamic).synonyms : beneath),
    ];
    const { value, source } = synonyms[0] ?? builtIn;
    return { name, value, source, type: type.configType, sensitive: false, readOnly: false, documentation, synonyms };
  });
}

function checkTiering(overrides: TopicOverrides, settings: Settings, before: TopicOverrides): void {
  const wasTiered = isOn('remote.storage.enable', before);
  if (!isOn('remote.storage.enable', overrides)) {
    if (!wasTiered || isOn('remote.log.delete.on.disable', overrides)) return;
    throw new SettingError(
      'Turning remote.storage.enable off deletes the records that are only in the object store. To do so, also set ' +
        'remote.log.delete.on.disable=true. To keep them and stop uploading, set remote.log.copy.disable=true instead.',
    );
  }
  if (!wasTiered && !hasObjectStore(settings))
    throw new SettingError('remote.storage.enable needs a store that all nodes share: set object.store.url on each.');
  if (!valueOf('cleanup.policy', overrides, settings).includes('delete')) return;
  for (const name of ['retention.ms', 'retention.bytes'] as const) {
    const total = valueOf(name, overrides, inheritedBy(overrides, settings));
    const local = overrides[`local.${name}`] === undefined ? -2 : valueOf(`local.${name}`, overrides, settings);
    if (total >= 0 && (local === -1 || local > total))
      throw new SettingError(`local.${name} cannot be ${local}; allowed: at most ${name}, which is ${total}`);
  }
}

/** Tiering lengthens the default retention, and never shortens it. */
function inheritedBy(overrides: TopicOverrides, settings: Settings): Settings {
  const { 'log.retention.ms': plainMs, 'log.remote.retention.ms': tieredMs } = settings;
  const isLonger = isOn('remote.storage.enable', overrides) && tighter(plainMs, tieredMs) !== tieredMs;
  return isLonger ? { ...settings, 'log.retention.ms': tieredMs } : settings;
}

/** A negative limit is none. */
function tighter(a: number, b: number): number {
  return a < 0 || b < 0 ? Math.max(a, b, -1) : Math.min(a, b);
}

function isOn(name: keyof typeof TIERING, overrides: TopicOverrides): boolean {
  const text = overrides[name];
  return text !== undefined && parseValue(TIERING[name].type, text, name);
}

export function valueOf<Name extends keyof typeof HONOURED>(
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
