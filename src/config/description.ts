import { defaultsFor, formatSetting, SCHEMA, SETTING_NAMES, type SettingName, type Settings } from './schema.js';
import type { ConfigType } from './values.js';

export type ConfigSource = 'topic' | 'static' | 'default';

export interface ConfigSynonym {
  readonly name: string;
  /** Null if unset or sensitive. */
  readonly value: string | null;
  readonly source: ConfigSource;
}

/** One entry of a DescribeConfigs reply. */
export interface ConfigDescription extends ConfigSynonym {
  readonly type: ConfigType;
  readonly sensitive: boolean;
  readonly documentation: string;
  /** Every place that gives the config a value, the one in force first. */
  readonly synonyms: readonly ConfigSynonym[];
}

/** A setting counts as static where it differs from its default. */
export function describeSetting(name: SettingName, settings: Settings): ConfigDescription {
  const { type, description } = SCHEMA[name];
  const sensitive = type.configType === 'password';
  const value = formatSetting(name, settings);
  const defaultValue = formatSetting(name, defaultsFor(settings));
  const source = value === defaultValue ? 'default' : 'static';
  const inForce: ConfigSynonym = { name, value: sensitive ? null : value, source };
  const synonyms: ConfigSynonym[] = source === 'static' ? [inForce] : [];
  if (defaultValue !== null) synonyms.push({ name, value: defaultValue, source: 'default' });
  return { ...inForce, type: type.configType, sensitive, documentation: description, synonyms };
}

export function describeSettings(settings: Settings): ConfigDescription[] {
  // Not settings here, but Kafka's tools look them up.
  const facts: [name: string, type: ConfigType, value: string, documentation: string][] = [
    ['broker.id', 'int', String(settings['node.id']), 'The same as node.id.'],
    ['log.dirs', 'list', settings['data.dir'], 'The same as data.dir.'],
    ['log.cleanup.policy', 'list', 'delete', 'Old records are deleted, never compacted.'],
    ['compression.type', 'string', 'producer', 'Batches are stored as the producer compressed them.'],
    ['unclean.leader.election.enable', 'boolean', 'false', 'A replica that lacks committed records never leads.'],
  ];
  return [
    ...SETTING_NAMES.map((name) => describeSetting(name, settings)),
    ...facts.map(([name, type, value, documentation]) => {
      const inForce: ConfigSynonym = { name, value, source: 'default' };
      return { ...inForce, type, sensitive: false, documentation, synonyms: [inForce] };
    }),
  ];
}
