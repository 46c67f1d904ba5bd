import type { Definition } from './definition.js';
import { HOUR_MS, MINUTE_MS, orUnlimited, timeIn } from './quantities.js';
import { CLUSTER_SETTINGS } from './schema/cluster.js';
import { CONNECTION_SETTINGS } from './schema/connections.js';
import { COORDINATOR_SETTINGS } from './schema/coordinators.js';
import { NODE_SETTINGS } from './schema/node.js';
import { STORAGE_SETTINGS } from './schema/storage.js';
import { TOPIC_SETTINGS } from './schema/topics.js';

/** Every setting of a node. A setting keeps Kafka's name wherever Kafka has the concept. */
export const SCHEMA = {
  ...NODE_SETTINGS,
  ...CONNECTION_SETTINGS,
  ...CLUSTER_SETTINGS,
  ...STORAGE_SETTINGS,
  ...TOPIC_SETTINGS,
  ...COORDINATOR_SETTINGS,
};

export type SettingName = keyof typeof SCHEMA;

export type Settings = { readonly [Name in SettingName]: (typeof SCHEMA)[Name]['fallback'] } & {
  readonly givenLimits?: readonly SizeLimit[];
};

/** These hold for large payloads only if someone has set them, even to the value of their default. */
const SIZE_LIMITS = ['message.max.bytes', 'socket.request.max.bytes'] as const;
type SizeLimit = (typeof SIZE_LIMITS)[number];

/** `given` on top of `base`, remembering which size limits it names. */
export function withGiven(base: Settings, given: Partial<Settings>): Settings {
  const limits = SIZE_LIMITS.filter((name) => given[name] !== undefined || isLimitSet(base, name));
  return { ...base, ...given, ...(limits.length > 0 && { givenLimits: limits }) };
}

export function isLimitSet(settings: Settings, name: SettingName): boolean {
  return settings.givenLimits?.includes(name as SizeLimit) === true;
}

export const SETTING_NAMES = Object.keys(SCHEMA) as readonly SettingName[];

/** Kafka's coarser spellings of two durations. As in Kafka, the finest one given wins, so they are listed coarsest first. */
export const ALIASES = {
  'log.retention.hours': { setting: 'log.retention.ms', unitMs: HOUR_MS, type: orUnlimited(timeIn(HOUR_MS, 0)) },
  'log.retention.minutes': { setting: 'log.retention.ms', unitMs: MINUTE_MS, type: orUnlimited(timeIn(MINUTE_MS, 0)) },
  'log.roll.hours': { setting: 'log.roll.ms', unitMs: HOUR_MS, type: timeIn(HOUR_MS, 1) },
} as const;

export type AliasName = keyof typeof ALIASES;

const SINGLE_NODE_DEFAULTS = Object.fromEntries(SETTING_NAMES.map((name) => [name, SCHEMA[name].fallback])) as Settings;
const CLUSTER_DEFAULTS: Settings = { ...SINGLE_NODE_DEFAULTS, 'default.replication.factor': 3 };

export function defaultsFor(given: Partial<Settings>): Settings {
  return given['etcd.endpoints']?.length ? CLUSTER_DEFAULTS : SINGLE_NODE_DEFAULTS;
}

/** A setting's value as Kafka would write it, or null if it is unset. */
export function formatSetting(name: SettingName, settings: Settings): string | null {
  const { type }: Definition<unknown> = SCHEMA[name];
  return settings[name] === undefined ? null : type.format(settings[name]);
}
