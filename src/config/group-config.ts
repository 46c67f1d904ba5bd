import type { Definition } from './definition.js';
import { type ConfigDescription, describeSetting, synonymsIn } from './description.js';
import { NOTHING_DYNAMIC, type Overrides } from './dynamic.js';
import { SCHEMA, type SettingName, type Settings } from './schema.js';
import { bare, SettingError } from './setting-error.js';
import { parseConfig } from './values.js';

/** The configs of one group, each with the setting that gives it its type and default. */
const INHERITED = {
  'consumer.heartbeat.interval.ms': 'group.consumer.heartbeat.interval.ms',
  'consumer.session.timeout.ms': 'group.consumer.session.timeout.ms',
} as const satisfies Record<string, SettingName>;

export const GROUP_SCHEMA: ReadonlyMap<string, Definition<unknown>> = new Map(
  Object.entries(INHERITED).map(([name, setting]) => [name, SCHEMA[setting]]),
);

export interface GroupConfig {
  readonly sessionTimeoutMs: number;
  readonly heartbeatIntervalMs: number;
}

/** Throws SettingError for a value that `checkGroupOverrides` has not passed. */
export function resolveGroupConfig(overrides: Overrides, settings: Settings): GroupConfig {
  const valueOf = (name: keyof typeof INHERITED): number => {
    const text = overrides[name];
    return text === undefined ? settings[INHERITED[name]] : parseConfig(SCHEMA[INHERITED[name]].type, text, name);
  };
  return {
    sessionTimeoutMs: valueOf('consumer.session.timeout.ms'),
    heartbeatIntervalMs: valueOf('consumer.heartbeat.interval.ms'),
  };
}

/** Throws SettingError, whose message can go to the client. */
export function checkGroupOverrides(overrides: Overrides, settings: Settings): void {
  const unknown = Object.keys(overrides).find((name) => !GROUP_SCHEMA.has(name));
  if (unknown !== undefined)
    throw new SettingError(
      `Unknown group config name: ${bare(unknown)}; allowed: ${[...GROUP_SCHEMA.keys()].join(', ')}`,
    );
  const { sessionTimeoutMs, heartbeatIntervalMs } = resolveGroupConfig(overrides, settings);
  const { 'group.min.session.timeout.ms': minMs, 'group.max.session.timeout.ms': maxMs } = settings;
  if ('consumer.session.timeout.ms' in overrides && (sessionTimeoutMs < minMs || sessionTimeoutMs > maxMs)) {
    throw new SettingError(
      `consumer.session.timeout.ms must be from ${minMs} to ${maxMs}, as group.min.session.timeout.ms and group.max.session.timeout.ms say`,
    );
  }
  if (sessionTimeoutMs <= heartbeatIntervalMs)
    throw new SettingError('consumer.session.timeout.ms must be greater than consumer.heartbeat.interval.ms');
}

export function describeGroupConfig(overrides: Overrides, settings: Settings): ConfigDescription[] {
  return Object.entries(INHERITED).map(([name, setting]) => {
    const inherited = describeSetting(setting, settings, NOTHING_DYNAMIC);
    const own = synonymsIn(overrides, name, SCHEMA[setting].type, 'group');
    return { ...inherited, ...own[0], name, readOnly: false, synonyms: [...own, ...inherited.synonyms] };
  });
}
